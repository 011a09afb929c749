"""Wakes other processes after a commit, so that nobody has to poll quickly.

A ring is only a hint: it can be lost, so every listener also looks for itself now and then.
PostgreSQL carries it by NOTIFY; with SQLite each listening process has a named pipe.
"""

import errno
import logging
import os
import secrets
import select
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

from effects import redaction
from effects.host import liveness

WORK = "work"
CHANNEL = "counterfoil"
RECONNECT_SECONDS = 1

logger = logging.getLogger(__name__)


def notify(topic: str) -> None:
    """Wake the topic's listeners once the open transaction, if any, has committed."""

    def announce() -> None:
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_notify(%s, %s)", [CHANNEL, topic])
        elif folder := liveness.shared_folder():
            for path in folder.glob("*.bell"):
                _write(path, topic)

    transaction.on_commit(announce, robust=True)


@contextmanager
def listening(topic: str) -> Iterator[threading.Event]:
    """An event that is set at each ring. Clear it, look at the database, then wait on it."""
    heard = threading.Event()
    _listener.add(topic, heard)
    try:
        yield heard
    finally:
        _listener.remove(topic, heard)


def _write(path: Path, topic: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Nobody reads it: its process was killed.
            path.unlink(missing_ok=True)
        return
    with suppress(OSError):  # A full pipe has rings enough waiting.
        os.write(descriptor, f"{topic}\n".encode())
    os.close(descriptor)


class _Pipe:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        unready = folder / f"{os.getpid()}-{secrets.token_hex(6)}"
        os.mkfifo(unready, 0o600)
        self.descriptor = os.open(unready, os.O_RDWR | os.O_NONBLOCK)
        # Named only once it has a reader, or a ringer would take it for a dead one.
        self.path = unready.rename(unready.with_suffix(".bell"))

    def fileno(self) -> int:
        return self.descriptor

    def topics(self) -> list[str]:
        return os.read(self.descriptor, 1 << 20).decode(errors="replace").splitlines()

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self.descriptor)


class _Channel:
    def __init__(self) -> None:
        wrapper = connections[DEFAULT_DB_ALIAS]
        # Made by the driver itself, so that it takes no place in a pool.
        self.connection = wrapper.Database.connect(**wrapper.get_connection_params())  # type: ignore[attr-defined]
        self.connection.autocommit = True
        self.connection.execute(f"LISTEN {CHANNEL}")

    def fileno(self) -> int:
        return int(self.connection.fileno())

    def topics(self) -> list[str]:
        return [notice.payload for notice in self.connection.notifies(timeout=0)]

    def close(self) -> None:
        self.connection.close()


class _Listener:
    """One thread listens for the whole process, while anyone in it is listening."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.listeners: dict[str, set[threading.Event]] = {}
        self.hang_up = -1

    def add(self, topic: str, heard: threading.Event) -> None:
        with self.lock:
            if not self.listeners:
                hung_up, self.hang_up = os.pipe()
                threading.Thread(
                    target=self.run, args=[hung_up], name="wakeups", daemon=True
                ).start()
            self.listeners.setdefault(topic, set()).add(heard)

    def remove(self, topic: str, heard: threading.Event) -> None:
        with self.lock:
            self.listeners[topic].discard(heard)
            if not self.listeners[topic]:
                del self.listeners[topic]
            if not self.listeners:
                os.close(self.hang_up)

    def wake(self, topics: list[str] | None = None) -> None:
        with self.lock:
            for topic in self.listeners if topics is None else topics:
                for heard in self.listeners.get(topic, ()):
                    heard.set()

    def run(self, hung_up: int) -> None:
        while True:
            try:
                self.listen(hung_up)
            except Exception as error:
                logger.warning("Not listening for wake-ups: %s", redaction.describe(error))
            if _readable([hung_up], RECONNECT_SECONDS):
                os.close(hung_up)
                return

    def listen(self, hung_up: int) -> None:
        line: _Channel | _Pipe
        if connection.vendor == "postgresql":
            line = _Channel()
        elif folder := liveness.shared_folder():
            line = _Pipe(folder)
        else:
            return
        with closing(line):
            self.wake()  # For whatever rang before the line was open.
            while hung_up not in _readable([line.fileno(), hung_up], None):
                self.wake(line.topics())


def _readable(descriptors: list[int], timeout_seconds: float | None) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [ready for ready, _ in poll.poll(timeout_seconds and timeout_seconds * 1000)]


_listener = _Listener()
os.register_at_fork(after_in_child=_listener.reset)
