"""The only writer of a plan's state. Callers hold the lock of the plan's stream."""

from datetime import datetime

from django.db.models import QuerySet

from approvals.authority import caps
from approvals.models import Plan
from approvals.notifications import notices
from approvals.statuses import FINAL, MOVES, OPEN, SPENDING, Status
from effects import sql
from effects.host import wakeups

_STATE = tuple(field.attname for field in Plan._meta.concrete_fields if field.name in Plan.STATE)


def move(
    plan: Plan, status: Status, now: datetime, *, reason: str | None = None, detail: str = ""
) -> None:
    """Write the plan's state. A plan that has no status yet is inserted."""
    before = plan.status
    if before and status not in MOVES[before]:
        raise RuntimeError(f"Plan {plan.id} cannot go from {before} to {status}.")
    plan.status, plan.reason, plan.detail = status.value, reason, detail
    if status not in OPEN:
        plan.due_at = None
    if status in FINAL:
        plan.ended_at = now
    is_news = status != before or notices.changes_hands(plan)
    if not before:
        plan.save(force_insert=True)
    else:
        sql.update(Plan, _STATE, ("id", "status"), [(plan, (plan.id, before))])
    if is_news:
        notices.moved(plan, before, now)
    if status == before:
        return

    if status in SPENDING and before not in SPENDING:
        caps.reserve(plan, now)
    elif before in SPENDING and status not in SPENDING:
        caps.release(plan)
    if status is Status.APPROVED:
        wakeups.notify(wakeups.WORK)
    elif before and (status in FINAL or status is Status.QUARANTINED):
        wakeups.notify(plan.stream)  # For an agent that waits.


def review_soon(plans: QuerySet[Plan], now: datetime) -> None:
    """Have a worker judge the open ones again, because their authority has changed."""
    plans.filter(status__in=OPEN).update(due_at=now)
    wakeups.notify(wakeups.WORK)
