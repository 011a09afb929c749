"""Who is carrying out a run. An action has one running at a time, and a dead one is ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import Count, QuerySet

from approvals.event_types import GatewayEvent
from approvals.models import Run
from approvals.notifications import findings
from approvals.reconciliation import storing, tables
from effects import events, seam
from effects.errors import Refused

# Every commit of a run renews it. It must outlast the slowest page of a listing.
LEASE = timedelta(minutes=15)
HELD = (Run.Status.LOADING, Run.Status.RUNNING)


@contextmanager
def commit(run: Run, name: str) -> Iterator[datetime]:
    """Open a commit that only the run's holder may make, and that saves the run's state."""
    with tables.commit(name, run.period.action) as now:
        if not Run.objects.filter(id=run.pk, status__in=HELD).exists():
            raise Refused("abandoned", f"{run} was silent for too long, and has been ended.")
        yield now
        run.lease_until = now + LEASE if run.status in HELD else None
        run.save(update_fields=Run.STATE)


def save(run: Run) -> None:
    with commit(run, "note_progress"):
        pass


def claim(run: Run) -> bool:
    """Begin a run that waits, unless another of its action is running or someone else has it."""
    with tables.commit("claim_run", run.period.action) as now:
        runs = Run.objects.filter(period__action=run.period.action)
        if runs.filter(status=Run.Status.RUNNING).exists():
            return False
        claimed = runs.filter(id=run.pk, status=run.status).update(
            status=Run.Status.RUNNING,
            holder=seam.world.process(),
            lease_until=now + LEASE,
            started_at=now,
        )
    run.refresh_from_db()
    return bool(claimed)


def end(run: Run, problem: str = "") -> None:
    url = findings.link_to(run.period)
    with commit(run, "end_run") as now:
        _end(run, problem, url, now)
    _discard_records(run)


def abandoned(now: datetime) -> list[Run]:
    return _abandoned(Run.objects.all(), now)


def end_if_abandoned(run: Run) -> None:
    url = findings.link_to(run.period)
    with tables.commit("end_run", run.period.action) as now:
        if not _abandoned(Run.objects.filter(id=run.pk), now):
            return
        run.refresh_from_db()
        _end(run, "The process that was carrying it out stopped.", url, now)
        run.save(update_fields=Run.STATE)
    _discard_records(run)


def _abandoned(runs: QuerySet[Run], now: datetime) -> list[Run]:
    return [
        run
        for run in runs.filter(status__in=HELD)
        if (run.lease_until or now) <= now or seam.world.is_dead(run.holder or "")
    ]


def _end(run: Run, problem: str, url: str, now: datetime) -> None:
    run.status = Run.Status.INCOMPLETE if problem else Run.Status.COMPLETE
    run.problem, run.ended_at, run.lease_until = problem, now, None
    if problem:
        run.sums = []
    opened = dict(run.opened.values_list("kind").annotate(Count("id")).order_by("kind"))
    events.append(
        run.period.stream,
        GatewayEvent.RUN_ENDED,
        now,
        run=run.pk,
        status=run.status,
        problem=problem,
        records=run.record_count,
        digest=run.digest,
        matched=run.matched,
        unsettled=run.unsettled,
        totals=run.sums,
        new_findings=opened,
    )
    if opened:
        findings.queue(run, opened, url, now)


def _discard_records(run: Run) -> None:
    """Keep only those of a period's latest complete run from each source, and of signed runs."""
    ended = run.period.runs.filter(source=run.source).exclude(status__in=Run.UNFINISHED)
    latest = ended.filter(status=Run.Status.COMPLETE).order_by("id").last()
    for each in ended.filter(sign_offs=None, records__position=0):
        if each != latest:
            storing.discard(each)
