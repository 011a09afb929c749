"""A plan opened for one commit, with the policy and the time as they are under its locks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from approvals.authority import caps, delegations, locks, policies
from approvals.models import Delegation, Plan, PolicyRevision
from approvals.notifications import notices
from approvals.policy.parsing import PolicyError
from approvals.policy.rules import Policy
from approvals.statuses import FINAL, MOVES, OPEN, SPENDING, Status
from effects import canonical, events, seam, sql
from effects.errors import NotFound
from effects.host import wakeups


@dataclass
class Case:
    plan: Plan
    now: datetime
    delegation: Delegation
    revision: PolicyRevision | None
    policy: Policy
    policy_error: str | None = None

    def note(self, event_type: str, actor: str | None = None, /, **data: object) -> None:
        data = {key: value for key, value in data.items() if value is not None}
        events.append_all([events.Draft(self.plan.stream, event_type, self.now, actor, data)])

    def end(self, status: Status, actor: str, reason: str, detail: str, /, **data: object) -> None:
        """End an open plan on someone's word."""
        self.note(status.value, actor, reason=reason, detail=detail, **data)
        move(self.plan, status, self.now, reason=reason, detail=detail)


def find(plan_id: str) -> Plan:
    if plan := sql.find(Plan, "id", canonical.storable(plan_id)):
        return plan
    raise NotFound(f"There is no operation {plan_id.partition('/')[2] or plan_id}.")


@contextmanager
def opened(name: str, plan: Plan, successor: Plan | None = None) -> Iterator[Case]:
    """One commit over a plan, stored or about to be.

    The case holds the plan as it is stored now, or the very object given if there is none.
    """
    plans = [plan, successor] if successor else [plan]
    with seam.commit(name):
        locks.to_rely_on_authority(plan.agent_id)
        revision, policy, policy_error = _active_policy()
        # The columns that name these locks never change, so they could be read beforehand.
        keys = [f"business_key:{each.business_key}" for each in plans if each.business_key]
        seam.lock([*caps.lock_names(policy, plan), *keys], [each.stream for each in plans])
        now = seam.now()
        plan = sql.find(Plan, "id", plan.id) or plan
        yield Case(plan, now, delegations.get(plan.delegation_id), revision, policy, policy_error)


def unlocked(plan: Plan, now: datetime) -> Case:
    """A case to be judged for a page. Nothing may be written on the strength of it."""
    return Case(plan, now, plan.delegation, *_active_policy())


def _active_policy() -> tuple[PolicyRevision | None, Policy, str | None]:
    """A revision that cannot be read gives a policy that allows nothing, and the reason."""
    revision = policies.active()
    try:
        return revision, policies.policy_of(revision), None
    except PolicyError as error:
        return revision, Policy(), str(error)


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
