"""What a page's script fetches just before a passkey signs. Each takes the form that it is for."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from approvals.administration import enrolments
from approvals.lifecycle import decide
from approvals.passkeys.signing import Options
from approvals.web.batch import BatchForm
from effects.errors import CounterfoilError, InvalidInput
from effects.text import visible
from effects.web.roles import role_required

if TYPE_CHECKING:
    from django.contrib.auth.models import User


def _challenge(view: Callable[..., Options]) -> Callable[..., HttpResponse]:
    @transaction.non_atomic_requests  # Each plan of a batch is opened in a commit of its own.
    @role_required()
    @require_POST
    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return JsonResponse(view(request, cast("User", request.user), **arguments))
        except CounterfoilError as error:
            return HttpResponse(visible(str(error)), "text/plain; charset=utf-8", status=409)

    return answer


@_challenge
def to_decide(request: HttpRequest, person: "User", agent: str, operation_id: str) -> Options:
    digests = {f"{agent}/{operation_id}": request.POST.get("digest", "")}
    return decide.ask_to_sign(request.POST.get("decision", ""), digests, person)


@_challenge
def to_approve_several(request: HttpRequest, person: "User") -> Options:
    form = BatchForm(request.POST)
    if form.has_error("plan"):
        raise InvalidInput(str(form.errors["plan"][0]))
    return decide.ask_to_sign("approve", form.cleaned_data["plan"], person)


@_challenge
def to_add(request: HttpRequest, person: "User") -> Options:
    return enrolments.ask_to_add(person)


@_challenge
def to_remove(request: HttpRequest, person: "User", key: int) -> Options:
    return enrolments.ask_to_remove(person, get_object_or_404(enrolments.of(person), id=key))
