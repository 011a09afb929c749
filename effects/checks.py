"""Django system checks of the host project's settings, on which the ledger's guarantees rest."""

import sqlite3
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.checks import CheckMessage, Error, Warning
from django.db import DEFAULT_DB_ALIAS, connections
from django.template import TemplateDoesNotExist, TemplateSyntaxError
from django.template.loader import get_template
from django.urls import URLResolver, get_resolver
from django.utils.version import get_version_tuple

from effects import databases

DESK_APPS = (
    "django.contrib.auth",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
)
READ_COMMITTED = 2  # As the PostgreSQL driver numbers it.


def ledger(**kwargs: Any) -> list[CheckMessage]:
    return [*_time(), *_database()]


def desk(**kwargs: Any) -> list[CheckMessage]:
    if not (getattr(settings, "ROOT_URLCONF", None) and _includes_the_desk(get_resolver())):
        return []
    if missing := [name for name in DESK_APPS if not apps.is_installed(name)]:
        hint = f"Add to INSTALLED_APPS: {', '.join(missing)}."
        return [Error("The desk's pages need other apps.", hint=hint, id="effects.E006")]
    return list(_files())


def _time() -> Iterator[CheckMessage]:
    if not settings.USE_TZ:
        yield Error(
            "Leases and key lifetimes need times that carry their zone.",
            hint="Set USE_TZ = True.",
            id="effects.E001",
        )


def _database() -> Iterator[CheckMessage]:
    connection = connections[DEFAULT_DB_ALIAS]
    options = connection.settings_dict["OPTIONS"]
    advice = 'Set DATABASES["default"] to effects.databases.configuration(PATH_OR_URL).'
    if connection.vendor not in ("sqlite", "postgresql"):
        yield Error("The ledger needs SQLite or PostgreSQL.", hint=advice, id="effects.E002")
    elif connection.vendor == "postgresql":
        if not _is_recent_psycopg(connection.Database):  # type: ignore[attr-defined]
            yield Error(
                "On PostgreSQL the ledger needs psycopg 3.2 or newer.",
                hint='Install "counterfoil[postgres]". Django then prefers it to psycopg2.',
                id="effects.E002",
            )
        if options.get("isolation_level", READ_COMMITTED) != READ_COMMITTED:
            yield Error(
                "The ledger must see what was committed while it waited for a lock.",
                hint='Remove "isolation_level" from the OPTIONS of the default database.',
                id="effects.E003",
            )
    else:
        if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
            yield Error(
                'Without IMMEDIATE transactions, SQLite answers a race with "database is locked".',
                hint=f'{advice} Or add "transaction_mode": "IMMEDIATE" to its OPTIONS.',
                id="effects.E003",
            )
        if connection.settings_dict["TIME_ZONE"] not in (None, "UTC"):
            yield Error(
                "The ledger keeps its times on SQLite in UTC.",
                hint='Remove "TIME_ZONE" from DATABASES["default"].',
                id="effects.E004",
            )
        pragmas = options.get("init_command", "").upper().replace(" ", "")
        is_ours = connection.settings_dict["ENGINE"] == databases.SQLITE
        if "JOURNAL_MODE=WAL" in pragmas and not (is_ours or _has_wal_reset_fix()):
            yield Warning(
                "In WAL mode this version of SQLite can lose a commit, and so repeat an effect.",
                hint=advice,
                id="effects.W001",
            )
    if databases.is_routed_elsewhere("effects"):
        yield Error(
            "The ledger must be read and written in the default database.",
            hint='Have DATABASE_ROUTERS answer "default" for the app "effects".',
            id="effects.E005",
        )


def _has_wal_reset_fix() -> bool:
    version = sqlite3.sqlite_version_info
    return (
        version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45)
    )


def _is_recent_psycopg(driver: ModuleType) -> bool:
    return get_version_tuple(driver.__version__.split()[0]) >= (3, 2)


def _files() -> Iterator[CheckMessage]:
    try:
        get_template("effects/base.html")
    except (TemplateDoesNotExist, TemplateSyntaxError):
        yield Error(
            "The desk's templates cannot be loaded.",
            hint='Use DjangoTemplates with "APP_DIRS": True. With an editable install of '
            'Counterfoil, also add the checkout\'s templates folder to "DIRS".',
            id="effects.E007",
        )
    if not finders.find("effects/counterfoil.css"):
        yield Warning(
            "The desk's stylesheet cannot be found.",
            hint="With an editable install, add the checkout's static folder to STATICFILES_DIRS.",
            id="effects.W002",
        )


def _includes_the_desk(resolver: URLResolver) -> bool:
    return resolver.app_name == "effects" or any(
        _includes_the_desk(each) for each in resolver.url_patterns if isinstance(each, URLResolver)
    )
