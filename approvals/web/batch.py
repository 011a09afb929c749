"""The page that approves several plans at once. Each is decided alone, on the digest shown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.authority import approvers
from approvals.lifecycle import decide, propose
from approvals.models import Plan
from approvals.passkeys import signing, trust
from approvals.web.accounts import SignedInRequest
from approvals.web.plan import destination_check, fields, warnings
from approvals.web.plan.forms import ReasonField
from approvals.web.plan.state import current_state
from approvals.web.plan.warnings import PlanWarning
from effects import canonical, seam
from effects.errors import CounterfoilError
from effects.web.errors import error_page
from effects.web.roles import role_required

# About as many as a person can check on one page.
MAX_PLANS = 50


@dataclass(frozen=True)
class Item:
    plan_id: str
    digest: str
    plan: Plan | None
    obstacle: str = ""  # Why it is left out. Untrusted text.
    warnings: Sequence[PlanWarning] = ()
    needs_passkey: bool = False

    @property
    def fields(self) -> list[fields.Row]:
        if self.plan is None:
            return []
        document, action = self.plan.document, self.plan.definition
        return [
            *fields.argument_rows(document.arguments, action),
            *fields.rows(document.facts, action),
            *fields.rows(document.expected, action),
        ]


class SelectionField(forms.Field):
    """Reads values of the form "ID DIGEST" into a dict of digests by ID."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> dict[str, str]:
        pairs = (canonical.storable(each).partition(" ") for each in value or ())
        digests = {plan_id: digest for plan_id, _, digest in pairs}
        if len(digests) > MAX_PLANS:
            raise forms.ValidationError(f"Select at most {MAX_PLANS} plans at a time.")
        return digests


class BatchForm(forms.Form):
    plan = SelectionField(error_messages={"required": "Select at least one plan first."})
    reason = ReasonField(help_text="Optional. It is recorded with each approval.")
    assertion = forms.CharField(required=False)


@transaction.non_atomic_requests  # Each approval is a commit of its own.
@role_required()
@require_http_methods(["GET", "HEAD", "POST"])
def approve_several(request: SignedInRequest) -> HttpResponse:
    person = request.user
    if not approvers.seats(person, seam.now()):
        advice = "You are not an approver, nor standing in for one today. Nothing was changed."
        return error_page(request, 403, "You cannot approve plans", advice)
    if request.method != "POST":
        return redirect("approvals:inbox")
    form = BatchForm(request.POST)
    if form.has_error("plan"):
        messages.warning(request, str(form.errors["plan"][0]))
        return redirect("approvals:inbox")

    digests = form.cleaned_data["plan"]
    decided = form.is_valid() and request.POST.get("decision") == "approve"
    if decided:
        reason, assertion = form.cleaned_data["reason"], form.cleaned_data["assertion"]
        items = _approve_all(digests, person, reason, assertion)
    else:
        items = _preview(digests, person)
    included = [item for item in items if not item.obstacle]
    context = {
        "form": form,
        "decided": decided,
        "included": included,
        "left_out": [item for item in items if item.obstacle],
        "totals": _totals(included),
        "signing": signing.offer(request, person, required=any(i.needs_passkey for i in included)),
    }
    status = 422 if form.errors else 200 if included else 409
    return render(request, "approvals/batch.html", context, status=status)


def _preview(digests: Mapping[str, str], person: User) -> list[Item]:
    """Check which of these plans, given as digests by ID, could be approved together now."""
    plans = Plan.objects.select_related("subject").in_bulk(digests)
    items = [_examine(Item(key, digest, plans.get(key)), person) for key, digest in digests.items()]
    eligible = [item.plan for item in items if item.plan and not item.obstacle]
    stale = destination_check.check(eligible, destination_check.LONG_WAIT_SECONDS)
    found = {plan_id: [warning] for plan_id, warning in stale.items() if warning}
    return [_leave_out_if_warned(item, found.get(item.plan_id, [])) for item in items]


def _approve_all(
    digests: Mapping[str, str], person: User, reason: str, assertion: str
) -> list[Item]:
    """Approve each plan that can be. In the result, an item with no obstacle was approved."""
    propose.check_text(reason, "reason")
    return [
        item if item.obstacle else _approve_one(item, person, reason, assertion)
        for item in _preview(digests, person)
    ]


def _approve_one(item: Item, person: User, reason: str, assertion: str) -> Item:
    # Check again, because earlier approvals in this batch may have used up a cap.
    item = _examine(replace(item, plan=Plan.objects.get(id=item.plan_id)), person)
    if item.obstacle:
        return item
    try:
        decide.approve(item.plan_id, person, item.digest, reason=reason, assertion=assertion)
    except CounterfoilError as error:
        item = replace(item, obstacle=str(error))
    return replace(item, plan=Plan.objects.get(id=item.plan_id))


def _examine(item: Item, person: User) -> Item:
    if item.plan is None:
        return replace(item, obstacle="There is no such plan.")
    state = current_state(item.plan, person, seam.now())
    if not state.may_approve:
        return replace(item, obstacle=f"{state.why_not} {state.verdict.detail}".strip())
    if item.digest != item.plan.digest:
        return replace(item, obstacle="It is not the plan that you were shown.")
    if state.needs_passkey:
        if not trust.usable(person):
            return replace(item, obstacle="It must be signed with a passkey, and you have none.")
        item = replace(item, needs_passkey=True)
    return _leave_out_if_warned(item, warnings.for_plan(state))


def _leave_out_if_warned(item: Item, found: Sequence[PlanWarning]) -> Item:
    obstacle = "It has a warning, so open it to decide."
    return replace(item, obstacle=obstacle, warnings=found) if found else item


def _totals(items: Sequence[Item]) -> list[tuple[str, int]]:
    """Sum the amounts of each currency, in minor units. Currencies are never added together."""
    sums: Counter[str] = Counter()
    for item in items:
        if item.plan and item.plan.currency and item.plan.amount_minor:
            sums[item.plan.currency] += item.plan.amount_minor
    return sorted(sums.items())
