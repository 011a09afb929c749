"""The pages that approve several plans at once. Each is decided alone, on the digest shown.

The session holds the selection, so its address shows the confirmation and, later, the results.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from approvals.authority import approvers, readers, turns
from approvals.lifecycle import decide, propose
from approvals.models import Approval, Plan
from approvals.passkeys import signing, trust
from approvals.statuses import Status
from approvals.web import batch_session, inbox_filters, polling, shared_revisions
from approvals.web.accounts import SignedInRequest
from approvals.web.batch_form import BatchForm
from approvals.web.batch_session import Batch
from approvals.web.plan import destination_check, sums, warnings
from approvals.web.plan.state import current_state
from approvals.web.plan.warnings import PlanWarning
from effects import seam
from effects.errors import CounterfoilError
from effects.web.errors import error_page
from effects.web.roles import role_required

WARNED = "It has a warning, so open it to decide."
TAKEN_BACK = "Your approval was taken back."
NO_SUCH_PLAN = "There is no such plan."


@dataclass(frozen=True)
class Item:
    plan_id: str
    digest: str
    plan: Plan | None
    obstacle: str = ""  # Why it is left out. Untrusted text.
    warnings: Sequence[PlanWarning] = ()
    needs_passkey: bool = False
    stage: str = ""  # The name of the one that is open.
    after_approval: str = ""


@dataclass(frozen=True)
class Words:
    verb: str
    past: str


APPROVING = Words("approve", "approved")
CONFIRMING = Words("confirm", "confirmed")
MIXED = Words("approve or confirm", "approved or confirmed")


@transaction.non_atomic_requests  # Each approval is a commit of its own.
@role_required()
@require_http_methods(["GET", "HEAD", "POST"])
def approve_several(request: SignedInRequest) -> HttpResponse:
    person, batch = request.user, batch_session.load(request)
    # A subject's inbox closes once their plans are sent, which is what the results show.
    reads_results = request.method != "POST" and batch and batch.obstacles is not None
    if not (reads_results or approvers.seats(person, seam.now()) or turns.has_inbox(person)):
        advice = "You are not an approver, nor standing in for one today. Nothing was changed."
        return error_page(request, 403, "You cannot approve plans", advice)
    if request.method == "POST":
        return _submit(request, batch)
    if batch is None and (kept := getattr(request, "unrecorded", None)):
        # The session that held the selection has ended, but the form that was posted has it too.
        form = BatchForm(kept.data)
        if not form.has_error("plan"):
            batch = batch_session.save(
                request, Batch(batch_session.key_for(request), form.cleaned_data["plan"])
            )
    if batch is None:
        if "batch" in request.GET:
            messages.info(
                request, "That batch is no longer kept. See My decisions for what you approved."
            )
        url = inbox_filters.last_url(request)
        return HttpResponseClientRedirect(url) if HtmxDetails(request) else redirect(url)
    return _page(request, batch)


def _page(request: SignedInRequest, batch: Batch) -> HttpResponse:
    if batch.obstacles is None:
        return _confirmation(request, batch, _preview(batch.digests, request.user), BatchForm())
    return _results(request, batch)


def _submit(request: SignedInRequest, shown: Batch | None) -> HttpResponse:
    form = BatchForm(request.POST)
    if form.has_error("plan"):
        messages.warning(request, str(form.errors["plan"][0]))
        return redirect(inbox_filters.last_url(request))
    digests = form.cleaned_data["plan"]
    batch = Batch(batch_session.key_for(request), digests)
    if request.POST.get("decision") != "approve":
        return _go_to(request, batch)
    items = _preview(digests, request.user)
    if not form.is_valid():
        return _confirmation(request, batch_session.save(request, shown or batch), items, form)
    # A program that posts only the documented fields was shown no page that could have gone stale.
    if shown and shown.obstacles is None and any(item.warnings for item in items):
        return _confirmation(request, shown, items, form, stopped=True)
    obstacles = {
        item.plan_id: (item.obstacle, [_stored(each) for each in item.warnings])
        for item in _approve_all(items, request.user, form)
        if item.obstacle
    }
    # The results also list the plans that the confirmation had left out.
    selected = (shown.digests if shown else {}) | digests
    unsent = {key: digest for key, digest in selected.items() if key not in digests}
    obstacles |= dict.fromkeys(unsent, ("It was left out of the confirmation.", []))
    return _go_to(request, Batch(batch.key, selected, obstacles))


def _go_to(request: SignedInRequest, batch: Batch) -> HttpResponse:
    """Redirect a browser, so that it can reload. A program reads the answer to its own POST."""
    batch_session.save(request, batch)
    if getattr(request, "is_from_a_browser", False):
        return redirect(batch.url)
    return _page(request, batch)


def _stored(warning: PlanWarning) -> dict[str, str]:
    return {name: getattr(warning, name) for name in ("code", "title", "detail", "tone")}


def _confirmation(
    request: SignedInRequest,
    batch: Batch,
    items: Sequence[Item],
    form: BatchForm,
    *,
    stopped: bool = False,
) -> HttpResponse:
    context = _context(request, batch, items)
    included = context["included"]
    needs_passkey = any(item.needs_passkey for item in included)
    context |= {
        "form": form,
        "stopped": stopped,
        "signing": signing.offer(request, request.user, required=needs_passkey),
        "shared_revisions": shared_revisions.among([item.plan for item in included]),
    }
    status = 422 if form.errors else 200 if included and not stopped else 409
    return render(request, "approvals/batch.html", context, status=status)


def _results(request: SignedInRequest, batch: Batch) -> HttpResponse:
    """Show what has become of each plan by now. A poll gets 204 if that is what it shows."""
    own = Approval.objects.filter(plan__in=batch.digests, person=request.user).order_by("id")
    approved = {(each.plan_id, each.digest) for each in own if not each.revoked_at}
    why_void = {each.plan_id: each.why_void for each in own}
    plans = _readable(batch.digests, request.user)
    items = []
    for key, digest in batch.digests.items():
        item = Item(key, digest, plans.get(key))
        if item.plan is None:
            item = replace(item, obstacle=NO_SUCH_PLAN)
        elif (key, digest) not in approved:
            lost = why_void.get(key) or TAKEN_BACK
            obstacle, found = (batch.obstacles or {}).get(key, (lost, []))
            if obstacle == WARNED and item.plan.status != Status.AWAITING_APPROVAL:
                obstacle, found = f"It was left out for a warning. {item.plan.detail}", []
            item = replace(item, obstacle=obstacle, warnings=[_restored(each) for each in found])
        items.append(item)
    shown = [(item.obstacle, item.plan and (item.plan.status, item.plan.detail)) for item in items]
    version = polling.mark(shown)
    if request.headers.get("X-Shown") == version:
        return HttpResponse(status=204)
    context = _context(request, batch, items)
    outcomes = Counter(item.plan.status for item in context["included"])
    context |= {
        "decided": True,
        "version": version,
        "live": not all(plan.final for plan in plans.values()),
        "outcomes": outcomes.most_common(),
        "lost": len(batch.obstacles or ()) < len(items),
    }
    status = 200 if context["included"] else 409
    return render(request, "approvals/batch.html", context, status=status)


def _restored(stored: Mapping[str, str]) -> PlanWarning:
    return PlanWarning(stored["code"], stored["title"], stored["detail"], stored["tone"])


def _context(request: SignedInRequest, batch: Batch, items: Sequence[Item]) -> dict[str, Any]:
    included = [item for item in items if not item.obstacle]
    return {
        "here": batch.url,
        "inbox_url": inbox_filters.last_url(request),
        "decided": False,
        "included": included,
        "words": _words(items, request.user),
        "left_out": [item for item in items if item.obstacle],
        "totals": sums.by_currency(item.plan for item in included if item.plan),
    }


def _words(items: Sequence[Item], person: User) -> Words:
    """Name the decision. All that anyone can give their own agent's plan is a confirmation."""
    own = {item.plan.subject_id == person.pk for item in items if item.plan and not item.obstacle}
    return CONFIRMING if own == {True} else MIXED if True in own else APPROVING


