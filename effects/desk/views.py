"""The operator's pages: the desk, which lists what is in doubt, and one operation's page."""

import re
import threading
from contextlib import ExitStack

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
from effects.desk import backlog, bulk, groups, narration, next_step, resolving, selections
from effects.desk.forms import SettleForm
from effects.desk.resolving import Decision
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.ledger import holdups, incidents, pauses, resolutions, values
from effects.ledger.resolutions import Verdict
from effects.models import Event, Incident, Operation, Pause
from effects.registry import Summary
from effects.web.errors import wrong_role
from effects.web.messages import say
from effects.web.roles import Role, has_role, role_required

OPERATIONS_PER_PAGE = 50
INCIDENTS_PER_PAGE = 10
# An operation that is probed every hour for months has a long history. The admin has all of it.
EARLIEST_EVENTS_SHOWN = 40
LATEST_EVENTS_SHOWN = 60
DONE = {
    Verdict.CONFIRM: "Recorded as applied.",
    Verdict.REJECT: "Recorded as not applied.",
    Verdict.RETRY: "The retry is authorised.",
}
# Each request that waits for a provider holds a web thread, and other pages need the rest.
WAITING_REQUESTS = 4
TOO_MANY_WAITING = "The provider was not asked: other operators' requests are waiting. Try again."

_waiting = threading.BoundedSemaphore(WAITING_REQUESTS)


@role_required(Role.OPERATOR, Role.AUDITOR)
@require_safe
def desk(request: HttpRequest) -> HttpResponse:
    now = seam.now()
    everything = groups.doubts(now)
    action, cause = request.GET.get("action"), request.GET.get("cause")
    listed = groups.matching(everything, action, cause)
    page = Paginator(listed, OPERATIONS_PER_PAGE).get_page(request.GET.get("page"))
    # A total reads every plan, so a very long list has one only for the page.
    totalled = listed if len(listed) <= selections.MAX_OPERATIONS else list(page)
    summaries = backlog.summaries({each.id: each.guard for each in totalled})
    on_page = backlog.operations([each.id for each in page])
    numbers = selections.numbers_of([each.id for each in page])
    quarantined = sum(each.status == EffectStatus.QUARANTINED for each in listed)
    incident_pages = Paginator(backlog.open_incidents(), INCIDENTS_PER_PAGE)
    incident_page = incident_pages.get_page(request.GET.get("incidents"))
    context = {
        "now": now,
        "page": page,
        "action": action,
        "cause": cause,
        "cause_label": cause and groups.label(cause),
        "groups": [
            (group, backlog.total((each.id for each in group.doubts), summaries))
            for group in groups.of(listed)
        ],
        "rows": [
            {
                "operation": operation,
                "number": numbers.get(operation.id),
                "summary": summaries.get(operation.id),
                "cause": groups.label(doubt.cause),
                "why": next_step.why_held(operation, now),
                "since": doubt.since,
            }
            for doubt, operation in zip(page, on_page, strict=True)
        ],
        "quarantined": quarantined,
        "unknown": len(listed) - quarantined,
        "total": backlog.total((each.id for each in totalled), summaries),
        "all_totalled": totalled is listed,
        "incidents": incident_page,
        "incident_rows": _incident_rows(list(incident_page)),
        "all_paused": pauses.is_paused(Pause.EVERYTHING),
        "may_act": has_role(request.user, Role.OPERATOR),
        "max_characters": values.MAX_REMARK_CHARACTERS,
    }
    return render(request, "effects/desk.html", context)


def _incident_rows(shown: list[Incident]) -> list[tuple[Incident, str | None, Summary | None]]:
    """Give each incident the address of its operation's page, and its summary."""
    ids = {each.operation_id for each in shown}
    summaries = backlog.summaries_from_any(ids)
    recorded = Operation.objects.filter(id__in=ids).values_list("id", flat=True)
    pages = {key: summary.url for key, summary in summaries.items()}
    pages |= {each: reverse("effects:operation", args=[each]) for each in recorded}
    return [
        (each, pages.get(each.operation_id), summaries.get(each.operation_id)) for each in shown
    ]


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
    try:
        decision = Decision(Verdict.CHECK, request.user.get_username())
        result = _decide(decision, operation, operation.attempt_count)
    except (InvalidInput, Refused) as error:
        say(request, messages.WARNING, str(error))
    else:
        say(request, messages.SUCCESS if result.operation.final else messages.INFO, result.asked)
    return redirect("effects:operation", operation.id)


