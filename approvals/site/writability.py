"""Finds out whether the database can take a write, without making one or waiting for a lock.

A small write would prove little: it often fits in space that the database already has.
"""

import os
import tempfile
from pathlib import Path

from django.db import OperationalError, connection

from effects import redaction

# More than an ordinary commit adds to SQLite's log.
SCRATCH_BYTES = 256 * 1024
# `disk_full`, and `configuration_limit_exceeded`, which is how PostgreSQL enforces a quota.
NO_SPACE = ("53100", "53400")


def obstacle() -> str | None:
    """Return why nothing can be written, or None. Raise if the database does not answer."""
    return _on_postgresql() if connection.vendor == "postgresql" else _on_sqlite()


def _on_sqlite() -> str | None:
    ledger = Path(connection.settings_dict["NAME"]).resolve()
    log = Path(f"{ledger}-wal")
    if not os.access(ledger, os.W_OK):
        return f"{ledger} is read-only or missing."
    try:
        with tempfile.TemporaryFile(dir=ledger.parent) as scratch:
            # From where the log ends, so that a limit on the size of a file counts too.
            scratch.seek(_size(log))
            scratch.write(bytes(SCRATCH_BYTES))
    except OSError as error:
        return f"{ledger.parent}: {error.strerror}."
    return None


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _on_postgresql() -> str | None:
    try:
        with connection.cursor() as cursor:
            # With so little memory the server spills the series to its disk. `set_config` is
            # inside the argument, so that it runs first.
            cursor.execute(
                "SELECT current_setting('transaction_read_only')::boolean, COUNT(*) "
                "FROM generate_series(length(set_config('work_mem', '64kB', true)), 6000)"
            )
            [(is_read_only, _)] = cursor.fetchall()
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", None) in NO_SPACE:
            return redaction.describe(error)
        raise
    return "The server is read-only." if is_read_only else None
