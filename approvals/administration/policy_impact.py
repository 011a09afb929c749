"""Finding the open and recent plans that a new policy would decide differently. Read-only."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import QuerySet

from approvals.authority import caps
from approvals.errors import PlanAltered
from approvals.lifecycle import policy_inputs, review
from approvals.lifecycle.transitions import PlanContext
from approvals.models import Approval, Plan
from approvals.plans import Role
from approvals.policy import wording
from approvals.policy.rules import Cap, Policy, Route, RuleFailed, Then
from approvals.policy.stages import Stage
from approvals.statuses import OPEN, Status

# Only the newest plans are examined, so that a long queue does not make the editor slow.
MAX_OPEN = 2_000
MAX_RECENT = 500
MAX_CAP_TOTALS = 200  # Each is a query.
MAX_RECOUNTS = 200  # Of the approvals that a plan has been given. Each is a few queries.
RECENT_DAYS = 30
EXAMPLES = 3
_WHEN_SENT: dict[str | None, str] = {
    Role.STEP: ", once the rest of its sequence is approved",
    Role.UNDO: ", if its sequence needs the undo",
}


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
        """Count the plans that would no longer wait for an approval."""
        freed = (shift for shift in self.shifts if shift.before.then is not Then.ALLOW)
        return sum(shift.count for shift in freed if shift.after.then is Then.ALLOW)

    @property
    def denied(self) -> int:
        ended = (shift for shift in self.shifts if shift.before.then is not Then.DENY)
        return sum(shift.count for shift in ended if shift.after.then is Then.DENY)


def on_open_plans(among: QuerySet[Plan], old: Policy, new: Policy, now: datetime) -> Impact:
    plans = among.filter(status__in=OPEN, expires_at__gt=now)
    given = Approval.objects.filter(plan__status__in=OPEN, revoked_at=None)
    present = _Present(now, set(given.values_list("plan_id", flat=True)))
    return _compare(plans, MAX_OPEN, old, new, present)


def on_recent_plans(among: QuerySet[Plan], old: Policy, new: Policy, now: datetime) -> Impact:
    """Compare by the rules alone, because the caps' past totals are not stored."""
    plans = among.filter(created_at__gt=now - timedelta(days=RECENT_DAYS))
    return _compare(plans.exclude(status__in=OPEN), MAX_RECENT, old, new, None)


@dataclass
class _Present:
    """What bears on open plans at `now`: the caps' totals, each queried once, and approvals."""

    now: datetime
    with_approvals: set[str]
    used: dict[tuple[object, ...], int] = field(default_factory=dict)
    recounts: int = 0

    @property
    def is_exhausted(self) -> bool:
        return len(self.used) >= MAX_CAP_TOTALS or self.recounts >= MAX_RECOUNTS

    def with_approvals_counted(self, outcome: Outcome, policy: Policy, plan: Plan) -> Outcome:
        if outcome.then is not Then.ASK:
            return outcome
        self.recounts += 1
        verdict = review.judge(PlanContext(plan, self.now, plan.delegation, None, policy, None))
        if verdict.status is Status.APPROVED:
            return Outcome(Then.ALLOW, f"Sent on the approvals already given. {outcome.text}")
        if verdict.chain and (void := len(verdict.chain.void)):
            lost = f"Loses {wording.count(void, 'approval')} already given"
            return Outcome(Then.ASK, f"{lost}. {outcome.text}")
        return outcome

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
    plans: QuerySet[Plan], limit: int, old: Policy, new: Policy, present: _Present | None
) -> Impact:
    shifts: dict[tuple[Outcome, Outcome], Shift] = {}
    examined = 0
    for plan in _newest(plans, limit):
        if present and present.is_exhausted:
            break
        examined += 1
        before, after = _outcome(old, plan, present), _outcome(new, plan, present)
        if before != after:
            if present and plan.id in present.with_approvals:
                before = present.with_approvals_counted(before, old, plan)
                after = present.with_approvals_counted(after, new, plan)
            shift = shifts.setdefault((before, after), Shift(before, after))
            shift.count += 1
            if len(shift.examples) < EXAMPLES:
                shift.examples.append(plan)
    return Impact(plans.count(), examined, sorted(shifts.values(), key=lambda s: s.after))


def _newest(plans: QuerySet[Plan], limit: int) -> Iterator[Plan]:
    """Yield plans in batches: one can be large, and an open cursor may block SQLite's writers."""
    ids, step = list(plans.order_by("-created_at").values_list("id", flat=True)[:limit]), 250
    for start in range(0, len(ids), step):
        batch = Plan.objects.filter(id__in=ids[start : start + step])
        yield from (
            batch.select_related("subject").prefetch_related("sequence").order_by("-created_at")
        )


def _outcome(policy: Policy, plan: Plan, present: _Present | None) -> Outcome:
    denied = Outcome(Then.DENY, "Denied")
    try:
        proposal = policy_inputs.of(plan)
        rule = policy.rule_for(proposal)
        if rule is None or rule.then is Then.DENY:
            return denied
        exceeded = list(present.exceeded(policy, plan)) if present else []
        if any(cap.then is Then.DENY for cap in exceeded):
            return Outcome(Then.DENY, "Denied by a cap")
        route = policy.route_for(proposal, rule, escalated=bool(exceeded or plan.escalation))
    except PlanAltered:
        return denied
    except RuleFailed as error:
        return Outcome(Then.DENY, f'Denied, because the rule "{error.rule.name}" cannot decide it')
    life = timedelta(seconds=route.rule.expires_seconds)
    if present and present.now >= review.start_of_life(plan) + life:
        return Outcome(Then.DENY, "Expired")
    private = ". Private" if route.rule.private or policy.is_private(proposal) else ""
    if not route.stages:
        when = _WHEN_SENT.get(plan.role, "")
        return Outcome(Then.ALLOW, f"Sent without approval{when}{private}")
    return Outcome(Then.ASK, f"Needs {_needs(route)}{private}")


def _needs(route: Route) -> str:
    """Word all that decides who may approve, because equal words count as no change."""
    rule = route.rule
    passkey = ", with a passkey" if rule.passkey else ""
    hold = f", then a hold of {wording.period(rule.hold_seconds)}" if rule.hold_seconds else ""
    return ", then ".join(map(_stage, route.stages)) + passkey + hold


def _stage(stage: Stage) -> str:
    notes = "; ".join(filter(None, [stage.name, wording.fallback(stage)]))
    return wording.needs(stage) + (f" ({notes})" if notes else "")
