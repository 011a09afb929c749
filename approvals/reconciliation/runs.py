"""Asking for a run: for a worker to carry out, or here and now."""

import pickle
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime

from approvals import actions
from approvals.batches import batched
from approvals.event_types import GatewayEvent
from approvals.models import Period, Run
from approvals.models.reconciliation import Source
from approvals.reconciliation import leases, listing, steps, tables
from approvals.records import Record
from effects import canonical, events, seam
from effects.errors import InvalidInput
from effects.host import wakeups

MAX_DAYS = 366
YEARS = range(2000, 3000)
WAIT_SECONDS = 0.5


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
    with _loaded(action_name, first_day, last_day, actor, statement) as run:
        with leases.commit(run, "queue_run"):
            run.status, run.holder = Run.Status.QUEUED, None
            wakeups.notify(wakeups.WORK)
        return run


def run_now(
    action_name: str,
    first_day: date,
    last_day: date,
    *,
    actor: str | None,
    statement: Statement | None = None,
    on_progress: steps.OnProgress = lambda run: None,
) -> Run:
    """Carry out a run in this process, once no other run of the action is under way."""
    with _loaded(action_name, first_day, last_day, actor, statement) as run:
        while True:
            for each in leases.abandoned(seam.now()):
                leases.end_if_abandoned(each)
            if leases.claim(run):
                break
            leases.save(run)
            on_progress(run)
            time.sleep(WAIT_SECONDS)
    steps.carry_out(run, on_progress)
    return run


@contextmanager
def _loaded(
    action_name: str,
    first_day: date,
    last_day: date,
    actor: str | None,
    statement: Statement | None,
) -> Iterator[Run]:
    """Record a run that this process holds, with its statement's records."""
    _check(action_name, first_day, last_day, statement)
    with _read_to_the_end(statement.records if statement else ()) as batches:
        with tables.commit("request_run", action_name) as now:
            period, _ = Period.objects.get_or_create(
                action=action_name, first_day=first_day, last_day=last_day
            )
            run = _create(period, actor, statement, now)
        with steps.ending_on_error(run):
            for records in batches:
                steps.store(run, records)
            yield run


def _check(action_name: str, first_day: date, last_day: date, statement: Statement | None) -> None:
    action = actions.named(action_name)
    if action.read_only:
        raise InvalidInput(f"{action_name} writes nothing, so there is nothing to reconcile.")
    if not (statement or listing.can_list(action)):
        raise InvalidInput(
            f"{action_name} cannot list its destination's records. Give a statement, or add "
            "`records` to the action."
        )
    if last_day < first_day:
        raise InvalidInput("The period's last day is before its first.")
    if (last_day - first_day).days >= MAX_DAYS:
        raise InvalidInput(f"A period has at most {MAX_DAYS} days.")
    if first_day.year not in YEARS or last_day.year not in YEARS:
        raise InvalidInput(f"A period must be in the years {YEARS[0]} to {YEARS[-1]}.")


def _create(period: Period, actor: str | None, statement: Statement | None, now: datetime) -> Run:
    run = period.runs.create(
        source=Source.STATEMENT if statement else Source.LISTING,
        statement_name=canonical.storable(statement.name) if statement else "",
        actor=actor,
        created_at=now,
        status=Run.Status.LOADING,
        holder=seam.world.process(),
        lease_until=now + leases.LEASE,
    )
    events.append(
        period.stream,
        GatewayEvent.RUN_REQUESTED,
        now,
        actor=actor,
        run=run.pk,
        action=period.action,
        first_day=period.first_day.isoformat(),
        last_day=period.last_day.isoformat(),
        source=run.source,
        statement=run.statement_name,
    )
    return run


@contextmanager
def _read_to_the_end(records: Iterable[Record]) -> Iterator[Iterator[list[Record]]]:
    """Set the records aside in a temporary file, so that a bad last row stores no first one."""
    with tempfile.TemporaryFile() as file:
        count = 0
        for batch in batched(records, tables.ROWS_PER_COMMIT):
            pickle.dump(batch, file)
            count += 1
        file.seek(0)
        yield (pickle.load(file) for _ in range(count))
