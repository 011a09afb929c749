"""Approving several plans at once. Each is bound to the digest that was shown, and stands alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from approvals import actions, decisions, proposals
from approvals.models import Plan
from approvals.pages import exhibit, freshness, outlook, warnings
from approvals.pages.warnings import Concern
from approvals.passkeys import trust
from effects import seam
from effects.errors import CounterfoilError

if TYPE_CHECKING:
    from django.contrib.auth.models import User

# About as many as a person can read through on one confirmation.
MAX_PLANS = 50


@dataclass(frozen=True)
class Item:
    plan_id: str
    digest: str
    plan: Plan | None
    obstacle: str = ""  # Why it is left out. Untrusted text.
    concerns: Sequence[Concern] = ()
    needs_passkey: bool = False

    @property
    def fields(self) -> list[exhibit.Row]:
        if self.plan is None:
            return []
        document = self.plan.document
        action = actions.find(document.action, document.version)
        return [
            *exhibit.rows(document.arguments, action.money if action else None),
            *exhibit.rows(document.facts),
            *exhibit.rows(document.expected),
        ]


def preview(digests: Mapping[str, str], person: "User") -> list[Item]:
    """Which of these plans, given as digests by ID, could be approved together now."""
    plans = Plan.objects.select_related("subject").in_bulk(digests)
    items = [_examine(Item(key, digest, plans.get(key)), person) for key, digest in digests.items()]
    clear = [item.plan for item in items if item.plan and not item.obstacle]
    stale = freshness.check(clear, freshness.PATIENCE_SECONDS)
    return [
        _warned(item, [found]) if (found := stale.get(item.plan_id)) else item for item in items
    ]


def approve(
    digests: Mapping[str, str], person: "User", *, reason: str = "", assertion: str = ""
) -> list[Item]:
    """One result for each plan. An item with no obstacle has been approved."""
    proposals.check_text(reason, "reason")
    return [
        item if item.obstacle else _approve(item, person, reason, assertion)
        for item in preview(digests, person)
    ]


def totals(items: Sequence[Item]) -> list[tuple[str, int]]:
    """Minor units by currency. Amounts in different currencies are never added up."""
    sums: Counter[str] = Counter()
    for item in items:
        if item.plan and item.plan.currency and item.plan.amount_minor:
            sums[item.plan.currency] += item.plan.amount_minor
    return sorted(sums.items())


def _approve(item: Item, person: "User", reason: str, assertion: str) -> Item:
    # Once more, because the approvals before it in this batch may have used up a cap.
    item = _examine(replace(item, plan=Plan.objects.get(id=item.plan_id)), person)
    if item.obstacle:
        return item
    try:
        decisions.approve(item.plan_id, person, item.digest, reason=reason, assertion=assertion)
    except CounterfoilError as error:
        item = replace(item, obstacle=str(error))
    return replace(item, plan=Plan.objects.get(id=item.plan_id))


def _examine(item: Item, person: "User") -> Item:
    if item.plan is None:
        return replace(item, obstacle="There is no such plan.")
    view = outlook.of(item.plan, person, seam.now())
    if not view.may_approve:
        return replace(item, obstacle=f"{view.why_not} {view.verdict.detail}".strip())
    if item.digest != item.plan.digest:
        return replace(item, obstacle="It is not the plan that you were shown.")
    if view.needs_passkey:
        if not trust.usable(person):
            return replace(item, obstacle="It must be signed with a passkey, and you have none.")
        item = replace(item, needs_passkey=True)
    concerns = warnings.of_one(view)
    return _warned(item, concerns) if concerns else item


def _warned(item: Item, concerns: Sequence[Concern]) -> Item:
    return replace(item, obstacle="It has a warning, so open it to decide.", concerns=concerns)
