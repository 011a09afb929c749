"""The desk's buttons that pause and resume sending."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from effects.desk import narration
from effects.errors import CounterfoilError
from effects.ledger import pauses
from effects.web.messages import say
from effects.web.roles import Role, role_required


@role_required(Role.OPERATOR)
@require_POST
def pause(request: HttpRequest) -> HttpResponse:
    name, reason = request.POST.get("action", ""), request.POST.get("reason", "")
    try:
        changed = pauses.pause(name, actor=request.user.get_username(), reason=reason)
    except CounterfoilError as error:
        say(request, messages.ERROR, f"Sending was not paused. {error}")
    else:
        say(request, messages.SUCCESS, narration.paused(name, changed))
    return redirect("effects:desk")


@role_required(Role.OPERATOR)
@require_POST
def resume(request: HttpRequest) -> HttpResponse:
    name = request.POST.get("action", "")
    try:
        changed = pauses.resume(name, actor=request.user.get_username())
    except CounterfoilError as error:
        say(request, messages.ERROR, str(error))
    else:
        level = messages.WARNING if pauses.is_paused(name) else messages.SUCCESS
        say(request, level, narration.resumed(name, changed, pauses.pauses_in_force()))
    return redirect("effects:desk")
