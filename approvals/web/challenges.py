"""WebAuthn challenges. passkeys.js posts a form here to get one, just before it signs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from approvals.administration import enrolments
from approvals.lifecycle import decide
from approvals.passkeys.signing import Options
from approvals.sequences import decide as decide_sequence
from approvals.web.accounts import SignedInRequest
from approvals.web.batch_form import BatchForm
from effects.errors import CounterfoilError, InvalidInput
from effects.text import visible
from effects.web.roles import role_required


def _challenge_view(view: Callable[..., Options]) -> Callable[..., HttpResponse]:
    @transaction.non_atomic_requests  # Each plan of a batch is opened in a commit of its own.
    @role_required()
    @require_POST
    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return JsonResponse(view(request, **arguments))
        except CounterfoilError as error:
            return HttpResponse(visible(str(error)), "text/plain; charset=utf-8", status=409)

    return answer


@_challenge_view
def to_decide(request: SignedInRequest, agent: str, operation_id: str) -> Options:
    digests = {f"{agent}/{operation_id}": request.POST.get("digest", "")}
    return decide.ask_to_sign(request.POST.get("decision", ""), digests, request.user)


@_challenge_view
def to_decide_sequence(request: SignedInRequest, agent: str, sequence_id: str) -> Options:
    verb, digest = request.POST.get("decision", ""), request.POST.get("digest", "")
    return decide_sequence.ask_to_sign(verb, f"{agent}/{sequence_id}", request.user, digest)


@_challenge_view
def to_approve_several(request: SignedInRequest) -> Options:
    form = BatchForm(request.POST)
    if form.has_error("plan"):
        raise InvalidInput(str(form.errors["plan"][0]))
    return decide.ask_to_sign("approve", form.cleaned_data["plan"], request.user)


@_challenge_view
def to_add(request: SignedInRequest) -> Options:
    return enrolments.ask_to_add(request.user)


@_challenge_view
def to_remove(request: SignedInRequest, key: int) -> Options:
    passkey = get_object_or_404(enrolments.passkeys_of(request.user), id=key)
    return enrolments.ask_to_remove(request.user, passkey)
