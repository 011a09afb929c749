"""Each approval of a plan with its stage, role and groups, for the auditor's record and CSV."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from approvals.models import Approval, Plan
from approvals.policy.stages import Decider


@dataclass(frozen=True)
class Entry:
    approval: Approval
    plan: Plan

    @property
    def giver(self) -> str:
        person, seat = self.approval.person, self.approval.seat
        return person.get_username() + ("" if seat == person else f", for {seat.get_username()}")

    @property
    def standing(self) -> str:
        """The role and the groups that its seat had when it was given."""
        if (groups := self.approval.groups) is None:
            return "role and groups not recorded"
        # Verification checks that the role in the approval's event is this one.
        role = (
            Decider.SUBJECT if self.approval.seat_id == self.plan.subject_id else Decider.APPROVER
        )
        role = Decider.ADMIN if self.plan.is_administrative else role
        names = map(str, groups if isinstance(groups, list) else [groups])  # It may be damaged.
        return f"{role} in {', '.join(names) or 'no group'}"

    @property
    def fate(self) -> str:
        if self.approval.why_void is not None:
            return f"Void: {self.approval.why_void}"
        if self.approval.revoked_at:
            return "Taken back"
        return "Used for the permit" if self.approval.consumed_at else "Not used"

    def __str__(self) -> str:
        stage = f"{self.approval.stage}: " if self.approval.stage else ""
        return f"{stage}{self.giver} ({self.standing}). {self.fate}"


def of(plans: Collection[Plan]) -> Mapping[str, Sequence[Entry]]:
    """List the approvals by plan ID, in the order given."""
    by_id, found = {plan.id: plan for plan in plans}, defaultdict(list)
    for each in (
        Approval.objects.filter(plan__in=by_id).select_related("person", "seat").order_by("id")
    ):
        found[each.plan_id].append(Entry(each, by_id[each.plan_id]))
    return found
