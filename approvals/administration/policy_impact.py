"""Finding the open and recent plans that a new policy would decide differently. Read-only."""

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

# Only the newest plans are examined, so that a long queue does not make the editor slow.
MAX_OPEN = 2_000
MAX_RECENT = 500
MAX_CAP_TOTALS = 200  # Each is a query.
RECENT_DAYS = 30
EXAMPLES = 3


@dataclass(frozen=True, order=True)
class Outcome:
    then: Then
    text: str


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
        """Count the plans that would no longer need an approval."""
        return sum(shift.count for shift in self.shifts if shift.after.then is Then.ALLOW)


def on_open_plans(old: Policy, new: Policy, now: datetime) -> Impact:
    plans = Plan.objects.filter(status__in=OPEN, expires_at__gt=now)
    return _compare(plans, MAX_OPEN, old, new, _CapUsage(now))


def on_recent_plans(old: Policy, new: Policy, now: datetime) -> Impact:
    """Compare by the rules alone, because the caps' past totals are not stored."""
    plans = Plan.objects.filter(created_at__gt=now - timedelta(days=RECENT_DAYS))
    return _compare(plans.exclude(status__in=OPEN), MAX_RECENT, old, new, None)


@dataclass
class _CapUsage:
    """How much of each cap is used at `now`. Each total is queried once."""

    now: datetime
    used: dict[tuple[object, ...], int] = field(default_factory=dict)

    def exceeded(self, policy: Policy, plan: Plan) -> Iterator[Cap]:
        for cap in policy.caps:
            only_cap = Policy(caps=(cap,))
            for scope in caps.lock_names(only_cap, plan):
                # An approved plan counts only earlier reservations. Waiting plans share one total.
                key = (cap, scope, plan.id if plan.status == Status.APPROVED else None)
                if key not in self.used:
                    self.used[key] = caps.uses(only_cap, plan, self.now)[0].used_minor
                if caps.Use(cap, self.used[key], plan.amount_minor or 0).exceeded:
                    yield cap


def _compare(
    plans: QuerySet[Plan], limit: int, old: Policy, new: Policy, usage: _CapUsage | None
) -> Impact:
    shifts: dict[tuple[Outcome, Outcome], Shift] = {}
    examined = 0
    for plan in _newest(plans, limit):
        if usage and len(usage.used) >= MAX_CAP_TOTALS:
            break
        examined += 1
        before, after = _outcome(old, plan, usage), _outcome(new, plan, usage)
        if before != after:
            shift = shifts.setdefault((before, after), Shift(before, after))
            shift.count += 1
            if len(shift.examples) < EXAMPLES:
                shift.examples.append(plan)
    return Impact(plans.count(), examined, sorted(shifts.values(), key=lambda s: s.after))


def _newest(plans: QuerySet[Plan], limit: int) -> Iterator[Plan]:
    """Yield plans in batches: one can be large, and an open cursor may block SQLite's writers."""
    ids, step = list(plans.order_by("-created_at").values_list("id", flat=True)[:limit]), 250
    for start in range(0, len(ids), step):
        yield from Plan.objects.filter(id__in=ids[start : start + step]).order_by("-created_at")


def _outcome(policy: Policy, plan: Plan, usage: _CapUsage | None) -> Outcome:
    denied = Outcome(Then.DENY, "Denied")
    try:
        arguments = plan.arguments_with_defaults
    except PlanAltered:
        return denied
    proposal = PolicyInput(plan.action, plan.agent_id, arguments, plan.amount_minor, plan.currency)
    rule = policy.rule_for(proposal)
    if rule is None or rule.then is Then.DENY:
        return denied
    exceeded = list(usage.exceeded(policy, plan)) if usage else []
    if any(cap.then is Then.DENY for cap in exceeded):
        return Outcome(Then.DENY, "Denied by a cap")
    rule = policy.route_for(proposal, rule, escalated=bool(exceeded or plan.escalation)).rule
    if usage and usage.now >= plan.created_at + timedelta(seconds=rule.expires_seconds):
        return Outcome(Then.DENY, "Expired")
    if rule.then is Then.ALLOW:
        return Outcome(Then.ALLOW, "Sent without approval")
    hold = f", then a hold of {wording.period(rule.hold_seconds)}" if rule.hold_seconds else ""
    return Outcome(Then.ASK, f"Needs {wording.approvers(rule)}{hold}")
