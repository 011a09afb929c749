"""Detects a plain script's ledger, which has only the `effects` tables. Commands add no others."""

from pathlib import Path

from django.db import connection
from django.db.migrations.executor import MigrationExecutor


def is_in_use() -> bool:
    """Whether the database is a script's ledger, and needs no migration to be used."""
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False  # Connecting would create it.
    executor = MigrationExecutor(connection)
    if {app for app, _ in executor.recorder.applied_migrations()} != {"effects"}:
        return False
    return not executor.migration_plan(executor.loader.graph.leaf_nodes("effects"))


def leave_as_found() -> None:
    """Keep the journal mode: its owner may use Django's own backend, on which WAL can be unsafe."""
    connection.settings_dict["KEEP_JOURNAL_MODE"] = True  # Every thread's connection shares these.
