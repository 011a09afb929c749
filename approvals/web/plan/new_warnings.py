"""Stop an approval if a warning has appeared that the approver's page did not show."""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.http import QueryDict

from approvals.authority import sequences
from approvals.models import Plan
from approvals.web.plan import destination_check, warnings
from approvals.web.plan.forms import suffix
from approvals.web.plan.state import PlanState, current_state
from approvals.web.plan.warnings import PlanWarning
from effects import canonical, seam
from effects.errors import Refused

# What `destination_check.check` found, by plan ID.
Checked = dict[str, PlanWarning | None]


def check_facts(plan: Plan, person: User) -> Checked | None:
    """Read the destination again, as the person clicks."""
    if not current_state(plan, person, seam.now()).may_approve:
        return None  # The decision itself is refused, and says why.
    return destination_check.check([plan], destination_check.LONG_WAIT_SECONDS)


def facts_key(stale: PlanWarning | None) -> str:
    """Identify in a form what a check of the facts found. A further change has another key."""
    if stale in (destination_check.SLOW, destination_check.FAILED):
        return "unchecked"
    return canonical.digest(f"{stale.title} {stale.detail}")[:16] if stale else ""


def refuse(plan: Plan, person: User, checked: Checked | None, posted: QueryDict) -> None:
    """Refuse if a warning has appeared since the page was opened, which may be hours ago.

    A destination that cannot be read is such a warning too: it stops one click, and not the next.
    """
    state = current_state(plan, person, seam.now())
    if checked and state.may_approve:
        refuse_any([state], checked, posted)


def refuse_any(states: Iterable[PlanState], checked: Checked, posted: QueryDict) -> None:
    titles = [title for state in states for title in _unseen(state, checked, posted)]
    if news := " ".join(titles):
        raise Refused("new_warning", f"New since you opened the page: {news} Read it, then decide.")


def _unseen(state: PlanState, checked: Checked, posted: QueryDict) -> list[str]:
    plan = state.plan
    shown = posted.get(f"warned{suffix(plan)}", "").split()
    unseen = [each for each in warnings.for_plan(state) if each.form_key not in shown]
    stale = checked.get(plan.id)
    if stale and facts_key(stale) != posted.get(f"facts_seen{suffix(plan)}"):
        unseen.insert(0, stale)
    where = f", in {sequences.named(plan)}" if plan.sequence_id else ""
    return [f"{each.title}{where}." for each in unseen]
