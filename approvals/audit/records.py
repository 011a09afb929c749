"""Reading the database as the records of a bundle. docs/audit.md describes them.

An export writes these records, and a live verification checks the same ones. They are read in many
short snapshots, never one long one, which on SQLite could hold up every writer. Checkpoints come
first, so each covers only events that are read after it. Each later snapshot begins with what is
new in the shared streams, so an operation never precedes the policy or delegation that it needs.
"""

import base64
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby

from django.db import connection
from django.db.models import Max

from approvals import plans
from approvals.audit import checkpoints, scopes
from approvals.audit.scopes import KEYS_PER_QUERY, SHARED, Scope, distinct
from approvals.audit.tables import (
    CHECKPOINTS,
    EVENTS,
    OWNED_TABLES,
    SHARED_TABLES,
    Record,
    Unreadable,
    json_rows,
)
from approvals.batches import batched
from approvals.errors import PlanAltered
from approvals.files import attachments
from approvals.models import (
    Checkpoint,
    Head,
    Run,
)
from approvals.reconciliation import storing


def read(scope: Scope, *, every_checkpoint: bool = False) -> Iterator[Record]:
    """With `every_checkpoint`, a part of the history can be checked against any that was kept."""
    streams: Iterable[str]
    if scope == Scope():
        yield from _checkpoints(distinct(Checkpoint, "number"))
        streams = scopes.every_stream()
    else:
        streams = scopes.streams_of(scope)
        yield from _checkpoints_of_part(streams, every_checkpoint)
    reached: dict[str, int] = {}
    with _snapshot():
        found = _shared_records(reached)
    yield from found
    written: set[tuple[str, str]] = set()
    for batch in scopes.in_batches(streams):
        with _snapshot():
            found = [*_shared_records(reached), *_stream_records(batch)]
        for record in found:
            yield record
            yield from _file_records(record, written)
            yield from _signed_off_records(record)


def attachments_in(stream: Record) -> Iterator[tuple[str, Mapping[str, str]]]:
    """Yield each attachment of a stream's plan, with its agent. An altered plan has none."""
    for row in stream.get("plans", ()):
        if '"attachments"' in (text := str(row["canonical"])):  # Spares most plans the parsing.
            with suppress(PlanAltered):
                listed = plans.thaw(text, row["digest"]).attachments
                yield from ((row["agent"], each) for each in listed)


def _file_records(stream: Record, written: set[tuple[str, str]]) -> Iterator[Record]:
    """Read files one at a time, to bound memory. They never change, so they need no snapshot."""
    for agent, each in attachments_in(stream):
        if (agent, sha256 := each["sha256"]) not in written:
            written.add((agent, sha256))
            if stored := attachments.load(agent, [sha256]).get(sha256):
                content = base64.b64encode(stored.content).decode()
                yield {"record": "file", "agent": agent, "sha256": sha256, "content": content}


def _signed_off_records(stream: Record) -> Iterator[Record]:
    """Read what each sign-off rests on. Those records never change, so they need no snapshot."""
    if not (runs := [row["run"] for row in stream.get("sign_offs", ())]):
        return
    for run in Run.objects.filter(id__in=runs):
        for rows in storing.batches(run):
            try:
                lines = "".join(map(storing.line_of, rows))
            except ValueError as error:
                raise Unreadable(f"A record of run {run.pk} cannot be read: {error}") from error
            yield {"record": "records", "run": run.pk, "lines": lines}


def _checkpoints_of_part(streams: list[str], every: bool) -> Iterator[Record]:
    """Yield those that cover the streams. With `every`, the rest come too, without their heads."""
    signed = list(distinct(Checkpoint, "number")) if every else []
    numbers: set[int] = set()
    for names in batched(streams, KEYS_PER_QUERY):
        numbers.update(Head.objects.filter(stream__in=names).values_list("checkpoint", flat=True))
    shared = Head.objects.filter(stream__in=SHARED).values("stream")
    numbers.update(shared.annotate(last=Max("checkpoint")).values_list("last", flat=True))
    disclosed = {*SHARED, *streams}
    for covering, run in groupby(sorted(numbers.union(signed)), numbers.__contains__):
        if covering:
            yield from _checkpoints(run, disclosed)
            continue
        for some in batched(run, KEYS_PER_QUERY):
            for row in CHECKPOINTS.rows(number__in=some):
                yield {"record": "checkpoint", **row, "heads": [], "withheld": None}


def _checkpoints(
    numbers: Iterable[int], disclosed: Collection[str] | None = None
) -> Iterator[Record]:
    for number in numbers:
        stored = Head.objects.filter(checkpoint=number).order_by("id")
        heads, withheld = [], []
        for head in json_rows(stored.values("stream", "sequence", "digest")):
            if disclosed is None or head["stream"] in disclosed:
                heads.append(head)
            else:
                withheld.append(checkpoints.leaf(**head))
        for row in CHECKPOINTS.rows(number=number):
            yield {"record": "checkpoint", **row, "heads": heads, "withheld": sorted(withheld)}


def _shared_records(reached: dict[str, int]) -> list[Record]:
    """Read the shared streams beyond the sequence numbers in `reached`, and advance those."""
    found = []
    for name, (key, table) in SHARED_TABLES.items():
        later = {"sequence__gt": reached[name]} if name in reached else {}
        new = _events(stream=name, **later)[name]
        if not new and later:
            continue
        reached[name] = new[-1]["sequence"] if new else 0
        found.append({"record": "stream", "name": name, "events": new, key: table.rows()})
    return found


def _stream_records(names: list[str]) -> list[Record]:
    grouped = _events(stream__in=names)
    found: dict[str, Record] = {
        name: {"record": "stream", "name": name, "events": grouped[name]} for name in names
    }
    for prefix, tables in OWNED_TABLES.items():
        owners = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        for key, table in tables.items():
            for owner in owners:
                found[prefix + owner][key] = []
            for row in table.rows(**{f"{table.owner}__in": owners}):
                found[f"{prefix}{row.pop(table.owner)}"][key].append(row)
    return list(found.values())


def _events(**conditions: object) -> Mapping[str, list[Record]]:
    by_stream = defaultdict(list)
    for row in sorted(EVENTS.rows(**conditions), key=lambda row: _sort_key(row["sequence"])):
        by_stream[row.pop("stream")].append(row)
    return by_stream


def _sort_key(sequence: object) -> int:
    return sequence if isinstance(sequence, int) else 0


@contextmanager
def _snapshot() -> Iterator[None]:
    """Read from one snapshot. `atomic` would give none on PostgreSQL, and would lock SQLite."""
    if connection.in_atomic_block:
        yield
        return
    isolation = " ISOLATION LEVEL REPEATABLE READ" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        cursor.execute(f"BEGIN{isolation}")
        try:
            if connection.vendor == "postgresql":  # It blocks no commit, so a slow read is fine.
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield
        finally:
            cursor.execute("ROLLBACK")
