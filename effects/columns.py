"""A model's columns as plain SQL needs them, worked out once for each kind of database."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connections, models

Conversion = Callable[[Any], Any]

# Both drivers take and return the values of these fields as they are.
_PLAIN = {
    models.AutoField,
    models.BigAutoField,
    models.BigIntegerField,
    models.BooleanField,
    models.CharField,
    models.PositiveIntegerField,
    models.TextField,
}


class Columns(NamedTuple):
    names: tuple[str, ...]  # As attributes of an instance.
    quoted: tuple[str, ...]
    # The places of the values that need converting on their way in or out.
    writers: list[tuple[int, Conversion]]
    readers: list[tuple[int, Conversion]]


@cache
def of(model: type[models.Model], vendor: str, names: tuple[str, ...] | None = None) -> Columns:
    """The named columns, or all that are in the model's own table."""
    own = (model._meta.concrete_model or model)._meta.local_concrete_fields
    by_name = {field.attname: field for field in own}
    names = names or tuple(by_name)
    columns = Columns(names, tuple(f'"{by_name[name].column}"' for name in names), [], [])
    for place, name in enumerate(names):
        field = by_name[name]
        while isinstance(field, models.ForeignKey):
            field = field.target_field
        if type(field) is models.DateTimeField:
            if vendor == "sqlite":
                columns.writers.append((place, _as_text))
                columns.readers.append((place, aware))
        elif type(field) not in _PLAIN:
            write, read = _as_the_orm_does(field)
            columns.writers.append((place, write))
            columns.readers.append((place, read))
    return columns


def converted(values: list[Any], conversions: list[tuple[int, Conversion]]) -> list[Any]:
    for place, convert in conversions:
        if values[place] is not None:
            values[place] = convert(values[place])
    return values


def aware(moment: datetime) -> datetime:
    """SQLite hands times back without their zone, which is UTC."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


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
