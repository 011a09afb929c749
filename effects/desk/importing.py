"""Reads a ledger that the production-agent-systems package wrote, and leaves its files alone."""

import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from effects.errors import InvalidInput, Refused
from effects.ledger import imports
from effects.ledger.imports import Imported, OldOperation
from effects.validation import first_fault

SQLITE_HEADER = b"SQLite format 3\x00"
# Commits may still be in the write-ahead log, and a crash may leave a rollback journal.
SUFFIXES = ("", "-wal", "-journal")


def import_ledger(path: Path, *, actor: str, skip: Collection[str] = ()) -> Imported:
    """Import every operation but those in `skip`, in one commit."""
    try:
        with _private_copy(path) as database:
            rows = list(_rows(database, path))
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from error
    except sqlite3.DatabaseError as error:
        raise InvalidInput(f"{path} is damaged: {error}. Nothing was imported.") from error
    ids = {row.get("operation_id") for row in rows}
    if missing := sorted(set(skip) - ids):
        raise InvalidInput(f"{path} has no operation {missing[0]} to skip. Nothing was imported.")
    operations = [_checked(row) for row in rows if row.get("operation_id") not in skip]
    return imports.adopt(operations, actor=actor)


@contextmanager
def _private_copy(path: Path) -> Iterator[sqlite3.Connection]:
    """Copy the ledger, because even a read-only connection would create files beside it."""
    source = path.resolve()
    with source.open("rb") as file:
        if file.read(len(SQLITE_HEADER)) != SQLITE_HEADER:
            raise _of_another_kind(path, "it is not a SQLite file")
    with tempfile.TemporaryDirectory() as folder:
        before = _sizes_and_times(source)
        for suffix in before:
            shutil.copyfile(f"{source}{suffix}", f"{folder}/ledger{suffix}")
        if _sizes_and_times(source) != before:
            raise Refused("in_use", f"{path} is being written. Stop its program, then import it.")
        with closing(sqlite3.connect(f"{folder}/ledger")) as database:
            database.row_factory = sqlite3.Row
            yield database


def _sizes_and_times(source: Path) -> dict[str, tuple[int, int]]:
    files = {suffix: Path(f"{source}{suffix}") for suffix in SUFFIXES}
    stats = {suffix: file.stat() for suffix, file in files.items() if file.exists()}
    return {suffix: (stat.st_size, stat.st_mtime_ns) for suffix, stat in stats.items()}


def _rows(database: sqlite3.Connection, path: Path) -> Iterator[dict[str, Any]]:
    tables = {
        row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    }
    for table in ("effect_operations", "effect_events"):
        if table not in tables:
            raise _of_another_kind(path, f"it has no table {table}")
    if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict.splitlines()[-1])
    histories = defaultdict(list)
    for event in map(dict, database.execute("SELECT * FROM effect_events ORDER BY sequence")):
        histories[event.get("operation_id")].append(event)
    for row in map(dict, database.execute("SELECT * FROM effect_operations")):
        yield row | {"events": histories[row.get("operation_id")]}


def _checked(row: dict[str, Any]) -> OldOperation:
    try:
        return OldOperation.model_validate(row)
    except ValidationError as error:
        raise InvalidInput(
            f"Operation {row.get('operation_id')} cannot be imported ({first_fault(error)}). "
            "Nothing was imported."
        ) from error


def _of_another_kind(path: Path, why: str) -> InvalidInput:
    return InvalidInput(f"{path} is not a {imports.SOURCE} ledger: {why}. Nothing was imported.")
