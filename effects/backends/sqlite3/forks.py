"""Keeps a forked child from writing to a write-ahead log that its parent has deleted.

SQLite takes one set of file locks for all connections of a process. A child inherits its record
of them, but not the locks, so the parent would take its own connection for the last one.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from sqlite3 import OperationalError
from weakref import WeakKeyDictionary

from django.db.backends.base.base import BaseDatabaseWrapper

from effects.backends.sqlite3.locks import DATABASE_IN_USE, INDEX_IN_USE, renew_after_fork

_files: WeakKeyDictionary[BaseDatabaseWrapper, str] = WeakKeyDictionary()
_indexes: dict[str, int] = {}  # For each database open at the fork, the inode of its `-shm` file.
_unlocked: set[str] = set()


def watch(wrapper: BaseDatabaseWrapper, file: str) -> None:
    """Note a new connection, or raise if this process cannot use its file safely."""
    if file in _unlocked:
        raise OperationalError(
            "This process was forked while another thread was closing the database, and cannot "
            "use it. Start it again."
        )
    _files[wrapper] = file


def _note_open_files() -> None:
    global _indexes
    found = {}
    for reference in _files.keyrefs():  # A copy, since other threads may connect meanwhile.
        if (wrapper := reference()) and wrapper.connection:
            with suppress(FileNotFoundError):  # With a rollback journal there is no such file.
                found[_files[wrapper]] = Path(f"{_files[wrapper]}-shm").stat().st_ino
    _indexes = found


def _lock_open_files() -> None:
    renew_after_fork()  # First, because it closes descriptors.
    # Another hook may have closed a connection since `_note_open_files`.
    still_open = {file for wrapper, file in _files.items() if wrapper.connection}
    for file in still_open & _indexes.keys():
        try:
            _lock(file, DATABASE_IN_USE)
            if os.fstat(_lock(f"{file}-shm", INDEX_IN_USE)).st_ino != _indexes[file]:
                _unlocked.add(file)
        except OSError:
            _unlocked.add(file)


def _lock(file: str, span: tuple[int, int]) -> int:
    # Never closed: that would drop every lock of this process on the file.
    descriptor = os.open(file, os.O_RDONLY)
    fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, *span)
    return descriptor


os.register_at_fork(before=_note_open_files, after_in_child=_lock_open_files)
