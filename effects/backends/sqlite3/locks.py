"""Holds locks that stop other processes from deleting a write-ahead log that is in use.

A process loses SQLite's locks on a file when it closes any descriptor of it, as copying the
ledger's folder does. Linux also has locks that belong to one descriptor, and those stay. They are
released before the last connection closes, so that SQLite can then remove the log as usual.
"""

import fcntl
import os
import struct
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

# What an open connection locks, as (length, start). See sqlite.org/walformat.html.
DATABASE_IN_USE = (510, 0x4000_0002)
INDEX_IN_USE = (1, 128)

_mutex = threading.RLock()  # The garbage collector may release one while another is being taken.
_pid = os.getpid()
_users: Counter[str] = Counter()
_descriptors: dict[int, str] = {}  # With the database that each belongs to.


def hold(file: str) -> None:
    """Count one more connection to the file, and take the locks if it is the first.

    Call this only after SQLite has opened the log. Otherwise the locks would stop SQLite from
    rebuilding the log's index, which a crash may have left out of date.
    """
    with _mutex:
        _users[file] += 1
        if _users[file] == 1:
            _lock(file)


def release(file: str) -> None:
    renew_after_fork()  # A child may collect other threads' connections before its hooks run.
    with _mutex:
        _users[file] -= 1
        if not _users[file]:
            del _users[file]
            for descriptor in [each for each, owner in _descriptors.items() if owner == file]:
                _set(descriptor, fcntl.F_UNLCK, 0, 0)


def renew_after_fork() -> None:
    """Give a child locks of its own. Through the inherited ones it would release its parent's."""
    global _mutex, _pid
    if _pid == os.getpid():
        return
    _mutex, _pid = threading.RLock(), os.getpid()
    while _descriptors:
        os.close(_descriptors.popitem()[0])
    for file in list(_users):
        _lock(file)


def _lock(file: str) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # Then SQLite's own locks remain, and `logs` notices their loss.
            _set(_descriptor(file, file), fcntl.F_RDLCK, *DATABASE_IN_USE)
            _set(_descriptor(file, f"{file}-shm"), fcntl.F_RDLCK, *INDEX_IN_USE)


def _descriptor(file: str, path: str) -> int:
    """Return a descriptor that stays open while the file exists. Closing drops SQLite's locks."""
    wanted = Path(path).stat()
    for descriptor, owner in list(_descriptors.items()):
        found = os.fstat(descriptor)
        if owner == file and os.path.samestat(found, wanted):
            return descriptor
        if not found.st_nlink:
            del _descriptors[descriptor]
            os.close(descriptor)
    descriptor = os.open(path, os.O_RDONLY)
    _descriptors[descriptor] = file
    return descriptor


def _set(descriptor: int, kind: int, length: int, start: int) -> None:
    lock = struct.pack("hhqqi0q", kind, os.SEEK_SET, start, length, 0)
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)
