"""Plain SQL for the few statements that every effect runs.

Compiling a queryset costs several times what these statements take to run. Everything off the
path of a send uses the ORM.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

from effects import columns

M = TypeVar("M", bound=models.Model)

# Well under the 999 parameters that the oldest supported SQLite allows.
KEYS_PER_QUERY = 500


def query(sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
    return _query(connections[DEFAULT_DB_ALIAS], sql, parameters)


def query_in(sql: str, keys: Sequence[object]) -> list[tuple[Any, ...]]:
    """Run `sql`, whose `{keys}` stands for a list of any length, after `IN (` or `VALUES`."""
    return _query_in(connections[DEFAULT_DB_ALIAS], sql, keys)


def load(model: type[M], name: str, keys: Sequence[object]) -> list[M]:
    """The rows whose named field has one of these values."""
    if not keys:
        return []
    connection = connections[DEFAULT_DB_ALIAS]
    by = columns.of(model, connection.vendor, (name,))
    for _, convert in by.writers:
        keys = [convert(key) for key in keys]
    wanted = columns.of(model, connection.vendor)
    sql = f"{_select(connection, model, wanted)} WHERE {by.quoted[0]} IN ({{keys}})"
    return [_instance(model, wanted, row) for row in _query_in(connection, sql, keys)]


def find(model: type[M], name: str, key: object) -> M | None:
    """The row that has this value in a unique field."""
    return next(iter(load(model, name, [key])), None)


def get(model: type[M], key: object) -> M:
    """The row that a foreign key names."""
    [instance] = load(model, model._meta.pk.attname, [key])
    return instance


def last(model: type[M]) -> M | None:
    """The row with the highest primary key."""
    connection = connections[DEFAULT_DB_ALIAS]
    wanted = columns.of(model, connection.vendor)
    key = model._meta.pk.column
    sql = f'{_select(connection, model, wanted)} ORDER BY "{key}" DESC LIMIT 1'
    return next((_instance(model, wanted, row) for row in _query(connection, sql, ())), None)


def insert(model: type[M], instances: Sequence[M]) -> None:
    """Insert the instances, without fetching the keys that the database generates."""
    if not instances:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    given = columns.of(model, connection.vendor, _not_generated(model))
    marks = ", ".join(["%s"] * len(given.names))
    sql = f"INSERT INTO {model._meta.db_table} ({', '.join(given.quoted)}) VALUES ({marks})"
    rows = [[getattr(each, name) for name in given.names] for each in instances]
    _write(connection, sql, given, rows)


def update(
    model: type[M],
    names: tuple[str, ...],
    conditions: tuple[str, ...],
    changes: Sequence[tuple[M, Sequence[object]]],
) -> None:
    """Write the named fields of each instance whose row still has the values paired with it."""
    if not changes:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    given = columns.of(model, connection.vendor, names + conditions)
    assignments = " = %s, ".join(given.quoted[: len(names)])
    where = " = %s AND ".join(given.quoted[len(names) :])
    sql = f"UPDATE {model._meta.db_table} SET {assignments} = %s WHERE {where} = %s"
    rows = [[*[getattr(each, name) for name in names], *old] for each, old in changes]
    if _write(connection, sql, given, rows) != len(rows):
        raise RuntimeError(f"A row of {model._meta.db_table} changed while it was locked.")


def _select(connection: BaseDatabaseWrapper, model: type[M], read: columns.Columns) -> str:
    table = connection.ops.quote_name(model._meta.db_table)
    return f"SELECT {', '.join(read.quoted)} FROM {table}"


@cache
def _not_generated(model: type[models.Model]) -> tuple[str, ...]:
    fields = model._meta.concrete_fields
    return tuple(field.attname for field in fields if not isinstance(field, models.AutoField))


def _instance(model: type[M], read: columns.Columns, row: Sequence[object]) -> M:
    return model.from_db(DEFAULT_DB_ALIAS, read.names, columns.converted(list(row), read.readers))


def _query(
    connection: BaseDatabaseWrapper, sql: str, parameters: Sequence[object]
) -> list[tuple[Any, ...]]:
    with connection.wrap_database_errors:
        cursor, sql = _cursor(connection, sql)
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def _query_in(
    connection: BaseDatabaseWrapper, sql: str, keys: Sequence[object]
) -> list[tuple[Any, ...]]:
    found = []
    for start in range(0, len(keys), KEYS_PER_QUERY):
        some = keys[start : start + KEYS_PER_QUERY]
        found += _query(connection, sql.replace("{keys}", ", ".join(["(%s)"] * len(some))), some)
    return found


def _write(
    connection: BaseDatabaseWrapper, sql: str, given: columns.Columns, rows: list[list[Any]]
) -> int:
    rows = [columns.converted(row, given.writers) for row in rows]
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
    connection.close_if_health_check_failed()
    watched = connection.execute_wrappers or connection.queries_logged or connection.needs_rollback
    if watched or connection.connection is None:
        return connection.cursor(), sql
    if connection.vendor == "sqlite":
        return connection.connection.cursor(), _with_question_marks(sql)
    return connection.Database.Cursor(connection.connection), sql  # type: ignore[attr-defined]


@lru_cache(maxsize=256)
def _with_question_marks(sql: str) -> str:
    return sql.replace("%s", "?")
