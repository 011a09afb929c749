"""Which open and recent plans another policy would decide differently. It only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import QuerySet

from approvals.authority import caps
from approvals.errors import PlanAltered
from approvals.models import Plan
from approvals.policy import wording
from approvals.policy.rules import Cap, Policy, PolicyInput, Then
from approvals.statuses import OPEN, Status

# The newest plans stand for the rest, so that a long queue does not make the editor slow.
MAX_OPEN = 2_000
MAX_RECENT = 500
MAX_CAP_TOTALS = 200  # Each is a query.
RECENT_DAYS = 30
EXAMPLES = 3


@dataclass(frozen=True, order=True)
class Outcome:
    then: Then
    words: str


@dataclass
class Shift:
    """Plans that would all change in the same way."""

    before: Outcome
    after: Outcome
    count: int = 0
    examples: list[Plan] = field(default_factory=list)


@dataclass(frozen=True)
class Impact:
    total: int
    examined: int
    shifts: list[Shift]

    @property
    def changed(self) -> int:
        return sum(shift.count for shift in self.shifts)

    @property
    def released(self) -> int:
        """How many would need no approval any more."""
        return sum(shift.count for shift in self.shifts if shift.after.then is Then.ALLOW)


def on_open_plans(old: Policy, new: Policy, now: datetime) -> Impact:
    plans = Plan.objects.filter(status__in=OPEN, expires_at__gt=now)
    return _compare(plans, MAX_OPEN, old, new, _Present(now))


def on_recent_plans(old: Policy, new: Policy, now: datetime) -> Impact:
    """By the rules alone: what the caps stood at when each was proposed is not kept."""
    plans = Plan.objects.filter(created_at__gt=now - timedelta(days=RECENT_DAYS))
    return _compare(plans.exclude(status__in=OPEN), MAX_RECENT, old, new, None)


@dataclass
class _Present:
    """The time, and what has been used of the caps by then."""

    now: datetime
    used: dict[tuple[object, ...], int] = field(default_factory=dict)

    def exceeded(self, policy: Policy, plan: Plan) -> Iterator[Cap]:
        for cap in policy.caps:
            alone = Policy(caps=(cap,))
            for scope in caps.lock_names(alone, plan):
                # An approved plan has its own place in the queue. The waiting ones share the last.
                key = (cap, scope, plan.id if plan.status == Status.APPROVED else None)
                if key not in self.used:
                    self.used[key] = caps.uses(alone, plan, self.now)[0].used_minor
                if caps.Use(cap, self.used[key], plan.amount_minor or 0).exceeded:
                    yield cap


def _compare(
    plans: QuerySet[Plan], most: int, old: Policy, new: Policy, present: _Present | None
) -> Impact:
    shifts: dict[tuple[Outcome, Outcome], Shift] = {}
    examined = 0
    for plan in _newest(plans, most):
        if present and len(present.used) >= MAX_CAP_TOTALS:
            break
        examined += 1
        before, after = _outcome(old, plan, present), _outcome(new, plan, present)
        if before != after:
            shift = shifts.setdefault((before, after), Shift(before, after))
            shift.count += 1
            if len(shift.examples) < EXAMPLES:
                shift.examples.append(plan)
    return Impact(plans.count(), examined, sorted(shifts.values(), key=lambda s: s.after))


def _newest(plans: QuerySet[Plan], most: int) -> Iterator[Plan]:
    """In short reads: a plan can be large, and on SQLite an open cursor may hold up writers."""
    ids, step = list(plans.order_by("-created_at").values_list("id", flat=True)[:most]), 250
    for start in range(0, len(ids), step):
        yield from Plan.objects.filter(id__in=ids[start : start + step]).order_by("-created_at")


def _outcome(policy: Policy, plan: Plan, present: _Present | None) -> Outcome:
    denied = Outcome(Then.DENY, "Denied")
    try:
        arguments = plan.document.arguments
    except PlanAltered:
        return denied
    proposal = PolicyInput(plan.action, plan.agent_id, arguments, plan.amount_minor, plan.currency)
    rule = policy.rule_for(proposal)
    if rule is None or rule.then is Then.DENY:
        return denied
    exceeded = list(present.exceeded(policy, plan)) if present else []
    if any(cap.then is Then.DENY for cap in exceeded):
        return Outcome(Then.DENY, "Denied by a cap")
    if rule.then is Then.ALLOW and (exceeded or plan.escalation):
        rule = policy.asking_rule_for(proposal, rule)
    if present and present.now >= plan.created_at + timedelta(seconds=rule.expires_seconds):
        return Outcome(Then.DENY, "Expired")
    if rule.then is Then.ALLOW:
        return Outcome(Then.ALLOW, "Sent without approval")
    hold = f", then a hold of {wording.period(rule.hold_seconds)}" if rule.hold_seconds else ""
    return Outcome(Then.ASK, f"Needs {wording.approvers(rule)}{hold}")
