"""The operator's pages: the desk, which lists what is in doubt, and one operation's page."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from effects import canonical, events, seam
from effects.contracts import EffectStatus
from effects.desk import backlog, narration, next_step, resolving
from effects.desk.forms import SettleForm
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.ledger import incidents, pauses, values
from effects.ledger.resolutions import Statement, Verdict
from effects.models import Event, Operation
from effects.web.errors import wrong_role
from effects.web.messages import say
from effects.web.roles import Role, has_role, role_required

OPERATIONS_PER_PAGE = 50
INCIDENTS_PER_PAGE = 10
# An operation that is probed every hour for months has a long history. The admin has all of it.
EARLIEST_EVENTS_SHOWN = 40
LATEST_EVENTS_SHOWN = 60
DONE = {
    Verdict.CONFIRM: "Confirmed as applied.",
    Verdict.REJECT: "Rejected as not applied.",
    Verdict.RETRY: "The retry is authorised.",
}


@role_required(Role.OPERATOR, Role.AUDITOR)
@require_safe
def desk(request: HttpRequest) -> HttpResponse:
    now = seam.now()
    in_doubt = backlog.in_doubt(now)
    listed = in_doubt.defer("output", "evidence")
    page = Paginator(listed, OPERATIONS_PER_PAGE).get_page(request.GET.get("page"))
    summaries = backlog.summaries({each.id: each.guard for each in page})
    quarantined = in_doubt.filter(status=EffectStatus.QUARANTINED).count()
    incident_pages = Paginator(backlog.open_incidents(), INCIDENTS_PER_PAGE)
    incident_page = incident_pages.get_page(request.GET.get("incidents"))
    pages = _pages({each.operation_id for each in incident_page})
    in_force = pauses.pauses_in_force()
    names = pauses.registered_names() | {each.contract_name for each in page}
    context = {
        "now": now,
        "page": page,
        "rows": [(each, summaries.get(each.id), next_step.why_held(each, now)) for each in page],
        "quarantined": quarantined,
        "unknown": page.paginator.count - quarantined,
        "totals": backlog.totals(summaries.values()),
        "priced": sum(summary.amount_minor is not None for summary in summaries.values()),
        "incidents": incident_page,
        "incident_rows": [(each, pages.get(each.operation_id)) for each in incident_page],
        "pauses": in_force,
        "all_paused": bool(in_force) and not in_force[0].contract_name,
        "actions": sorted(names - {each.contract_name for each in in_force}),
        "may_act": has_role(request.user, Role.OPERATOR),
        "max_characters": values.MAX_REMARK_CHARACTERS,
    }
    return render(request, "effects/desk.html", context)


def _pages(operation_ids: set[str]) -> dict[str, str]:
    recorded = Operation.objects.filter(id__in=operation_ids).values_list("id", flat=True)
    own = {each: reverse("effects:operation", args=[each]) for each in recorded}
    return own | backlog.pages_elsewhere(operation_ids - own.keys())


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


# No transaction may be open while the provider is asked, whatever ATOMIC_REQUESTS says.
@transaction.non_atomic_requests
@role_required(Role.OPERATOR, Role.AUDITOR)
@require_http_methods(["GET", "HEAD", "POST"])
def operation(request: HttpRequest, operation_id: str) -> HttpResponse:
    found = get_object_or_404(Operation, id=canonical.storable(operation_id))
    if request.method != "POST":
        return _page(request, found)
    if not has_role(request.user, Role.OPERATOR):
        return wrong_role(request, [Role.OPERATOR])
    if request.POST.get("move") == Verdict.CHECK:
        return _check(request, found)
    return _settle(request, found)


def _check(request: HttpRequest, operation: Operation) -> HttpResponse:
    actor, seen = request.user.get_username(), _history(operation).count()
    try:
        operation = resolving.check(operation.id, actor=actor)
    except (InvalidInput, Refused) as error:
        say(request, messages.WARNING, str(error))
    else:
        level = messages.SUCCESS if operation.final else messages.INFO
        say(request, level, resolving.what_was_asked(operation, after=seen))
    return redirect("effects:operation", operation.id)


def _settle(request: HttpRequest, operation: Operation) -> HttpResponse:
    form = SettleForm(request.POST)
    if not form.is_valid():
        return _page(request, operation, form, "Nothing was changed. See the form.", status=422)
    verdict, seen = Verdict(form.cleaned_data["move"]), _history(operation).count()
    try:
        settled = _apply_verdict(
            operation.id, verdict, request.user.get_username(), form.cleaned_data
        )
    except InvalidInput as error:
        form.add_error(error.field if error.field in form.fields else None, str(error))
        return _page(request, operation, form, "Nothing was changed. See the form.", status=422)
    except Refused as refusal:
        operation.refresh_from_db()
        # Keep what was typed. The new page shows every attempt, so update `attempts_seen`. Untick
        # `sender_stopped`, because a statement about earlier senders does not cover a new one.
        typed = request.POST.copy()
        typed["attempts_seen"] = str(operation.attempt_count)
        typed.pop("sender_stopped", None)
        problem = f"Your decision was not recorded. {refusal}"
        return _page(request, operation, SettleForm(typed), problem, status=409)
    asked = "" if verdict is Verdict.CONFIRM else resolving.what_was_asked(settled, after=seen)
    say(request, messages.SUCCESS, f"{DONE[verdict]} {asked}".strip())
    return redirect("effects:operation", operation.id)


def _apply_verdict(
    operation_id: str, verdict: Verdict, actor: str, typed: dict[str, Any]
) -> Operation:
    stopped = typed["sender_stopped"] and verdict is not Verdict.CONFIRM
    statement = Statement(actor, typed["reason"], typed["evidence_reference"], stopped)
    if verdict is Verdict.CONFIRM:
        return resolving.confirm(
            operation_id,
            statement,
            output=typed["output"],
            provider_operation_id=typed["provider_operation_id"],
            attempts_seen=typed["attempts_seen"],
        )
    move = resolving.reject if verdict is Verdict.REJECT else resolving.authorize_retry
    return move(operation_id, statement, attempts_seen=typed["attempts_seen"])


def _history(operation: Operation) -> QuerySet[Event]:
    return events.history(events.stream_of(operation.id))


def _page(
    request: HttpRequest,
    operation: Operation,
    form: SettleForm | None = None,
    problem: str = "",
    status: int = 200,
) -> HttpResponse:
    now, paused = seam.now(), pauses.is_paused(operation.contract_name)
    attempts = list(operation.attempts.order_by("number"))
    upcoming = next_step.of(operation, attempts, now, paused=paused)
    history = _history(operation)
    length = history.count()
    version = f"{length}.{operation.status}.{upcoming.can_settle:d}.{paused:d}"
    if request.GET.get("shown") == version:
        return HttpResponse(status=204)  # The page polls, and nothing has changed.
    left_out = range(EARLIEST_EVENTS_SHOWN + 1, length - LATEST_EVENTS_SHOWN + 1)
    shown = history.exclude(sequence__gte=left_out.start, sequence__lt=left_out.stop)
    context = {
        "operation": operation,
        "version": version,
        "now": now,
        "next_step": upcoming,
        "summary": backlog.summaries({operation.id: operation.guard}).get(operation.id),
        "contract": next_step.contract_of(operation),
        "no_probe": resolving.why_no_probe(operation),
        "attempts": [(each, narration.outcome_of(each)) for each in attempts],
        "lines": [line for line in map(narration.narrate, shown) if not line.routine],
        "left_out": len(left_out),
        "incidents": backlog.open_incidents().filter(operation_id=operation.id),
        "may_act": has_role(request.user, Role.OPERATOR),
        "max_characters": values.MAX_REMARK_CHARACTERS,
        "form": form or SettleForm(initial={"attempts_seen": operation.attempt_count}),
        "problem": problem,
    }
    return render(request, "effects/operation.html", context, status=status)
