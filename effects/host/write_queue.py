"""Writers queue here for SQLite's one write lock, first come, first served.

SQLite's own waiters sleep and try again, ever more rarely, so newcomers overtake them. The threads
of a process form one queue, and the first of each process joins a queue of processes. These only
set the order: SQLite's lock still keeps writers apart.
"""

import fcntl
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction

from effects.host import liveness

# A commit takes milliseconds. A process that has been in the queue this long may be frozen, and
# is passed over.
STALE_SECONDS = 1
# A file lock cannot be awaited with a timeout, so it is tried this often.
POLL_SECONDS = 0.0005


@contextmanager
def commit(timeout_seconds: float) -> Iterator[None]:
    """Wait in both queues, and open a transaction."""
    with ExitStack() as held:
        held.callback(_threads.leave, place := threading.Lock())
        if not _threads.wait(place, timeout_seconds):
            raise OperationalError("database is locked")
        if (descriptor := _processes.file()) is not None:
            held.callback(_processes.leave, descriptor)
            _processes.wait(descriptor)
        with transaction.atomic():
            transaction.on_commit(held.close)  # Before other callbacks, which may commit too.
            yield


class _Threads:
    """Each thread's place is a lock, which is released when the place becomes the first."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.places: deque[threading.Lock] = deque()

    def wait(self, place: threading.Lock, timeout_seconds: float) -> bool:
        with self.lock:
            if self.places:
                place.acquire()
            self.places.append(place)
        return place.acquire(timeout=timeout_seconds)

    def leave(self, place: threading.Lock) -> None:
        with self.lock:
            if place in self.places:  # A child that was forked in a commit has none.
                was_first = self.places[0] is place
                self.places.remove(place)
                if was_first and self.places:
                    self.places[0].release()


class _Processes:
    """A process's place is a lock on one byte of a file, whose offset is its time of arrival.

    The system frees the place of a process that dies. Only a process's first thread comes here.
    """

    def __init__(self) -> None:
        self.database: object = None
        self.descriptor: int | None = None

    def file(self) -> int | None:
        """Open the default database's queue. Without one, writers wait as SQLite has them do."""
        if (database := connections[DEFAULT_DB_ALIAS].settings_dict["NAME"]) != self.database:
            if self.descriptor is not None:
                os.close(self.descriptor)
            self.database, self.descriptor = database, None
            if folder := liveness.shared_folder():
                with suppress(OSError):
                    folder.mkdir(mode=0o700, exist_ok=True)
                    self.descriptor = os.open(folder / "writers", os.O_CREAT | os.O_RDWR, 0o600)
        return self.descriptor

    def wait(self, descriptor: int) -> None:
        arrival, stale = time.time_ns(), int(STALE_SECONDS * 1e9)
        give_up = time.monotonic() + STALE_SECONDS
        _try_lock(descriptor, arrival, 1)
        while time.monotonic() < give_up:
            oldest = max(time.time_ns(), arrival) - stale
            if oldest >= arrival or _try_lock(descriptor, oldest, arrival - oldest):
                return
            time.sleep(POLL_SECONDS)

    def leave(self, descriptor: int) -> None:
        with suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


def _try_lock(descriptor: int, start: int, length: int) -> bool:
    """Lock these bytes. Return False only if another process has one of them."""
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)
    return True


_threads, _processes = _Threads(), _Processes()
os.register_at_fork(after_in_child=_threads.reset)
