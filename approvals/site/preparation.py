"""Get the home folder and the databases ready for a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from approvals.conf import home
from effects.databases import MIGRATION_LOCK


def make_home() -> None:
    """Create the home folder, its secrets and its database files, where they are missing."""
    folder = settings.COUNTERFOIL_HOME
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with home.locked(folder):
            for setting in settings.COUNTERFOIL_GENERATED:
                # Settings that loaded before the file existed hold an unsaved random value.
                setattr(settings, setting, home.save_secret(folder, setting))
            for alias in _missing_files():
                # SQLite would make it readable by all, and a hand-made folder may be too.
                Path(connections[alias].settings_dict["NAME"]).touch(mode=0o600)
    except OSError as error:
        raise CommandError(f"Cannot prepare {error.filename}: {error.strerror}.") from error


def for_writing(after_migrating: Callable[[], object] | None = None) -> None:
    """Create the home folder and migrate the databases, as far as either is needed."""
    make_home()
    # This file survives a crash, so the steps after the last migration are not skipped next time.
    unfinished = settings.COUNTERFOIL_HOME / "migrating"
    # Check first without the locks, so that a frozen process that holds one blocks no start-up.
    if not (unfinished.exists() or any(_needs_migrating(alias) for alias in connections)):
        connections.close_all()
        return
    with home.locked(settings.COUNTERFOIL_HOME), _migration_lock():
        due = [alias for alias in connections if unfinished.exists() or _needs_migrating(alias)]
        if not due:
            return
        unfinished.touch(mode=0o600)
        for alias in due:
            call_command("migrate", database=alias, interactive=False, verbosity=0)
        if after_migrating:
            after_migrating()
        unfinished.unlink()


def for_reading() -> None:
    """Raise unless there is a ledger that this version can read. Change nothing."""
    if "default" in _missing_files() or not MigrationRecorder(connection).has_table():
        place = settings.COUNTERFOIL_HOME if connection.vendor == "sqlite" else "DATABASE_URL"
        raise CommandError(
            f"There is no ledger here ({place}). "
            "Point COUNTERFOIL_HOME or DATABASE_URL at one, or start one with `serve`."
        )
    if _missing_files() or any(_needs_migrating(alias) for alias in connections):
        raise CommandError(
            "This ledger is not up to date, and a command that only reads leaves it as it is. "
            "Run `migrate` first."
        )


def without_ledger() -> None:
    """Replace each missing database with one in memory, because Django's checks open them all."""
    for alias in _missing_files():
        connections[alias].settings_dict["NAME"] = ":memory:"


def _missing_files() -> list[str]:
    return [
        database.alias
        for database in connections.all()
        if database.vendor == "sqlite"
        and database.settings_dict["NAME"] != ":memory:"
        and not Path(database.settings_dict["NAME"]).exists()
    ]


def _needs_migrating(alias: str) -> bool:
    executor = MigrationExecutor(connections[alias])
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


@contextmanager
def _migration_lock() -> Iterator[None]:
    try:
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SET lock_timeout = 0")  # Another host's migration may be long.
                cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        yield
    finally:
        connections.close_all()  # Ends the session, and the lock with it.
