"""The pages of a decision on many operations: its preview, and then its results."""

from collections import Counter
from collections.abc import Sequence

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from effects.desk import backlog, batches, bulk, next_step, selections
from effects.desk.forms import BatchForm
from effects.desk.resolving import Decision
from effects.desk.selections import Shown
from effects.errors import InvalidInput, NotFound, Refused
from effects.ledger.resolutions import Verdict
from effects.models import Operation
from effects.registry import Summary
from effects.web.errors import error_page
from effects.web.messages import say
from effects.web.roles import Role, has_role, role_required

RESULTS_PER_PAGE = 50
DONE = {
    Verdict.CHECK: "Checked",
    Verdict.CONFIRM: "Applied",
    Verdict.REJECT: "Not applied",
    Verdict.RETRY: "Retry authorised",
}


# The batch's thread must find its first event committed, whatever ATOMIC_REQUESTS says.
@transaction.non_atomic_requests
@role_required(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def selection(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _start(request)
    try:
        ids = selections.from_query(request.GET)
    except NotFound as error:
        raise Http404 from error
    if request.GET.get("move") not in list(Verdict) or not ids:
        ticked = "all" in request.GET or "batch" in request.GET
        advice = "None of those is in doubt now." if ticked else "Tick some operations first."
        say(request, messages.INFO, advice)
        return redirect("effects:desk")
    operations = backlog.operations(ids[: selections.MAX_OPERATIONS])
    shown = Shown.new(Verdict(request.GET["move"]), operations)
    return _preview(request, shown, BatchForm(), beyond_limit=len(ids) - len(operations))


def _start(request: HttpRequest) -> HttpResponse:
    try:
        shown = Shown.from_signed(request.POST.get("shown", ""))
    except InvalidInput as error:
        return error_page(request, 422, "Nothing was changed", str(error))
    form, actor, verdict = BatchForm(request.POST), request.user.get_username(), shown.verdict
    invalid = "Nothing was changed. See the form."
    if verdict is not Verdict.CHECK and not form.is_valid():
        return _preview(request, shown, form, problem=invalid, status=422)
    try:
        is_check = verdict is Verdict.CHECK
        decision = Decision(verdict, actor) if is_check else form.decision(verdict, actor)
        started = batches.start(shown.batch_id, decision, shown.selection)
    except InvalidInput as error:
        form.add_invalid_input(error)
        return _preview(request, shown, form, problem=invalid, status=422)
    except Refused as refusal:
        return _preview(request, shown, form, problem=f"Nothing was changed. {refusal}", status=409)
    if not started:
        say(request, messages.INFO, "That form was sent before. Nothing was repeated.")
    return redirect("effects:batch", shown.batch_id)


def _preview(
    request: HttpRequest,
    shown: Shown,
    form: BatchForm,
    *,
    beyond_limit: int = 0,
    problem: str = "",
    status: int = 200,
) -> HttpResponse:
    """List the selection. Those that are sure to be refused are left out of the decision."""
    included, left_out, senders = [], [], Counter[str]()
    for result in bulk.preview(shown.verdict, shown.selection):
        operation, refusal = result.operation, result.refusal
        if refusal and refusal.code != "sender_may_be_alive":
            left_out.append(result)
            continue
        included.append(operation)
        if refusal:
            senders.update(next_step.live_processes(operation.attempts.all()))
    kept = Shown(shown.batch_id, shown.verdict, {e.id: shown.selection[e.id] for e in included})
    summaries = _summaries([*included, *(each.operation for each in left_out)])
    context = {
        "verdict": shown.verdict.value,
        "shown": kept.signed(),
        "rows": [(each, summaries.get(each.id)) for each in included],
        "left_out": [(each, summaries.get(each.operation.id)) for each in left_out],
        "total": backlog.total(kept.selection, summaries),
        "senders": senders.most_common(),
        "asked": sum(bulk.asks_provider(shown.verdict, each) for each in included),
        "beyond_limit": beyond_limit,
        "form": form,
        "problem": problem,
    }
    return render(request, "effects/selection.html", context, status=status)


@role_required(Role.OPERATOR, Role.AUDITOR)
@require_safe
def batch(request: HttpRequest, batch_id: str) -> HttpResponse:
    try:
        found = batches.read(batch_id)
    except NotFound as error:
        raise Http404 from error
    done = [each for each, result in found.results.items() if not result.refusal_code]
    refused = [each for each, result in found.results.items() if result.refusal_code]
    without_result = [each for each in found.selection if each not in found.results]
    decided = [*refused, *done]
    ids = [*decided, *without_result] if found.running else [*without_result, *decided]
    page = Paginator(ids, RESULTS_PER_PAGE).get_page(request.GET.get("page"))
    # The totals read every plan, so they wait until the page has stopped polling.
    operations = backlog.operations(list(page) if found.running else ids)
    summaries, on_page = _summaries(operations), set(page)
    context = {
        "batch": found,
        "batch_id": batch_id,
        "done_label": DONE[found.verdict],
        "done": len(done),
        "refused": len(refused),
        "without_result": len(without_result),
        "total": None if found.running else backlog.total(done, summaries),
        "in_doubt": 0 if found.running else len(selections.left_in_doubt(found)),
        "page": page,
        "amounts": any(each.currency for each in summaries.values()),
        "rows": [
            (each, summaries.get(each.id), found.results.get(each.id))
            for each in operations
            if each.id in on_page
        ],
        "may_act": has_role(request.user, Role.OPERATOR),
    }
    return render(request, "effects/batch.html", context)


def _summaries(operations: Sequence[Operation]) -> dict[str, Summary]:
    return backlog.summaries({each.id: each.guard for each in operations})
