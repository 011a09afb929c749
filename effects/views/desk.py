"""The desk: what is in doubt, the incidents, and the pause."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from effects import seam
from effects.contracts import EffectStatus
from effects.desk import backlog, narration, outlook
from effects.errors import CounterfoilError
from effects.ledger import incidents, pauses, remarks
from effects.models import Operation
from effects.text import visible
from effects.web.roles import Role, has_role, role_required

OPERATIONS_PER_PAGE = 50
INCIDENTS_PER_PAGE = 10


@role_required(Role.OPERATOR, Role.AUDITOR)
@require_safe
def desk(request: HttpRequest) -> HttpResponse:
    now = seam.now()
    in_doubt = backlog.in_doubt(now)
    listed = in_doubt.defer("output", "evidence")
    page = Paginator(listed, OPERATIONS_PER_PAGE).get_page(request.GET.get("page"))
    stakes = backlog.stakes({each.id: each.guard for each in page})
    quarantined = in_doubt.filter(status=EffectStatus.QUARANTINED).count()
    incident_page = Paginator(backlog.open_incidents(), INCIDENTS_PER_PAGE).get_page(
        request.GET.get("incidents")
    )
    pages = _pages({each.operation_id for each in incident_page})
    in_force = pauses.in_force()
    names = pauses.registered_names() | {each.contract_name for each in page}
    context = {
        "now": now,
        "page": page,
        "rows": [(each, stakes.get(each.id), outlook.why_held(each, now)) for each in page],
        "quarantined": quarantined,
        "unknown": page.paginator.count - quarantined,
        "totals": backlog.totals(stakes.values()),
        "priced": sum(stake.amount_minor is not None for stake in stakes.values()),
        "incidents": incident_page,
        "incident_rows": [(each, pages.get(each.operation_id)) for each in incident_page],
        "pauses": in_force,
        "all_paused": bool(in_force) and not in_force[0].contract_name,
        "actions": sorted(names - {each.contract_name for each in in_force}),
        "may_act": has_role(request.user, Role.OPERATOR),
        "max_characters": remarks.MAX_CHARACTERS,
    }
    return render(request, "effects/desk.html", context)


def _pages(operation_ids: set[str]) -> dict[str, str]:
    recorded = Operation.objects.filter(id__in=operation_ids).values_list("id", flat=True)
    own = {each: reverse("effects:operation", args=[each]) for each in recorded}
    return own | backlog.pages_elsewhere(operation_ids - own.keys())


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
        level = messages.WARNING if pauses.covers(name) else messages.SUCCESS
        say(request, level, narration.resumed(name, changed, pauses.in_force()))
    return redirect("effects:desk")


@role_required(Role.OPERATOR)
@require_POST
def acknowledge(request: HttpRequest, incident_id: int) -> HttpResponse:
    note = request.POST.get("note", "")
    try:
        incidents.acknowledge(incident_id, actor=request.user.get_username(), note=note)
    except CounterfoilError as error:
        say(request, messages.ERROR, str(error))
    else:
        say(request, messages.SUCCESS, "The incident is acknowledged. It stays in the history.")
    return redirect("effects:desk")


def say(request: HttpRequest, level: int, text: str) -> None:
    # A host project may do without Django's messages. The page still shows the new state.
    messages.add_message(request, level, visible(text), fail_silently=True)
