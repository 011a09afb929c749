"""The worker's part: it carries out the runs that wait, and starts its own at an interval."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import partial

from approvals import actions, conf
from approvals.models import Run
from approvals.models.reconciliation import day_of
from approvals.reconciliation import leases, listing, runs, steps, tables
from effects.interface import Job, Search

LANE = "(reconciliation)"
# Each holds one of the worker's few database connections for as long as it compares.
RUNS_AT_ONCE = 2
_RUNNING = "reconciliation of "


def due(search: Search) -> Iterator[Job]:
    if Run.objects.filter(status__in=Run.UNFINISHED).exists():
        for run in leases.abandoned(search.now):
            yield Job(LANE, f"abandoned run {run.pk}", partial(leases.end_if_abandoned, run))
        room = RUNS_AT_ONCE - sum(key.startswith(_RUNNING) for key in search.skip)
        for run in _next_of_each_action()[: max(room, 0)]:
            yield Job(LANE, _RUNNING + run.period.action, partial(_carry_out, run))
    if conf.settings.RECONCILE_SECONDS:
        for name, action in actions.current().items():
            if not action.read_only and listing.can_list(action) and _is_due(name, search.now):
                yield Job(LANE, f"interval of {name}", partial(_start_if_due, name))


def _next_of_each_action() -> list[Run]:
    running = Run.objects.filter(status=Run.Status.RUNNING).values("period__action")
    queued = Run.objects.filter(status=Run.Status.QUEUED, period__action__in=actions.registered)
    first: dict[str, Run] = {}
    for run in queued.exclude(period__action__in=running).select_related("period").order_by("id"):
        first.setdefault(run.period.action, run)
    return list(first.values())


def _carry_out(run: Run) -> None:
    if leases.claim(run):
        steps.carry_out(run)


def _is_due(action_name: str, now: datetime) -> bool:
    """The interval is counted from the end of the last run, so slow runs never pile up."""
    _, (first_day, last_day) = _months(now)
    own = Run.objects.filter(
        period__action=action_name, period__first_day=first_day, period__last_day=last_day
    )
    if (last := own.filter(actor=None).order_by("id").last()) is None:
        return True
    interval = timedelta(seconds=conf.settings.RECONCILE_SECONDS)
    return last.ended_at is not None and last.ended_at + interval <= now


def _start_if_due(action_name: str) -> None:
    with tables.commit("start_runs", action_name) as now:
        if _is_due(action_name, now):  # Another worker may have come first.
            for first_day, last_day in _months(now):
                runs.start(action_name, first_day, last_day, actor=None)


def _months(now: datetime) -> list[tuple[date, date]]:
    """List the last month, in which a record may still be backdated, and this one."""
    day, this = timedelta(days=1), day_of(now).replace(day=1)
    following = (this + 31 * day).replace(day=1)
    return [((this - day).replace(day=1), this - day), (this, following - day)]
