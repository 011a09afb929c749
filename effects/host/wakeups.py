"""Wakes other processes after a commit, so that nobody has to poll quickly.

A wake-up is only a hint: it can be lost, so every listener also polls now and then.
PostgreSQL carries it by NOTIFY; with SQLite each listening process has a named pipe.
"""

import errno
import logging
import os
import secrets
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

from effects import redaction
from effects.host import liveness

WORK = "work"
CHANNEL = "counterfoil"
RECONNECT_SECONDS = 1
# Not for ever, because a process that listens is woken by every commit.
LINGER_SECONDS = 5

logger = logging.getLogger(__name__)

_gathered: ContextVar[set[str] | None] = ContextVar("gathered_topics", default=None)


def notify(*topics: str) -> None:
    """Wake the topics' listeners once the open transaction, if any, has committed."""

    def announce() -> None:
        if connection.vendor == "postgresql":
            calls = ", ".join([f"pg_notify('{CHANNEL}', %s)"] * len(topics))
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT {calls}", topics)
        elif folder := liveness.shared_folder():
            for path in folder.glob("*.bell"):
                _write(path, "\n".join(topics))

    if (gathered := _gathered.get()) is not None:
        gathered.update(topics)
    elif topics:
        transaction.on_commit(announce, robust=True)


@contextmanager
def sent_together() -> Iterator[None]:
    """Make the block's wake-ups one, in which each topic appears once."""
    topics: set[str] = set()
    token = _gathered.set(topics)
    try:
        yield
    finally:
        _gathered.reset(token)
    notify(*topics)


@contextmanager
def calling(topic: str, woken: Callable[[], object]) -> Iterator[None]:
    """Call `woken` at each wake-up. It runs in the listener's thread, so it must not wait."""
    _listener.add(topic, woken)
    try:
        yield
    finally:
        _listener.remove(topic, woken)


@contextmanager
def listening(topic: str) -> Iterator[threading.Event]:
    """Yield an event that each wake-up sets. Clear it, read the database, then wait on it."""
    woken = threading.Event()
    with calling(topic, woken.set):
        yield woken


def linger() -> None:
    """In this process, go on listening for a while after the last listener has left.

    A web server's listeners come and go with its requests, and each start opens a connection.
    """
    _listener.linger_seconds = LINGER_SECONDS


def _write(path: Path, topic: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Nobody reads it: its process was killed.
            path.unlink(missing_ok=True)
        return
    with suppress(OSError):  # A full pipe already holds wake-ups.
        os.write(descriptor, f"{topic}\n".encode())
    os.close(descriptor)


class _Pipe:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        unready = folder / f"{os.getpid()}-{secrets.token_hex(6)}"
        os.mkfifo(unready, 0o600)
        self.descriptor = os.open(unready, os.O_RDWR | os.O_NONBLOCK)
        # Named only once it has a reader, or `notify` would delete it as a dead process's.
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
        wrapper._configure_connection(self.connection)  # type: ignore[attr-defined]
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
        self.linger_seconds: float = 0
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.listeners: dict[str, set[Callable[[], object]]] = {}
        self.stop_writer: int | None = None
        self.last_removal = 0.0

    def add(self, topic: str, woken: Callable[[], object]) -> None:
        with self.lock:
            if self.stop_writer is None:
                stop_reader, self.stop_writer = os.pipe()
                threading.Thread(
                    target=self.run, args=[stop_reader], name="wakeups", daemon=True
                ).start()
            self.listeners.setdefault(topic, set()).add(woken)

    def remove(self, topic: str, woken: Callable[[], object]) -> None:
        with self.lock:
            self.listeners[topic].discard(woken)
            if not self.listeners[topic]:
                del self.listeners[topic]
            self.last_removal = time.monotonic()
        self.stop_if_idle()

    def stop_if_idle(self) -> None:
        with self.lock:
            lingers = time.monotonic() < self.last_removal + self.linger_seconds
            if self.stop_writer is not None and not (self.listeners or lingers):
                os.close(self.stop_writer)
                self.stop_writer = None

    def wake(self, topics: list[str] | None = None) -> None:
        with self.lock:
            for topic in self.listeners if topics is None else set(topics):
                for woken in self.listeners.get(topic, ()):
                    woken()

    def run(self, stop_reader: int) -> None:
        while True:
            try:
                self.listen(stop_reader)
            except Exception as error:
                logger.warning("Not listening for wake-ups: %s", redaction.describe(error))
            self.stop_if_idle()
            if readable([stop_reader], RECONNECT_SECONDS):
                os.close(stop_reader)
                return

    def listen(self, stop_reader: int) -> None:
        source: _Channel | _Pipe
        if connection.vendor == "postgresql":
            source = _Channel()
        elif folder := liveness.shared_folder():
            source = _Pipe(folder)
        else:
            return
        with closing(source):
            self.wake()  # In case a wake-up was sent before the source was open.
            descriptors, timeout = [source.fileno(), stop_reader], self.linger_seconds or None
            while stop_reader not in (ready := readable(descriptors, timeout)):
                if ready:
                    self.wake(source.topics())
                self.stop_if_idle()


def readable(descriptors: list[int], timeout_seconds: float | None) -> list[int]:
    """Wait until any of the descriptors has input, and return those that have."""
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [ready for ready, _ in poll.poll(timeout_seconds and timeout_seconds * 1000)]


_listener = _Listener()
os.register_at_fork(after_in_child=_listener.reset)
