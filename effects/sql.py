"""Plain SQL for the few statements that every effect runs.

Compiling a queryset costs several times what these statements take to run. Everything off the
path of a send uses the ORM.
"""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.base import ModelState

Conversion = Callable[[Any], Any]
M = TypeVar("M", bound=models.Model)

# Well under the 999 parameters that the oldest supported SQLite allows.
KEYS_PER_QUERY = 500
ROWS_PER_STATEMENT = 32
# A prepared statement that was planned on a small table would keep scanning it as it grows.
REPLAN_SECONDS = 10

# Both drivers take and return the values of these fields as they are.
_PLAIN = {
    models.AutoField,
    models.BigAutoField,
    models.BigIntegerField,
    models.BinaryField,
    models.BooleanField,
    models.CharField,
    models.IntegerField,
    models.PositiveIntegerField,
    models.TextField,
}


class _Columns(NamedTuple):
    names: tuple[str, ...]  # As attributes of an instance.
    quoted: tuple[str, ...]
    types: list[str]  # On PostgreSQL. None has a length, to which a cast would cut the value.
    # The places of the values that need converting on their way in or out.
    writers: list[tuple[int, Conversion]]
    readers: list[tuple[int, Conversion]]


def query(sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
    return _query(connections[DEFAULT_DB_ALIAS], sql, parameters)


def query_in(
    sql: str, keys: Sequence[object], before: Sequence[object] = ()
) -> list[tuple[Any, ...]]:
    """Run `sql`, whose `{keys}` stands for a list of any length, after `IN (` or `VALUES`.

    `before` holds the parameters that come before the list.
    """
    return _query_in(connections[DEFAULT_DB_ALIAS], sql, keys, before)


def load(model: type[M], name: str, keys: Sequence[object]) -> list[M]:
    """Load the rows whose named field has one of these values."""
    if not keys:
        return []
    connection = connections[DEFAULT_DB_ALIAS]
    by = _columns(model, connection.vendor, (name,))
    for _, convert in by.writers:
        keys = [convert(key) for key in keys]
    wanted = _columns(model, connection.vendor)
    sql = f"{_select(connection, model, wanted)} WHERE {by.quoted[0]} IN ({{keys}})"
    return [_instance(model, wanted, row) for row in _query_in(connection, sql, keys)]


def find(model: type[M], name: str, key: object) -> M | None:
    """Load the row that has this value in a unique field, if there is one."""
    return next(iter(load(model, name, [key])), None)


def get(model: type[M], key: object) -> M:
    """Load the row with this primary key, which must exist."""
    [instance] = load(model, model._meta.pk.attname, [key])
    return instance


def last(model: type[M]) -> M | None:
    """Load the row with the highest primary key."""
    connection = connections[DEFAULT_DB_ALIAS]
    wanted = _columns(model, connection.vendor)
    key = model._meta.pk.column
    sql = f'{_select(connection, model, wanted)} ORDER BY "{key}" DESC LIMIT 1'
    return next((_instance(model, wanted, row) for row in _query(connection, sql, ())), None)


def insert(model: type[models.Model], instances: Sequence[object]) -> None:
    """Insert instances, or objects with their attributes. Generated keys are not fetched."""
    if not instances:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    given = _columns(model, connection.vendor, _not_generated(model))
    start = f"INSERT INTO {model._meta.db_table} ({', '.join(given.quoted)}) VALUES "
    row = f"({', '.join(['%s'] * len(given.names))})"
    rows = [[getattr(each, name) for name in given.names] for each in instances]
    _write(connection, lambda size: start + ", ".join([row] * size), given, rows)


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
    given = _columns(model, connection.vendor, names + conditions)
    rows = [[*[getattr(each, name) for name in names], *old] for each, old in changes]
    statement = partial(_update, model, connection.vendor, names, conditions)
    if _write(connection, statement, given, rows) != len(rows):
        raise RuntimeError(f"A row of {model._meta.db_table} changed while it was locked.")


def moment(when: datetime) -> datetime | str:
    """Return a time as a parameter for `query`."""
    return _as_text(when) if connections[DEFAULT_DB_ALIAS].vendor == "sqlite" else when


def aware(moment: datetime) -> datetime:
    """Add UTC to a time from SQLite, which returns times without their zone."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _select(connection: BaseDatabaseWrapper, model: type[M], read: _Columns) -> str:
    table = connection.ops.quote_name(model._meta.db_table)
    return f"SELECT {', '.join(read.quoted)} FROM {table}"


@cache
def _not_generated(model: type[models.Model]) -> tuple[str, ...]:
    fields = model._meta.concrete_fields
    return tuple(field.attname for field in fields if not isinstance(field, models.AutoField))


@cache
def _update(
    model: type[models.Model],
    vendor: str,
    names: tuple[str, ...],
    conditions: tuple[str, ...],
    rows: int,
) -> str:
    table, given = model._meta.db_table, _columns(model, vendor, names + conditions)
    values = ["%s"] * len(given.names)
    source = ""
    if rows > 1:
        row = f"({', '.join(f'%s::{kind}' for kind in given.types)})"
        source = f" FROM (VALUES {', '.join([row] * rows)}) AS given"
        values = [f"given.column{place + 1}" for place in range(len(values))]
    pairs = [f"{column} = {value}" for column, value in zip(given.quoted, values, strict=True)]
    assignments, where = ", ".join(pairs[: len(names)]), " AND ".join(pairs[len(names) :])
    return f"UPDATE {table} SET {assignments}{source} WHERE {where}"


def _instance(model: type[M], read: _Columns, row: Sequence[object]) -> M:
    values = _converted(list(row), read.readers)
    if model.__init__ is not models.Model.__init__ or model._meta.parents:
        return model.from_db(DEFAULT_DB_ALIAS, read.names, values)
    # As unpickling does. `Model.__init__` takes longer than the query that fetched the row.
    instance = model.__new__(model)
    instance.__dict__.update(zip(read.names, values, strict=True), _state=ModelState())
    instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
    return instance


def _query(
    connection: BaseDatabaseWrapper, sql: str, parameters: Sequence[object]
) -> list[tuple[Any, ...]]:
    with connection.wrap_database_errors:
        cursor, sql = _cursor(connection, sql)
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def _query_in(
    connection: BaseDatabaseWrapper, sql: str, keys: Sequence[object], before: Sequence[object] = ()
) -> list[tuple[Any, ...]]:
    found = []
    for start in range(0, len(keys), KEYS_PER_QUERY):
        some = keys[start : start + KEYS_PER_QUERY]
        marks = ", ".join(["(%s)"] * len(some))
        found += _query(connection, sql.replace("{keys}", marks), [*before, *some])
    return found


def _write(
    connection: BaseDatabaseWrapper,
    statement: Callable[[int], str],
    given: _Columns,
    rows: list[list[Any]],
) -> int:
    """Write the rows. `statement` gives the SQL for so many rows at once."""
    rows, written = [_converted(row, given.writers) for row in rows], 0
    with connection.wrap_database_errors:
        if connection.vendor == "sqlite":  # It has no round trips to save.
            cursor, sql = _cursor(connection, statement(1))
            cursor.executemany(sql, rows)
            return int(cursor.rowcount)
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            some = rows[start : start + ROWS_PER_STATEMENT]
            cursor, sql = _cursor(connection, statement(len(some)))
            cursor.execute(sql, [value for row in some for value in row])
            written += cursor.rowcount
    return written


def _cursor(connection: BaseDatabaseWrapper, sql: str) -> tuple[Any, str]:
    """Return the driver's own cursor and the SQL in its dialect, unless Django's is needed.

    Django's costs more than SQLite's work, and quotes PostgreSQL's parameters in Python.
    """
    connection.close_if_health_check_failed()
    watched = connection.execute_wrappers or connection.queries_logged or connection.needs_rollback
    if watched or connection.connection is None:
        return connection.cursor(), sql
    if connection.vendor == "sqlite":
        return connection.connection.cursor(), _with_question_marks(sql)
    return _postgresql_cursor(connection), _with_numbers(sql)


@dataclass
class _Kept:
    cursor: Any
    replan_at: float


def _postgresql_cursor(connection: BaseDatabaseWrapper) -> Any:
    """Return the cursor that is kept for the driver's connection."""
    driver, now = connection.connection, time.monotonic()
    if (kept := vars(driver).get("counterfoil")) is None:
        psycopg = connection.Database  # type: ignore[attr-defined]
        kept = driver.counterfoil = _Kept(psycopg.RawCursor(driver), now + REPLAN_SECONDS)
        # Django's loader of times is Python code, and the driver's own is compiled.
        oid = psycopg.adapters.types["timestamptz"].oid
        loader = psycopg.adapters.get_loader(oid, psycopg.pq.Format.TEXT)
        kept.cursor.adapters.register_loader(oid, loader)
    elif now >= kept.replan_at and driver.prepare_threshold is not None:
        kept.replan_at = now + REPLAN_SECONDS
        kept.cursor.execute("DISCARD PLANS", prepare=False)
    return kept.cursor


@lru_cache(maxsize=256)
def _with_question_marks(sql: str) -> str:
    return sql.replace("%s", "?")


@lru_cache(maxsize=1024)
def _with_numbers(sql: str) -> str:
    numbers = count(1)
    return re.sub("%s", lambda _: f"${next(numbers)}", sql)


@cache
def _columns(
    model: type[models.Model], vendor: str, names: tuple[str, ...] | None = None
) -> _Columns:
    """Describe the named columns, or all that are in the model's own table."""
    own = (model._meta.concrete_model or model)._meta.local_concrete_fields
    by_name = {field.attname: field for field in own}
    names = names or tuple(by_name)
    columns = _Columns(names, tuple(f'"{by_name[name].column}"' for name in names), [], [], [])
    for place, name in enumerate(names):
        field = by_name[name]
        while isinstance(field, models.ForeignKey):
            field = field.target_field
        columns.types.append(
            str(field.rel_db_type(connections[DEFAULT_DB_ALIAS])).partition("(")[0]
        )
        if type(field) is models.DateTimeField:
            if vendor == "sqlite":
                columns.writers.append((place, _as_text))
                columns.readers.append((place, aware))
        elif type(field) not in _PLAIN:
            write, read = _as_the_orm_does(field)
            columns.writers.append((place, write))
            columns.readers.append((place, read))
    return columns


def _converted(values: list[Any], conversions: list[tuple[int, Conversion]]) -> list[Any]:
    for place, convert in conversions:
        if values[place] is not None:
            values[place] = convert(values[place])
    return values


@lru_cache(maxsize=64)  # One commit writes the same few times in many columns.
def _as_text(moment: datetime) -> str:
    return str(moment.astimezone(UTC).replace(tzinfo=None))


def _as_the_orm_does(field: "models.Field[Any, Any]") -> tuple[Conversion, Conversion]:
    def write(value: Any) -> Any:
        return field.get_db_prep_save(value, connections[DEFAULT_DB_ALIAS])

    def read(value: Any) -> Any:
        connection, column = connections[DEFAULT_DB_ALIAS], field.cached_col
        backend = connection.ops.get_db_converters(column)
        for convert in [*backend, *column.get_db_converters(connection)]:
            value = convert(value, column, connection)
        return value

    return write, read
