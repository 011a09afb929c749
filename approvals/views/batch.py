"""Approving several plans at once: a confirmation, then one result for each."""

from typing import TYPE_CHECKING, cast

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.authority import standing
from approvals.forms.decision import BatchForm
from approvals.pages import batch
from approvals.passkeys import signing
from effects import seam
from effects.web.errors import error_page
from effects.web.roles import role_required

if TYPE_CHECKING:
    from django.contrib.auth.models import User


@transaction.non_atomic_requests  # Each approval is a commit of its own.
@role_required()
@require_http_methods(["GET", "HEAD", "POST"])
def approve_several(request: HttpRequest) -> HttpResponse:
    person = cast("User", request.user)
    if not standing.seats(person, seam.now()):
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
        items = batch.approve(digests, person, reason=reason, assertion=assertion)
    else:
        items = batch.preview(digests, person)
    included = [item for item in items if not item.obstacle]
    context = {
        "form": form,
        "decided": decided,
        "included": included,
        "left_out": [item for item in items if item.obstacle],
        "totals": batch.totals(included),
        "signing": signing.offer(request, person, required=any(i.needs_passkey for i in included)),
    }
    status = 422 if form.errors else 200 if included else 409
    return render(request, "approvals/batch.html", context, status=status)
