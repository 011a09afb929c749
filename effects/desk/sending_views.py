"""The buttons that pause, resume and end a rest, and the polls that keep those current."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from effects import canonical
from effects.desk import narration, sending, sending_state
from effects.errors import CounterfoilError
from effects.ledger import pauses
from effects.web.messages import say
from effects.web.roles import Role, public, role_required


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
        said, is_warning = sending.resume(name, actor=request.user.get_username())
    except CounterfoilError as error:
        say(request, messages.ERROR, str(error))
    else:
        say(request, messages.WARNING if is_warning else messages.SUCCESS, said)
    return redirect("effects:desk")


@role_required(Role.OPERATOR)
@require_POST
def end_rest(request: HttpRequest) -> HttpResponse:
    destination = canonical.storable(request.POST.get("destination", ""))
    if said := sending.end_rest(destination, actor=request.user.get_username()):
        say(request, messages.SUCCESS, said)
    else:
        say(request, messages.INFO, "That destination was no longer resting.")
    return redirect("effects:desk")


@role_required(Role.OPERATOR, Role.AUDITOR)
@require_safe
def state(request: HttpRequest) -> HttpResponse:
    return _if_changed(request, "effects/_sending_state.html", sending_state.for_desk(request.user))


# Every page polls this. A redirect to sign in would throw away what a person has typed there.
@public
@never_cache
@require_safe
def banners(request: HttpRequest) -> HttpResponse:
    context = sending_state.for_banners(request.user)
    return _if_changed(request, "effects/_pause_banner.html", context)


def _if_changed(request: HttpRequest, template: str, context: dict[str, object]) -> HttpResponse:
    if request.GET.get("shown") == context.get("version", ""):
        return HttpResponse(status=204)
    return render(request, template, context)