def _settle(request: HttpRequest, operation: Operation) -> HttpResponse:
    form = SettleForm(request.POST)
    if not form.is_valid() and operation.final:
        first = resolving.who_came_first(operation, operation.attempt_count)
        return _page(request, operation, problem=f"Nothing was changed. {first}", status=422)
    if not form.is_valid():
        return _page(request, operation, form, "Nothing was changed. See the form.", status=422)
    try:
        decision = form.decision(request.user.get_username())
        result = _decide(decision, operation, form.cleaned_data["attempts_seen"])
    except InvalidInput as error:
        form.add_invalid_input(error)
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
    say(request, messages.SUCCESS, f"{DONE[decision.verdict]} {result.asked}".strip())
    return redirect("effects:operation", operation.id)


def _decide(decision: Decision, operation: Operation, attempts_seen: int) -> bulk.Result:
    """Decide within this request, or raise `Refused`."""
    with ExitStack() as stack:
        if bulk.asks_provider(decision.verdict, operation):
            if not _waiting.acquire(blocking=False):
                raise Refused("busy", TOO_MANY_WAITING)
            stack.callback(_waiting.release)
        [result] = bulk.run(decision, {operation.id: attempts_seen})
    if result.refusal:
        raise result.refusal
    return result


def _history(operation: Operation) -> QuerySet[Event]:
    return events.history(events.stream_of(operation.id))


def _page(
    request: HttpRequest,
    operation: Operation,
    form: SettleForm | None = None,
    problem: str = "",
    status: int = 200,
) -> HttpResponse:
    now, holdup = seam.now(), holdups.of(operation.contract_name, operation.contract_version)
    paused = holdup.paused
    attempts = list(operation.attempts.order_by("number"))
    upcoming = next_step.of(operation, attempts, now, paused=paused)
    history = _history(operation)
    length = history.count()
    # To ask takes the operation's locks, so only those who could retry it do.
    may_act = has_role(request.user, Role.OPERATOR)
    no_retry = _why_no_retry(operation) if upcoming.can_settle and may_act else ""
    version = f"{length}.{operation.status}.{upcoming.can_settle:d}.{paused:d}.{bool(no_retry):d}"
    version += f".{holdup.resting:d}.{holdup.until.timestamp() if holdup.until else 0}"
    if request.GET.get("shown") == version:
        return HttpResponse(status=204)  # The page polls, and nothing has changed.
    left_out = range(EARLIEST_EVENTS_SHOWN + 1, length - LATEST_EVENTS_SHOWN + 1)
    shown = history.exclude(sequence__gte=left_out.start, sequence__lt=left_out.stop)
    attempts_seen = _attempts_seen(request.GET.get("form_for", ""))
    came_first = _what_ended_the_form(operation, attempts_seen, can_settle=upcoming.can_settle)
    if attempts_seen is None and upcoming.can_settle and may_act:
        attempts_seen = operation.attempt_count  # The page's polls send it back.
    form = form or SettleForm(initial={"attempts_seen": operation.attempt_count})
    if no_retry:
        form.leave_out_retry()
    context = {
        "attempts_seen": attempts_seen,
        "came_first": came_first,
        "no_retry": no_retry,
        "operation": operation,
        "version": version,
        "now": now,
        "next_step": upcoming,
        "holdup": holdup,
        "summary": backlog.summaries({operation.id: operation.guard}).get(operation.id),
        "contract": next_step.contract_of(operation),
        "no_probe": resolving.why_no_probe(operation),
        "attempts": [(each, narration.outcome_of(each)) for each in attempts],
        "lines": [line for line in map(narration.narrate, shown) if not line.routine],
        "left_out": len(left_out),
        "incidents": backlog.open_incidents().filter(operation_id=operation.id),
        "may_act": may_act,
        "max_characters": values.MAX_REMARK_CHARACTERS,
        "form": form,
        "problem": problem,
    }
    return render(request, "effects/operation.html", context, status=status)


def _attempts_seen(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else None


def _what_ended_the_form(
    operation: Operation, attempts_seen: int | None, *, can_settle: bool
) -> str:
    """Explain why the form that an open page showed, for so many attempts, no longer applies."""
    if attempts_seen is None or (can_settle and attempts_seen == operation.attempt_count):
        return ""
    sent_again = attempts_seen < operation.attempt_count
    otherwise = "It was sent again." if sent_again else "Nothing is in doubt now."
    return resolving.who_came_first(operation, attempts_seen) or otherwise


def _why_no_retry(operation: Operation) -> str:
    refusals = resolutions.foresee({operation.id: operation.attempt_count}, Verdict.RETRY)
    refusal = refusals.get(operation.id)
    return str(refusal) if refusal and refusal.code in ("flawed", "not_authorised") else ""
