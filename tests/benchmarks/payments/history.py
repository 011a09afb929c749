"""A year of finished work, made by copying the rows of a few real plans with bulk SQL.

Each copy has its own IDs, invoice, supplier, amount, digest, reference, agent and times. Its
events' bodies are the original's, so it has the right size but would fail an audit.
"""

import sqlite3
from contextlib import closing, contextmanager

from django.db import connection, models, transaction

from approvals.lifecycle import decide
from approvals.models import Approval, Permit, Plan, Reservation
from approvals.search import bitmaps, indexing
from effects import seam, sql, triggers
from effects.models import Attempt, Event, Operation
from tests.benchmarks.payments import stage, terms

YEAR_SECONDS = 365 * 86_400
# The column by which each table's rows belong to a plan.
OWNERS = {
    Plan: "id",
    Approval: "plan_id",
    Permit: "plan_id",
    Reservation: "plan_id",
    Operation: "id",
    Attempt: "operation_id",
    Event: "stream",
}
# Of every 20 plans, policy allows 17, a person approves 2 and declines 1.
MIX = ["allowed"] * 17 + ["approved"] * 2 + ["declined"]

# The plans of 10,000 operations.
USUAL_SHORT_HISTORY = 10_527


def use_segments_of(size):
    """Let a small history have many segments of the search index."""
    bitmaps.SEGMENT_SIZE = size or bitmaps.SEGMENT_SIZE


def original_operations():
    return len(MIX) - MIX.count("declined")


