"""Temporary ledgers that replace the process's databases for one test."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django
from asgiref.local import Local
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings
from django.core.management import call_command
from django.db import connections

import effects
from effects import databases
from effects.errors import UsageError


def create_template(folder: Path) -> None:
    """Migrate once. Copying the files for each test is much quicker."""
    if not (settings.configured or ENVIRONMENT_VARIABLE in os.environ):
        effects.setup(folder / "between-tests" / "ledger.sqlite3")
    if not apps.ready:
        django.setup()
    if not apps.is_installed("effects"):
        raise UsageError('A temporary ledger needs "effects" in INSTALLED_APPS.')
    with _databases_in(folder):
        for alias in connections:
            call_command("migrate", database=alias, run_syncdb=True, verbosity=0)


@contextmanager
def copy_of(template: Path, folder: Path) -> Iterator[Path]:
    for file in template.glob("*.sqlite3"):
        shutil.copy(file, folder)
    with _databases_in(folder):
        yield folder / "default.sqlite3"


@contextmanager
def _databases_in(folder: Path) -> Iterator[None]:
    entries = {alias: databases.configuration(folder / f"{alias}.sqlite3") for alias in connections}
    # Django has no public way to set aside the connections that other threads already hold.
    state = vars(connections)
    real = dict(state)
    state.update(
        settings=connections.configure_settings(entries),
        _connections=Local(connections.thread_critical),
    )
    try:
        yield
    finally:
        connections.close_all()
        state.update(real)
