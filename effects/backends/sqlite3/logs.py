"""Keeps a connection's write-ahead log in place, and refuses to write to one that was deleted.

A commit to a deleted log would be lost, and its effect could be repeated. On Linux, `locks` stops
other processes from deleting the log. Elsewhere they may, once this process has copied its ledger.
"""

from pathlib import Path
from weakref import WeakKeyDictionary, finalize

from django.db import OperationalError

from effects.backends.sqlite3 import locks

# Each open log, with the call that releases its locks. That also runs on collection and at exit.
_open: "WeakKeyDictionary[Log, finalize[[str], Log] | None]" = WeakKeyDictionary()


class Log:
    """The log that one connection has open, if it has one."""

    def __init__(self, file: str) -> None:
        self.file, self.path = file, Path(f"{file}-wal")
        self.inode: int | None = None
        # The connections of a process share one index of the log, so one lost log spoils them all.
        for reference in _open.keyrefs():  # A copy, since other threads may connect meanwhile.
            if (other := reference()) and other.file == file and other.inode:
                other.check()
        _open[self] = None
        self.check()

    def check(self) -> None:
        found = _inode(self.path)
        if self not in _open or found == self.inode:
            return
        if self.inode is not None:
            raise OperationalError(
                "The ledger's write-ahead log was deleted while this process had it open. That "
                "can happen if a process copies the files of its own ledger. Start it again."
            )
        self.inode = found
        locks.hold(self.file)
        _open[self] = finalize(self, locks.release, self.file)

    def close(self) -> None:
        if release := _open.pop(self, None):
            release()


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
