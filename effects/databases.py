"""Database settings under which the ledger's guarantees hold. Imports no settings itself."""

from pathlib import Path
from typing import Any

import dj_database_url
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, InterfaceError, InternalError, OperationalError, router

POSTGRESQL = "effects.backends.postgresql"
SQLITE = "effects.backends.sqlite3"

# Writers wait for each other's locks, and giving up may mean failing to record a provider's answer.
BUSY_TIMEOUT_SECONDS = 60
# Without limits, libpq waits for a silent host as long as the kernel does, which can be hours.
SILENCE_LIMITS = {
    "connect_timeout": 10,
    # An open connection is given up after about 30 s.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Long enough that a busy thread rarely reconnects, short enough to follow a failover.
CONNECTION_AGE_SECONDS = 600
# A commit takes milliseconds. A process that is silent inside one for a default lease is frozen
# or cut off, and the server ends its session to free its locks.
IDLE_IN_TRANSACTION_SECONDS = 30

#: The database's own failures, which may be temporary. The driver raises InternalError when a
#: server is read-only, or has ended a session that was idle in a transaction.
OUTAGES = (OperationalError, InterfaceError, InternalError)
# The key of the PostgreSQL advisory lock under which tables are created, on every host.
MIGRATION_LOCK = 0x636F756E746572


def configuration(location: str | Path) -> dict[str, Any]:
    """Return the `DATABASES` entry for the path of a SQLite file, or for a database URL."""
    if isinstance(location, Path) or "://" not in location:
        return _sqlite(location)
    try:
        entry: dict[str, Any] = dict(
            dj_database_url.parse(
                location, conn_max_age=CONNECTION_AGE_SECONDS, conn_health_checks=True
            )
        )
    except ValueError:
        # Neither the URL nor the parser's message is repeated: they may hold a password.
        raise ImproperlyConfigured(
            "The database URL cannot be read. Write postgres://USER:PASSWORD@HOST:PORT/NAME, "
            "with special characters percent-encoded."
        ) from None
    if entry["ENGINE"] == "django.db.backends.sqlite3":
        return _sqlite(entry["NAME"])
    if entry["ENGINE"] != "django.db.backends.postgresql":
        raise ImproperlyConfigured("The database URL must start with postgres:// or sqlite://.")
    options = SILENCE_LIMITS | {"options": ""} | entry.get("OPTIONS", {})
    return entry | {"ENGINE": POSTGRESQL, "OPTIONS": options}


def _sqlite(path: str | Path) -> dict[str, Any]:
    if str(path) in {"", ":memory:"}:
        raise ImproperlyConfigured("The ledger must outlive its process: give the path of a file.")
    pragmas = [
        "synchronous=FULL",
        # Otherwise INSERT OR REPLACE would get round the triggers that forbid deleting history.
        "recursive_triggers=ON",
    ]
    return {
        "ENGINE": SQLITE,
        "NAME": str(Path(path).expanduser().absolute()),
        "CONN_MAX_AGE": CONNECTION_AGE_SECONDS,
        "OPTIONS": {
            # A deferred transaction that reads and then writes fails at once under contention.
            "transaction_mode": "IMMEDIATE",
            "timeout": BUSY_TIMEOUT_SECONDS,
            "init_command": ";".join(f"PRAGMA {pragma}" for pragma in pragmas),
        },
    }


def is_routed_elsewhere(app_label: str) -> bool:
    """Whether a router takes any model of the app away from the default database."""
    models = apps.get_app_config(app_label).get_models()
    routes = (router.db_for_read, router.db_for_write)
    return any(route(model) != DEFAULT_DB_ALIAS for model in models for route in routes)
