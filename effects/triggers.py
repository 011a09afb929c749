"""Database triggers that refuse to change or delete history.

They stop a mistyped statement or a careless script. Whoever owns the database can drop them, which
is why history is also chained by hash.

They are not made by migrations, because SQLite drops a table's triggers in silence whenever a
later migration rebuilds it. They are put back after every `migrate` instead.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.apps import AppConfig
from django.core.checks import CheckMessage, Warning
from django.db import DEFAULT_DB_ALIAS, connection, models, transaction
from django.db.migrations import Migration

from effects import sql

_FUNCTION = "counterfoil_keep_history"
_MESSAGE = "is history: it cannot be changed or deleted"
# It names no column, so that it holds up no migration. Its arguments are those that may change.
_FUNCTION_BODY = f"""
BEGIN
    IF TG_OP = 'UPDATE' AND to_jsonb(NEW) - TG_ARGV = to_jsonb(OLD) - TG_ARGV THEN
        RETURN NEW;
    END IF;
    RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' {_MESSAGE}';
END
"""

_protected: dict[type[models.Model], list[str]] = {}


def protect(model: type[models.Model], *, state: Collection[str] = ()) -> None:
    """Forbid deleting the model's rows. Only the fields named in `state` may change."""
    fields = model._meta.concrete_fields
    _protected[model] = [str(field.column) for field in fields if field.name in state]


def missing() -> list[str]:
    """List the tables whose triggers are absent, disabled or not as they were installed."""
    return [table for table, state in _tables(_protected).items() if not _is_guarded(table, state)]


def install() -> None:
    tables = _tables(_protected)
    for table in missing():
        with transaction.atomic(), connection.cursor() as cursor:
            _drop(table)
            if connection.vendor == "postgresql":
                cursor.execute(
                    f"CREATE OR REPLACE FUNCTION {_FUNCTION}() RETURNS trigger "
                    f"LANGUAGE plpgsql AS $${_FUNCTION_BODY}$$"
                )
            for statement in _statements(table, tables[table]):
                cursor.execute(statement)


@contextmanager
def lifted() -> Iterator[None]:
    """Drop the triggers for the block, for tests that empty their database or tamper with it."""
    for table in _tables(_protected):
        _drop(table)
    try:
        yield
    finally:
        install()


def before_migrating(
    using: str, plan: Iterable[tuple[Migration, bool]] = (), **kwargs: Any
) -> None:
    """Drop the triggers of the apps to be migrated, which may have to rewrite their tables."""
    if using == DEFAULT_DB_ALIAS:
        labels = {migration.app_label for migration, _ in plan}
        for table in _tables(model for model in _protected if model._meta.app_label in labels):
            _drop(table)


def after_migrating(sender: AppConfig, using: str, **kwargs: Any) -> None:
    if using == DEFAULT_DB_ALIAS:
        install()


def check(databases: Collection[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    if DEFAULT_DB_ALIAS not in (databases or ()) or not (tables := missing()):
        return []
    # Not an error, which would stop `migrate`, the command that fixes it.
    return [
        Warning(
            f"No triggers protect the history in {', '.join(tables)}.",
            hint="Run `migrate` to put them back, and find out who removed them.",
            id="effects.W003",
        )
    ]


def _tables(among: Iterable[type[models.Model]]) -> Mapping[str, list[str]]:
    if connection.vendor not in ("sqlite", "postgresql"):
        return {}
    present = connection.introspection.table_names()
    return {
        model._meta.db_table: _protected[model]
        for model in among
        if model._meta.db_table in present
    }


def _drop(table: str) -> None:
    place = f" ON {table}" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        for verb in ("update", "delete", "replace", "truncate"):
            cursor.execute(f"DROP TRIGGER IF EXISTS {table}_no_{verb}{place}")


def _is_guarded(table: str, state: list[str]) -> bool:
    if connection.vendor == "postgresql":
        found = sql.query(
            "SELECT replace(pg_get_triggerdef(t.oid), quote_ident(nspname) || '.', '') "
            "FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid "
            "JOIN pg_namespace n ON n.oid = pronamespace "
            "WHERE tgrelid = %s::regclass AND tgenabled IN ('O', 'A') AND prosrc = %s",
            [table, _FUNCTION_BODY],
        )
    else:
        found = sql.query(
            "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = %s", [table]
        )
    return set(_statements(table, state)) <= {statement for (statement,) in found}


def _statements(table: str, state: list[str]) -> list[str]:
    """Build the CREATE TRIGGERs exactly as the database reports them, so the two compare equal."""

    def trigger(name: str, event: str, rest: str) -> str:
        return f"CREATE TRIGGER {table}_no_{name} BEFORE {event} ON {table} {rest}"

    if connection.vendor == "postgresql":
        call = f"EXECUTE FUNCTION {_FUNCTION}"
        arguments = ", ".join(f"'{column}'" for column in state)
        return [
            trigger("update", "UPDATE", f"FOR EACH ROW {call}({arguments})"),
            trigger("delete", "DELETE", f"FOR EACH ROW {call}()"),
            trigger("truncate", "TRUNCATE", f"FOR EACH STATEMENT {call}()"),
        ]

    refuse = f"BEGIN SELECT RAISE(ABORT, '{table} {_MESSAGE}'); END"
    columns = [name for (name,) in sql.query("SELECT name FROM pragma_table_info(%s)", [table])]
    changed = " OR ".join(f'NEW."{c}" IS NOT OLD."{c}"' for c in columns if c not in state)
    # INSERT OR REPLACE deletes the rows in its way without firing a delete trigger, except on
    # connections that ask for recursive triggers, as ours do and the sqlite3 shell does not.
    in_the_way = " OR ".join(
        f"EXISTS (SELECT 1 FROM {table} WHERE {same})" for same in _same_key(table)
    )
    return [
        trigger("update", "UPDATE", f"WHEN {changed if state else 'TRUE'} {refuse}"),
        trigger("delete", "DELETE", refuse),
        trigger("replace", "INSERT", f"WHEN {in_the_way} {refuse}"),
    ]


def _same_key(table: str) -> Iterator[str]:
    """Yield, for each unique key of a SQLite table, the condition that a row shares it with NEW."""
    yield "rowid = NEW.rowid"
    keys: dict[str, list[str]] = {}
    for index, column in sql.query(
        "SELECT i.name, c.name FROM pragma_index_list(%s) i, pragma_index_info(i.name) c "
        'WHERE i."unique" AND NOT i.partial ORDER BY i.name, c.seqno',
        [table],
    ):
        keys.setdefault(index, []).append(f'"{column}" = NEW."{column}"')
    yield from map(" AND ".join, keys.values())