def _readable(ids: Collection[str], person: User) -> dict[str, Plan]:
    plans = Plan.objects.filter(readers.readable_by(person, seam.now()))
    return plans.select_related("subject").in_bulk(ids)


def _preview(digests: Mapping[str, str], person: User) -> list[Item]:
    """Check which of these plans, given as digests by ID, could be approved together now."""
    plans = _readable(digests, person)
    items = [_examine(Item(key, digest, plans.get(key)), person) for key, digest in digests.items()]
    eligible = [item.plan for item in items if item.plan and not item.obstacle]
    stale = destination_check.check(eligible, destination_check.LONG_WAIT_SECONDS)
    found = {plan_id: [warning] for plan_id, warning in stale.items() if warning}
    return [_leave_out_if_warned(item, found.get(item.plan_id, [])) for item in items]


def _approve_all(items: Sequence[Item], person: User, form: BatchForm) -> list[Item]:
    """Approve each plan that can be. In the result, an item with no obstacle was approved."""
    propose.check_text(form.cleaned_data["reason"], "reason")
    return [
        item if item.obstacle else _approve_one(item, person, form.cleaned_data) for item in items
    ]


def _approve_one(item: Item, person: User, posted: Mapping[str, Any]) -> Item:
    # Earlier approvals in this batch may have used up a cap. Any other warning that they would
    # raise, such as by changing what is usual, is about plans that the person saw together.
    state = current_state(Plan.objects.get(id=item.plan_id), person, seam.now())
    if state.may_approve and any(use.exceeded for use in state.cap_uses):
        return replace(item, obstacle=WARNED, warnings=warnings.for_plan(state))
    try:
        decide.approve(
            item.plan_id,
            person,
            item.digest,
            reason=posted["reason"],
            assertion=posted["assertion"],
            shown_stage=posted["stage"].get(item.plan_id),
        )
    except CounterfoilError as error:
        return replace(item, obstacle=str(error))
    return item


def _examine(item: Item, person: User) -> Item:
    if item.plan is None:
        return replace(item, obstacle=NO_SUCH_PLAN)
    state = current_state(item.plan, person, seam.now())
    if not state.may_approve:
        return replace(item, obstacle=f"{state.why_not} {state.verdict.detail}".strip())
    if item.digest != item.plan.digest:
        return replace(item, obstacle="It is not the plan that you were shown.")
    if state.needed_later:
        return replace(item, obstacle=f"{state.needed_later} Open it to decide.")
    stage = state.stage.name if state.stage else ""
    item = replace(item, stage=stage, after_approval=state.after_approval)
    if state.needs_passkey:
        if not trust.usable(person):
            return replace(item, obstacle="It must be signed with a passkey, and you have none.")
        item = replace(item, needs_passkey=True)
    return _leave_out_if_warned(item, warnings.for_plan(state))


def _leave_out_if_warned(item: Item, found: Sequence[PlanWarning]) -> Item:
    return replace(item, obstacle=WARNED, warnings=found) if found else item