def load(operations, seconds=YEAR_SECONDS, *, searchable=True):
    """Returns how many operations the ledger then has."""
    originals = [_original(kind) for kind in MIX]
    stage.drain()
    plans = -(-operations * len(MIX) // original_operations())
    if plans > bitmaps.SEGMENT_SIZE:  # So that every history has as many plans still to index.
        plans += (USUAL_SHORT_HISTORY - plans) % bitmaps.SEGMENT_SIZE
    if connection.vendor == "sqlite":
        _leave_wal()
    with connection.cursor() as cursor, _unguarded(cursor):
        for model, owner in OWNERS.items():
            with _without_indexes(cursor, model._meta.db_table):
                _copy(cursor, model, owner, originals, plans, seconds)
        while searchable and (step := indexing.next_step(seam.now())):  # As a worker would have.
            step()
    if connection.vendor == "postgresql":  # As autovacuum would have. Nothing does on SQLite.
        with connection.cursor() as cursor:
            cursor.execute("VACUUM (ANALYZE)")
    return Operation.objects.count()


def _original(kind):
    plan = stage.propose(large=kind != "allowed")
    if kind == "approved":
        stage.approve(plan.id)
    elif kind == "declined":
        decide.decline(plan.id, stage.approver(), plan.digest, reason="It was paid by hand.")
    return plan.id


def _copy(cursor, model, owner, originals, plans, seconds):
    """Copy number `n` is of the original in place `n` modulo 20, and the oldest comes first."""
    table, prefix = model._meta.db_table, "operation:" if model is Event else ""
    places = " ".join(f"WHEN '{prefix}{key}' THEN {place}" for place, key in enumerate(originals))
    cursor.execute(
        f"CREATE TEMPORARY TABLE original AS SELECT CASE {owner} {places} END AS place, * "
        f"FROM {table}"
    )
    cursor.execute("CREATE INDEX original_place ON original (place)")
    agent = f"'agent-' || substr(CAST(100 + n % {len(terms.AGENTS)} AS text), 2)"
    ago = f"({plans} - n) * {seconds / plans}"
    if connection.vendor == "sqlite":
        numbers = f"(WITH RECURSIVE c(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM c LIMIT {plans})"
        source = f"{numbers} SELECT n FROM c) CROSS JOIN original WHERE place = n % {len(MIX)}"
        random = "lower(hex(randomblob(32)))"
        digest = "sha256({})"  # Django gives SQLite this function.
        earlier = f"datetime({{}}, (-{ago}) || ' seconds') || '.123456'"
    else:
        source = f"generate_series(0, {plans - 1}) n JOIN original ON place = n % {len(MIX)}"
        random = "encode(sha256(int4send(n)), 'hex')"
        digest = "encode(sha256(convert_to({}, 'UTF8')), 'hex')"
        earlier = f"{{}} - {ago} * interval '1 second'"
    supplier = f"'SUP-' || ((n / {len(MIX)} + n) % {terms.SUPPLIERS})"
    amount = "amount_minor / 1000000 * 1000000 + 1000 + CAST(n AS bigint) * 7919 % 400000"
    changed = {
        owner: f"'{prefix}' || {agent} || '/OLD-' || (10000000 + n)",
        **dict.fromkeys(["agent_id", "agent_name"], agent),
        **dict.fromkeys(["business_key", "likeness"], random),
        "payee": supplier,
        "amount_minor": amount,
        "provider_key": f"'cf-' || substr({random}, 1, 40)",
        "provider_operation_id": "'REF-' || (70000000 + n)",
    }
    if model is Plan:
        changed["canonical"] = (
            f"""'{{"action":"pay","arguments":{{"amount_minor":' || ({amount}) || """
            f"""',"currency":"EUR","invoice":"INV-' || (30000000 + n) || '","supplier":"' || """
            f"""{supplier} || '"}},"expected":{{}},"facts":{{}},"schema":1,"version":"1"}}'"""
        )
        changed["digest"] = digest.format(changed["canonical"])
    values = {}
    for field in model._meta.concrete_fields:
        name = f'"{field.column}"'
        if isinstance(field, models.DateTimeField):
            values[name] = earlier.format(name)
        elif not isinstance(field, models.AutoField):
            values[name] = changed.get(field.column, name)
    cursor.execute(
        f"INSERT INTO {table} ({', '.join(values)}) "
        f"SELECT {', '.join(values.values())} FROM {source}"
    )
    cursor.execute("DROP TABLE original")


def _leave_wal():
    """For this process only. The backend keeps the log of a connection that is open."""
    connection.close()
    connection.settings_dict["KEEP_JOURNAL_MODE"] = True
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
        database.execute("PRAGMA journal_mode=DELETE")


@contextmanager
def _unguarded(cursor):
    """Without triggers, foreign keys or a journal, for as long as this connection lasts."""
    if connection.vendor == "sqlite":
        settings = ["journal_mode=OFF", "synchronous=OFF", "foreign_keys=OFF", "cache_size=-500000"]
        statements = [f"PRAGMA {each}" for each in settings]
    else:
        settings = ["session_replication_role=replica", "maintenance_work_mem='500MB'"]
        statements = [f"SET {each}" for each in settings]
    with triggers.lifted():
        for statement in statements:
            cursor.execute(statement)
        yield


@contextmanager
def _without_indexes(cursor, table):
    """Building an index afterwards is much quicker than keeping it up."""
    if connection.vendor == "sqlite":
        found = sql.query(
            "SELECT 'DROP INDEX ' || name, sql FROM sqlite_master "
            "WHERE type = 'index' AND tbl_name = %s AND sql IS NOT NULL",
            [table],
        )
    else:
        found = sql.query(
            "SELECT COALESCE('ALTER TABLE ' || tablename || ' DROP CONSTRAINT ' || conname, "
            "'DROP INDEX ' || indexname), COALESCE('ALTER TABLE ' || tablename || "
            "' ADD CONSTRAINT ' || conname || ' ' || pg_get_constraintdef(c.oid), indexdef) "
            "FROM pg_indexes LEFT JOIN pg_constraint c ON conname = indexname "
            "WHERE tablename = %s AND contype IS DISTINCT FROM 'p'",
            [table],
        )
    with transaction.atomic():
        for drop, _ in found:
            cursor.execute(drop)
        yield
        for _, create in found:
            cursor.execute(create)
