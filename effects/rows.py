"""Plain SQL for the few statements that every effect runs.

Compiling a queryset costs several times what these statements take to run. Everything off the
path of a send uses the ORM.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

M = TypeVar("M", bound=models.Model)

# Well under the 999 parameters that the oldest supported SQLite allows.
KEYS_PER_QUERY = 500


def query(sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
    connection = connections[DEFAULT_DB_ALIAS]
    with connection.wrap_database_errors:
        cursor, sql = _cursor(connection, sql)
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def query_in(sql: str, keys: Sequence[str]) -> list[tuple[Any, ...]]:
    """Run `sql`, whose `{keys}` stands for a list of any length."""
    found = []
    for start in range(0, len(keys), KEYS_PER_QUERY):
        some = keys[start : start + KEYS_PER_QUERY]
        found += query(sql.format(keys=", ".join(["%s"] * len(some))), some)
    return found


def load(model: type[M], column: str, keys: Sequence[str]) -> list[M]:
    names = _columns(model)
    sql = f'SELECT {_quoted(names)} FROM {model._meta.db_table} WHERE "{column}" IN ({{keys}})'
    return [
        model.from_db(DEFAULT_DB_ALIAS, names, [aware(value) for value in row])
        for row in query_in(sql, keys)
    ]


def find(model: type[M], column: str, key: str) -> M | None:
    """The row that has this value in a unique column."""
    return next(iter(load(model, column, [key])), None)


def insert(model: type[M], instances: Sequence[M]) -> None:
    """Insert the instances, without fetching the keys that the database generates."""
    generated = isinstance(model._meta.pk, models.AutoField)
    names = _columns(model)[1:] if generated else _columns(model)
    marks = ", ".join(["%s"] * len(names))
    _write(
        f"INSERT INTO {model._meta.db_table} ({_quoted(names)}) VALUES ({marks})",
        [[getattr(instance, name) for name in names] for instance in instances],
    )


def update(
    model: type[M],
    names: Sequence[str],
    conditions: Sequence[str],
    changes: Sequence[tuple[M, Sequence[object]]],
) -> None:
    """Write the named columns of each instance whose row still has the values paired with it."""
    if not changes:
        return
    assignments = ", ".join(f'"{name}" = %s' for name in names)
    where = " AND ".join(f'"{name}" = %s' for name in conditions)
    changed = _write(
        f"UPDATE {model._meta.db_table} SET {assignments} WHERE {where}",
        [[*(getattr(instance, name) for name in names), *old] for instance, old in changes],
    )
    if changed != len(changes):
        raise RuntimeError(f"A row of {model._meta.db_table} changed while it was locked.")


def aware(value: Any) -> Any:
    """SQLite hands times back without their zone, which is UTC."""
    if type(value) is datetime and value.tzinfo is None:
        return value.replace(tzinfo=UTC)
    return value


def _write(sql: str, rows: list[list[Any]]) -> int:
    if not rows:
        return 0
    connection = connections[DEFAULT_DB_ALIAS]
    adapt = connection.ops.adapt_datetimefield_value
    rows = [[adapt(value) if type(value) is datetime else value for value in row] for row in rows]
    with connection.wrap_database_errors:
        cursor, sql = _cursor(connection, sql)
        if len(rows) == 1:
            cursor.execute(sql, rows[0])
        else:
            cursor.executemany(sql, rows)
        return int(cursor.rowcount)


def _cursor(connection: BaseDatabaseWrapper, sql: str) -> tuple[Any, str]:
    """The driver's own cursor, with the SQL as it takes it, unless Django's has something to add.

    Django's costs more than SQLite's work, and quotes PostgreSQL's parameters in Python.
    """
    watched = connection.execute_wrappers or connection.queries_logged or connection.needs_rollback
    if watched or connection.connection is None:
        return connection.cursor(), sql
    if connection.vendor == "sqlite":
        return connection.connection.cursor(), _with_question_marks(sql)
    return connection.Database.Cursor(connection.connection), sql  # type: ignore[attr-defined]


@lru_cache(maxsize=256)
def _with_question_marks(sql: str) -> str:
    return sql.replace("%s", "?")


@cache
def _columns(model: type[models.Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


@cache
def _quoted(names: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)
