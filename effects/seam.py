"""The one place where Counterfoil reads the time, commits, and learns who is alive.

A fake clock or a simulator replaces the `World` and so drives the real code.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime

from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, transaction

from effects import processes


class World:
    #: Whether a background thread renews the leases of running calls.
    renews_leases = True

    def now(self) -> datetime:
        connection = connections[DEFAULT_DB_ALIAS]
        if connection.vendor != "postgresql":
            return datetime.now(UTC)
        # One clock for every host. Unlike now(), this one also moves while a lock is awaited.
        with connection.cursor() as cursor:
            cursor.execute("SELECT clock_timestamp()")
            moment: datetime = cursor.fetchone()[0]
        return moment

    def commit(self, name: str) -> AbstractContextManager[object]:
        return transaction.atomic()

    def process(self) -> str:
        return processes.own_name()

    def is_dead(self, process: str) -> bool:
        return processes.is_dead(process)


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
    """The time. A decision reads it after it holds its locks."""
    return world.now()


def commit(name: str) -> AbstractContextManager[object]:
    """One transaction, named for what it does. Inside another, it is a savepoint of that one."""
    return world.commit(name)


def lock(names: Iterable[str], *, shared: bool = False) -> None:
    """Hold the named locks until the commit ends.

    Take them in this order: the policy, the agent's delegation, cap scopes, and last the stream
    of the plan and its operation. A name can be locked before any row of it exists, which a row
    lock cannot do. On SQLite the transaction itself is the only writer, so this does nothing.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor != "postgresql":
        return
    if not connection.in_atomic_block:
        raise RuntimeError("A lock outside a commit would be released at once.")
    if keys := sorted({_lock_key(name) for name in names}):
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT current_setting('transaction_isolation'), {function}(key) "
                "FROM unnest(%s::bigint[]) AS key",
                [keys],
            )
            isolation = cursor.fetchone()[0]
        if isolation != "read committed":
            raise ImproperlyConfigured(
                f"At {isolation}, a commit misses what was changed while it waited for a lock. "
                'Set "isolation_level" to READ_COMMITTED in the OPTIONS of the default database.'
            )


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"counterfoil:{name}".encode()).digest()[:8], signed=True)
