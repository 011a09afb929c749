"""The sequence page."""

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals.authority.sequences import Standing
from approvals.sequences import decide
from approvals.web.accounts import SignedInRequest
from effects.errors import CounterfoilError
from effects.web.roles import role_required


@role_required()
@require_safe
def sequence(request: SignedInRequest, agent: str, sequence_id: str) -> HttpResponse:
    try:
        found = decide.find(f"{agent}/{sequence_id}", request.user)
    except CounterfoilError:
        raise Http404 from None
    context = {"sequence": found, "standing": Standing.of(found.members)}
    return render(request, "approvals/sequence.html", context)
