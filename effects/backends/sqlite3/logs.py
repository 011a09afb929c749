"""Refuses to write to a write-ahead log that another process has deleted.

A process loses its locks on a file when it closes any descriptor of it, as copying the ledger's
folder does. The next process to exit then takes itself for the last, and deletes the log. A commit
to the deleted log would be lost, and its effect could be repeated.
"""

from pathlib import Path
from weakref import WeakKeyDictionary

from django.db import OperationalError

_open: "WeakKeyDictionary[Log, None]" = WeakKeyDictionary()


class Log:
    """The log that one connection has open, if it has one."""

    def __init__(self, path: Path) -> None:
        self.path, self.inode = path, _inode(path)
        # The connections of a process share one index of the log, so one lost log spoils them all.
        for reference in _open.keyrefs():  # A copy, since other threads may connect meanwhile.
            if (other := reference()) and other.path == path and other.inode:
                other.check()
        _open[self] = None

    def check(self) -> None:
        found = _inode(self.path)
        if self not in _open:
            return
        if self.inode is None:
            self.inode = found
        elif found != self.inode:
            raise OperationalError(
                "The ledger's write-ahead log was deleted while this process had it open. That "
                "happens if a process copies the files of the ledger that it uses. Start it again."
            )

    def close(self) -> None:
        _open.pop(self, None)


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
