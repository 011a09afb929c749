"""Keep a run's records in the database, so that a run needs no more memory for more of them."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from approvals.models import Run, RunRecord
from approvals.models.reconciliation import Source
from approvals.reconciliation.tables import ROWS_PER_COMMIT
from approvals.records import Record
from effects import canonical, events, seam, sql
from effects.contracts import MAX_NAME_CHARACTERS
from effects.errors import InvalidInput


def rows_for(run: Run, records: Sequence[Record]) -> list[RunRecord]:
    """Build the next rows of a run.

    A listing that shifts between two pages gives a record twice, and it is kept once. If the two
    differ, that raises `InvalidInput`. Two rows of a statement are two records, even with one ID.
    """
    names = [name_of(record.id) for record in records]
    stored = sql.query_in(
        "SELECT name, run_id, COUNT(*) FROM approvals_runrecord WHERE name IN ({keys}) "
        "GROUP BY name, run_id",
        names,
    )
    seen = Counter({name: count for name, run_id, count in stored if run_id == run.pk})
    rows: list[RunRecord] = []
    repeated: list[RunRecord] = []
    for record, name in zip(records, names, strict=True):
        row = row_of(record, run, run.record_count + len(rows), seen[name])
        (repeated if seen[name] and run.source == Source.LISTING else rows).append(row)
        seen[name] += 1
    _require_the_same(repeated, [*rows, *having("name", {row.name for row in repeated}, [run.pk])])
    return rows


def _require_the_same(repeated: Iterable[RunRecord], kept: Iterable[RunRecord]) -> None:
    first = {row.name: row for row in kept}
    for row in repeated:
        if line_of(row) != line_of(first[row.name]):
            raise InvalidInput(
                f"{row.record_id} is listed twice, with different values. Either it changed "
                "meanwhile, or two records have that ID."
            )


def having(field: str, values: Iterable[str], run_ids: Collection[int]) -> list[RunRecord]:
    """Load the records of these runs that have one of the values.

    The runs are left out of the query. PostgreSQL takes a run that it has not yet analysed to be
    tiny, and would read all its records for each batch.
    """
    return [row for row in sql.load(RunRecord, field, list(values)) if row.run_id in run_ids]


def batches(run: Run) -> Iterator[list[RunRecord]]:
    for start in range(0, run.record_count, ROWS_PER_COMMIT):
        some = run.records.filter(position__range=(start, start + ROWS_PER_COMMIT - 1))
        yield list(some.order_by("position"))


def line_of(row: RunRecord) -> str:
    """Write a record as the line of canonical JSON that goes into its run's digest."""
    value = {
        "id": row.record_id,
        "at": row.at and events.timestamp(row.at),
        "key": row.key,
        "amount_minor": row.amount_minor,
        "currency": row.currency,
        "arguments": json.loads(row.arguments),
        "applied": row.applied,
    }
    return canonical.encode_trusted(value) + "\n"


def digest_of(run: Run) -> str:
    """Hash the lines of the run's records, in the order in which they were read."""
    digest = hashlib.sha256()
    for rows in batches(run):
        digest.update("".join(map(line_of, rows)).encode())
    return digest.hexdigest()


def discard(run: Run) -> None:
    for start in reversed(range(0, run.record_count, ROWS_PER_COMMIT)):
        with seam.commit("discard_records"):
            run.records.filter(position__gte=start).delete()


def name_of(record_id: str) -> str:
    return canonical.digest(canonical.storable(record_id))


def row_of(record: Record, run: Run, position: int = 0, repeat: int = 0) -> RunRecord:
    return RunRecord(
        run_id=run.pk,
        position=position,
        record_id=canonical.storable(record.id),
        name=name_of(record.id),
        repeat=repeat,
        at=record.at,
        key=canonical.storable(record.key)[:MAX_NAME_CHARACTERS] if record.key else None,
        amount_minor=record.amount_minor,
        currency=canonical.storable(record.currency).upper() if record.currency else None,
        arguments=canonical.encode(dict(record.arguments), "arguments"),
        applied=record.applied,
    )
