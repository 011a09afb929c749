"""A worker's threads share a few database connections, and hold none while they call or wait.

Outside a worker there is no pool, and each thread uses Django's own connection.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper


class Pool:
    def __init__(self, size: int) -> None:
        self._free = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[BaseDatabaseWrapper] = []
        self._closed = False

    def take(self) -> BaseDatabaseWrapper:
        self._free.acquire()
        with self._lock:
            if self._idle:
                return self._idle.pop()
        connection = connections.create_connection(DEFAULT_DB_ALIAS)
        connection.inc_thread_sharing()
        return connection

    def give_back(self, connection: BaseDatabaseWrapper) -> None:
        if connection.settings_dict["OPTIONS"].get("pool"):
            connection.close()  # Back to the host project's own pool, which others need too.
        with self._lock:
            self._idle.append(connection)
        # A restart ends every connection. Each would otherwise fail a job to find that out.
        if connection.errors_occurred or self._closed:
            self.close_idle()
        self._free.release()

    def close(self) -> None:
        """Keep no more connections. A handler that ends late can still borrow one."""
        self._closed = True
        self.close_idle()

    def close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            with suppress(Error):
                connection.close()


class _Thread(threading.local):
    #: While the thread uses one of the pool's connections, its own.
    own: BaseDatabaseWrapper | None = None


#: It reaches the threads that a job starts, such as that of a handler with a timeout.
current: ContextVar[Pool | None] = ContextVar("connection_pool", default=None)
_thread = _Thread()


@contextmanager
def borrowed() -> Iterator[None]:
    """Use one of the pool's connections as the default database in this block."""
    if (pool := current.get()) is None or _thread.own is not None:
        yield
        return
    _borrow(pool)
    try:
        yield
    finally:
        _give_back(pool)


@contextmanager
def released() -> Iterator[None]:
    """Inside `borrowed`, do without the connection for a while. No transaction may be open."""
    if (pool := current.get()) is None or _thread.own is None:
        yield
        return
    _give_back(pool)
    try:
        yield
    finally:
        _borrow(pool)


def _borrow(pool: Pool) -> None:
    _thread.own, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], pool.take()


def _give_back(pool: Pool) -> None:
    assert _thread.own is not None
    connection, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], _thread.own
    _thread.own = None
    pool.give_back(connection)
