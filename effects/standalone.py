"""Sets the ledger up in a plain script: minimal Django settings, and the ledger's tables."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, Error, connection, connections

from effects import databases, redaction
from effects.errors import UsageError
from effects.host import liveness
from effects.running import async_bridge

_lock = threading.Lock()
_django_is_ours = False
_opened: dict[str, Any] | None = None
_inherited: list[object] = []


def setup(location: str | os.PathLike[str]) -> None:
    """Open the ledger in a SQLite file or at a database URL, creating its tables if need be.

    For plain scripts: a Django project installs the app instead. A process has one ledger.
    """
    global _opened
    if not isinstance(location, str | os.PathLike):
        raise UsageError("effects.setup takes the path of a file, or a database URL.")
    try:
        entry = databases.configuration(location if isinstance(location, str) else Path(location))
        with _lock:
            if _opened is None:
                # In a thread, so that the caller may be async and is left with no connection.
                async_bridge.in_a_thread(lambda: _open(entry))
                _opened = entry
    except (ImproperlyConfigured, Error, sqlite3.Error, OSError, ValueError) as error:
        place = "the database" if "://" in str(location) else location
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UsageError(redaction.clean(f"Cannot keep a ledger in {place}: {cause}")) from None
    if entry != _opened:
        raise UsageError(
            f"This process already uses the ledger {_opened['NAME']}, and cannot open another."
        )


def require_ledger() -> None:
    if not (apps.ready and apps.is_installed("effects")) or (_django_is_ours and not _opened):
        raise UsageError(
            'There is no ledger yet. Call effects.setup("ledger.sqlite3") first, or in a '
            'Django project add "effects" to INSTALLED_APPS.'
        )


def _open(entry: dict[str, Any]) -> None:
    from django.core.management import call_command
    from django.db.migrations.executor import MigrationExecutor

    if entry["ENGINE"] == databases.POSTGRESQL and find_spec("psycopg") is None:
        raise ImproperlyConfigured("PostgreSQL needs a driver. Install counterfoil[postgres].")
    _configure(entry)
    with _migration_lock():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0)


def _configure(entry: dict[str, Any]) -> None:
    global _django_is_ours
    if not _django_is_ours:
        if settings.configured:
            raise UsageError(
                "Django is configured already, so effects.setup is not needed. "
                'Add "effects" to INSTALLED_APPS and run migrate.'
            )
        settings.configure(
            COUNTERFOIL_HOME=os.environ.get("COUNTERFOIL_HOME"),
            DATABASES={DEFAULT_DB_ALIAS: {}},
            INSTALLED_APPS=["effects"],
            LOGGING_CONFIG=None,  # The script configures its own logging.
            TIME_ZONE="UTC",
            USE_I18N=False,
            USE_TZ=True,
        )
        _django_is_ours = True
        os.register_at_fork(before=_close_before_fork, after_in_child=_disown_after_fork)
    # Filled in place, so that a call which failed can be followed by one with a better location.
    complete = connections.configure_settings({DEFAULT_DB_ALIAS: dict(entry)})
    connections.settings[DEFAULT_DB_ALIAS].update(complete[DEFAULT_DB_ALIAS])
    django.setup(set_prefix=False)


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Keep out other processes that are starting on the same ledger."""
    if connection.vendor == "postgresql":
        with closing(connection), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [databases.MIGRATION_LOCK])
            yield
        return
    path = Path(connection.settings_dict["NAME"])
    if path.is_dir():
        raise ImproperlyConfigured("It is a folder. Give the path of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = liveness.shared_folder() or path.parent
    folder.mkdir(mode=0o700, exist_ok=True)
    # Not the file itself: closing any descriptor of it would drop SQLite's own locks.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if path.exists():
            _refuse_foreign_ledger(path)
        else:
            path.touch(mode=0o600)
        yield
    finally:
        os.close(descriptor)


def _refuse_foreign_ledger(path: Path) -> None:
    """Refuse the other package's file: our tables would start empty, and resend all it had sent."""
    with closing(sqlite3.connect(path, timeout=databases.BUSY_TIMEOUT_SECONDS)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if "effect_operations" in tables and "effects_operation" not in tables:
        raise ImproperlyConfigured(
            "It is a ledger of production-agent-systems. Choose a new file, and bring this one "
            "in with `ledger import`."
        )


def _close_before_fork() -> None:
    for each in connections.all(initialized_only=True):
        if not each.in_atomic_block:
            each.close()


def _disown_after_fork() -> None:
    """Set aside the parent's open connections: using or closing one would harm both processes."""
    global _lock
    _lock = threading.Lock()
    for each in connections.all(initialized_only=True):
        _inherited.append(each)
        del connections[each.alias]
