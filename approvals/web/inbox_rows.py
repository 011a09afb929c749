"""The inbox's rows: one for a plan, or for a whole sequence. More rows take no more queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import QuerySet

from approvals.authority.sequences import Standing
from approvals.errors import PlanAltered
from approvals.models import Approval, Plan
from approvals.statuses import Status
from approvals.web.plan import sums, warnings
from approvals.web.plan.state import is_confirmation
from approvals.web.plan.warnings import PlanWarning
from effects import canonical

STEPS_NAMED = 3
_DECLINED = "You declined"


@dataclass(frozen=True)
class Row:
    plan: Plan  # For a sequence, the plan by which it is listed.
    status: str
    warnings: Sequence[PlanWarning]
    mine: bool  # Waiting for this person.
    decision: str  # What this person did with it, if anything.
    steps: Sequence[Plan] = ()  # If the row stands for a sequence.

    @property
    def id(self) -> str:
        return (self.steps and self.plan.sequence_id) or self.plan.id

    @property
    def key(self) -> str:
        """Name the row for HTML ids. It stays with the plan when the list changes."""
        return canonical.digest(f"{self.id}@" if self.steps else self.id)[:16]

    @property
    def title(self) -> str:
        if not self.steps:
            return self.plan.summary
        more = len(self.steps) - STEPS_NAMED
        named = [plan.summary for plan in self.steps[:STEPS_NAMED]]
        return " → ".join([*named, f"{more} more"] if more > 0 else named)

    @property
    def totals(self) -> list[tuple[str, int]]:
        return sums.by_currency(self.steps)

    @property
    def selectable(self) -> bool:
        return self.mine and not (self.warnings or self.plan.sequence_id)

    @property
    def altered(self) -> bool:
        return any(each.code == PlanAltered.code for each in self.warnings)


def of(
    listed: Sequence[Plan], person: User, mine: QuerySet[Plan], now: datetime, *, join: bool
) -> list[Row]:
    """Make the rows. With `join`, the listed plans of a sequence become one."""
    members = _members(listed)
    groups: dict[tuple[str | None, str], tuple[Plan, list[Plan]]] = {}
    for plan in listed:
        if join and plan.sequence_id:
            groups.setdefault((plan.sequence_id, ""), (plan, members[plan.sequence_id]))
        else:
            groups[None, plan.id] = (plan, [plan])
    plans = [plan for _, group in groups.values() for plan in group]
    for plan in plans:  # Only for this page. A worker records it.
        plan.status = Status.EXPIRED if plan.open and now >= plan.expires_at else plan.status
    undecided = [plan for plan in plans if plan.status == Status.AWAITING_APPROVAL]
    found = warnings.for_plans(undecided, person, now)
    my_ids = set(mine.filter(id__in=[plan.id for plan in plans]).values_list("id", flat=True))
    decisions = _decisions(plans, person)

    def row(plan: Plan, group: list[Plan], *, is_sequence: bool) -> Row:
        ids, standing = [each.id for each in group], Standing.of(group)
        warned = [each for key in ids for each in found.get(key, ())]
        decided = [decisions[key] for key in ids if key in decisions]
        return Row(
            plan,
            standing.status.value if is_sequence else plan.status,
            list({each.title: each for each in warned}.values()) if is_sequence else warned,
            not my_ids.isdisjoint(ids),
            _DECLINED if _DECLINED in decided else next(iter(decided), ""),
            [step.plan for step in standing.steps] if is_sequence else (),
        )

    return [row(*group, is_sequence=bool(key[0])) for key, group in groups.items()]


def _members(listed: Sequence[Plan]) -> dict[str | None, list[Plan]]:
    """Read the plans of these plans' sequences at once, and give each sequence its own."""
    members: dict[str | None, list[Plan]] = defaultdict(list)
    keys = {plan.sequence_id for plan in listed if plan.sequence_id}
    plans = Plan.objects.filter(sequence__in=keys).select_related("subject")
    for plan in plans.prefetch_related("sequence").order_by("role", "position"):
        assert plan.sequence
        members[plan.sequence_id].append(plan)
        plan.sequence.members = members[plan.sequence_id]
    for plan in listed:
        if plan.sequence_id:
            plan.sequence = members[plan.sequence_id][0].sequence
    return members


def _decisions(plans: Sequence[Plan], person: User) -> dict[str, str]:
    by_id = {plan.id: plan for plan in plans}
    approvals = Approval.objects.filter(plan__in=by_id, person=person).order_by("id")
    found = {each.plan_id: _decision(each, by_id[each.plan_id]) for each in approvals}
    amended = Plan.objects.filter(predecessor__in=by_id, amended_by=person)
    found |= dict.fromkeys(amended.values_list("predecessor_id", flat=True), "You amended")
    return found | {plan.id: _DECLINED for plan in plans if plan.declined_by_id == person.pk}


def _decision(approval: Approval, plan: Plan) -> str:
    confirmed = is_confirmation(approval, plan)
    noun = "confirmation" if confirmed else "approval"
    if approval.revoked_at:
        # A restore takes approvals back too, so this does not say who did it.
        return f"Your {noun} is void" if approval.why_void else f"Your {noun} was taken back"
    return "You confirmed" if confirmed else "You approved"
