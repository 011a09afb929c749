"""The one place where Counterfoil reads the time, commits, and learns who is alive.

A fake clock or a simulator replaces the `World` and so drives the real code.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, transaction

from effects import databases, sql
from effects.host import liveness, write_queue


class World:
    #: Whether a background thread renews the leases of running calls.
    renews_leases = True

    def now(self) -> datetime:
        connection = connections[DEFAULT_DB_ALIAS]
        if connection.vendor != "postgresql":
            return datetime.now(UTC)
        # One clock for every host. Unlike now(), this one also moves while a lock is awaited.
        moment: datetime = sql.query("SELECT clock_timestamp()")[0][0]
        return moment

    def commit(self, name: str) -> AbstractContextManager[object]:
        connection = connections[DEFAULT_DB_ALIAS]
        if connection.vendor != "sqlite" or connection.in_atomic_block:
            return transaction.atomic()
        options = connection.settings_dict["OPTIONS"]
        return write_queue.commit(options.get("timeout", databases.BUSY_TIMEOUT_SECONDS))

    def process(self) -> str:
        return liveness.own_name()

    def is_dead(self, process: str) -> bool:
        return liveness.is_dead(process)


_lock_timeout: ContextVar[str | None] = ContextVar("lock_timeout", default=None)
world = World()


@contextmanager
def replaced(other: World) -> Iterator[None]:
    global world
    previous, world = world, other
    try:
        yield
    finally:
        world = previous


def now() -> datetime:
    """Return the time. A decision reads it only after it holds its locks."""
    return world.now()


def commit(name: str) -> AbstractContextManager[object]:
    """Open a transaction, named for what it does. Inside another, it is a savepoint."""
    return world.commit(name)


def lock(*groups: Iterable[str], shared: bool = False) -> None:
    """Hold the named locks until the commit ends. One group is taken after another.

    Take them in this order: the policy, the agent's delegation, cap scopes and business keys, and
    last the stream of the plan and its operation. Unlike a row, a name can be locked before it
    exists. On SQLite the transaction itself is the only writer, so this does nothing.
    """
    if _has_locks():
        keys = [key for names in groups for key in sorted(set(map(_lock_key, names)))]
        _lock("pg_advisory_xact_lock", keys, shared)


def try_lock(names: Iterable[str], *, shared: bool = False) -> set[str]:
    """Take those of the named locks that are free, in any order. Return their names."""
    if not _has_locks():
        return set(names)
    by_key = {_lock_key(name): name for name in names}
    return {by_key[key] for key in _lock("pg_try_advisory_xact_lock", list(by_key), shared)}


def _has_locks() -> bool:
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        raise RuntimeError("A lock outside a commit would be released at once.")
    return connection.vendor == "postgresql"


def _lock(function: str, keys: list[int], shared: bool) -> list[int]:
    """Call one of PostgreSQL's lock functions on each key. Return those for which it said true."""
    if not keys:
        return []
    function += "_shared" if shared else ""
    rows = sql.query(
        f"SELECT current_setting('transaction_isolation'), key, {function}(key) "
        "FROM set_config('lock_timeout', COALESCE(%s, current_setting('lock_timeout')), true), "
        "unnest(%s::bigint[]) AS key",
        [_lock_timeout.get(), f"{{{','.join(map(str, keys))}}}"],  # The driver is slow with a list.
    )
    if (isolation := rows[0][0]) != "read committed":
        raise ImproperlyConfigured(
            f"At {isolation}, a commit misses what was changed while it waited for a lock. "
            'Set "isolation_level" to READ_COMMITTED in the OPTIONS of the default database.'
        )
    return [key for _, key, taken in rows if taken]


@contextmanager
def lock_timeout(seconds: float) -> Iterator[None]:
    """In this block, once a commit has called `lock`, it waits at most `seconds` for any lock."""
    token = _lock_timeout.set(f"{seconds}s")
    try:
        yield
    finally:
        _lock_timeout.reset(token)


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"counterfoil:{name}".encode()).digest()[:8], signed=True)
