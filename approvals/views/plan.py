"""The plan page."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from approvals import decisions
from approvals.authority import standing
from approvals.models import Plan
from effects import canonical, seam
from effects.errors import CounterfoilError
from effects.roles import role_required


@role_required()
def plan(request: HttpRequest, agent: str, operation_id: str) -> HttpResponse:
    found = get_object_or_404(Plan, id=canonical.storable(f"{agent}/{operation_id}"))
    if not standing.may_read(request.user, found, seam.now()):
        raise PermissionDenied
    problem = ""
    decide = {"approve": decisions.approve, "decline": decisions.decline}
    if move := decide.get(request.POST.get("decision")):
        try:
            digest, reason = request.POST.get("digest", ""), request.POST.get("reason", "")
            move(found.id, request.user, digest, reason=reason)
            return redirect(found)
        except CounterfoilError as error:
            problem = str(error)
    context = {"plan": found, "problem": problem}
    return render(request, "approvals/plan.html", context, status=409 if problem else 200)
