"""Asking for a run. A worker carries it out."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from approvals import actions
from approvals.event_types import GatewayEvent
from approvals.models import Period, Run, RunRecord
from approvals.models.reconciliation import Source
from approvals.reconciliation import storing, tables
from approvals.records import Record
from effects import canonical, events, sql
from effects.errors import InvalidInput
from effects.host import wakeups

MAX_DAYS = 366


@dataclass(frozen=True)
class Statement:
    name: str  # Of its file.
    records: Iterable[Record]


def start(
    action_name: str,
    first_day: date,
    last_day: date,
    *,
    actor: str | None,
    statement: Statement | None = None,
) -> Run:
    """Queue a run for a worker. If reading the statement raises, nothing is recorded."""
    actions.named(action_name)
    if not 0 <= (last_day - first_day).days < MAX_DAYS:
        raise InvalidInput(f"A period has from 1 to {MAX_DAYS} days.")
    with _read_to_the_end(statement.records if statement else ()) as batches:
        with tables.commit("request_run", action_name) as now:
            period, _ = Period.objects.get_or_create(
                action=action_name, first_day=first_day, last_day=last_day
            )
            run = period.runs.create(
                source=Source.STATEMENT if statement else Source.LISTING,
                statement_name=canonical.storable(statement.name) if statement else "",
                actor=actor,
                created_at=now,
                status=Run.Status.LOADING,
            )
            events.append(period.stream, GatewayEvent.RUN_REQUESTED, now, actor=actor, run=run.pk)
        for records in batches:
            rows = storing.rows_for(run, records)
            with tables.commit("store_records", action_name):
                sql.insert(RunRecord, rows)
            run.record_count += len(rows)
    with tables.commit("queue_run", action_name):
        run.status = Run.Status.QUEUED
        run.save(update_fields=Run.STATE)
        wakeups.notify(wakeups.WORK)
    return run


@contextmanager
def _read_to_the_end(records: Iterable[Record]) -> Iterator[Iterator[list[Record]]]:
    """Set the records aside in a temporary file, so that a bad last row stores no first one."""
    with tempfile.TemporaryFile() as file:
        count = 0
        for batch in tables.in_batches(records):
            pickle.dump(batch, file)
            count += 1
        file.seek(0)
        yield (pickle.load(file) for _ in range(count))
