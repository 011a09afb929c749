"""A period's page: its totals, its findings and its sign-off, and what an operator does there."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Count
from django.http import HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals import actions
from approvals.models import Finding, Period, Plan, SignOff
from approvals.reconciliation import decisions, listing, storing
from approvals.web import downloads
from approvals.web.accounts import SignedInRequest
from approvals.web.reconciliation import findings
from approvals.web.reconciliation.forms import CorrectionForm, ExplanationForm, SignOffForm
from effects.errors import InvalidInput, Refused
from effects.text import counted
from effects.web.errors import wrong_role
from effects.web.roles import Role, has_role, role_required

FINDINGS_PER_PAGE = 50
_ID = re.compile(r"[0-9]{1,18}")

View = Callable[..., HttpResponseBase]


def _for_readers(view: View) -> View:
    # Under ATOMIC_REQUESTS, a long read would hold SQLite's write lock.
    return transaction.non_atomic_requests(role_required(Role.OPERATOR, Role.AUDITOR)(view))


@_for_readers
@require_http_methods(["GET", "HEAD", "POST"])
def period(request: SignedInRequest, key: int) -> HttpResponse:
    shown = get_object_or_404(Period, pk=key)
    if request.method != "POST":
        return _page(request, shown)
    if not has_role(request.user, Role.OPERATOR):
        return wrong_role(request, [Role.OPERATOR])
    move = _sign_off if "run" in request.POST else _accept if "accept" in request.POST else _explain
    try:
        messages.success(request, move(request, shown), fail_silently=True)
    except InvalidInput as error:
        return _page(request, shown, problem=str(error), status=422)
    except Refused as refusal:
        return _page(request, shown, problem=str(refusal), status=409)
    return HttpResponseRedirect(request.get_full_path())


@_for_readers
@require_safe
def progress(request: SignedInRequest, key: int) -> HttpResponse:
    shown = get_object_or_404(Period, pk=key)
    if (run := shown.latest_run) is None or run.finished:
        return HttpResponseClientRefresh()
    return render(request, "approvals/reconciliation/_progress.html", {"period": shown, "run": run})


@_for_readers
@require_safe
def spreadsheet(request: SignedInRequest, key: int) -> HttpResponseBase:
    shown = get_object_or_404(Period, pk=key)
    return downloads.of(findings.as_csv(shown), f"{_file_name(shown)}.csv", downloads.CSV)


@_for_readers
@require_safe
def records(request: SignedInRequest, key: int) -> HttpResponseBase:
    """Download the records that a sign-off rests on. The file's SHA-256 is the signed digest."""
    signed = get_object_or_404(SignOff, pk=key)
    lines = ("".join(map(storing.line_of, rows)) for rows in storing.batches(signed.run))
    return downloads.of(lines, f"{_file_name(signed.period)}.jsonl", downloads.JSON_LINES)


@transaction.non_atomic_requests
@role_required(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def correct(request: SignedInRequest, key: int, finding_key: int) -> HttpResponse:
    shown = get_object_or_404(Period, pk=key)
    finding = get_object_or_404(shown.findings, pk=finding_key)
    plan = get_object_or_404(Plan, pk=finding.plan_id)
    form, status = CorrectionForm(request.POST if request.method == "POST" else None), 422
    if form.is_valid():
        try:
            actor = request.user.get_username()
            decisions.correct(plan, actor=actor, finding=finding, **form.cleaned_data)
        except InvalidInput as error:
            form.add_invalid_input(error)
        except Refused as refusal:
            form.add_error(None, f"Nothing was recorded. {refusal}")
            status = 409
        else:
            messages.success(request, "The correction is recorded.", fail_silently=True)
            return redirect(shown)
    context = {"period": shown, "row": findings.rows([finding.pk])[0], "form": form}
    template = "approvals/reconciliation/correction.html"
    return render(request, template, context, status=status if form.is_bound else 200)


def _explain(request: SignedInRequest, shown: Period) -> str:
    """Explain those of the ticked findings that are still open."""
    ticked = _posted(shown, request.POST.getlist("finding")[:FINDINGS_PER_PAGE])
    if not ticked:
        raise InvalidInput("Tick the findings that the explanation is for.")
    actor, text = request.user.get_username(), request.POST.get("explanation", "")
    refusals = []
    for finding in ticked:
        try:
            decisions.explain(finding, actor=actor, explanation=text)
        except Refused as refusal:
            refusals.append(refusal)
    if len(refusals) == len(ticked):
        raise refusals[0]
    left = f" {len(refusals)} had been closed meanwhile." if refusals else ""
    return f"Explained {counted(len(ticked) - len(refusals), 'finding')}.{left}"


def _accept(request: SignedInRequest, shown: Period) -> str:
    """Accept the pair that was on the page, which a later run may no longer suggest."""
    own, _, other = request.POST["accept"].partition(" ")
    finding = _posted(shown, [own])
    counterpart = Finding.objects.filter(pk=other).first() if _ID.fullmatch(other) else None
    if not (finding and counterpart):
        raise InvalidInput("The form names no two findings.")
    decisions.accept(finding[0], counterpart, actor=request.user.get_username())
    return "The match is accepted."


def _sign_off(request: SignedInRequest, shown: Period) -> str:
    seen = request.POST["run"]
    if (run := shown.runs.filter(pk=seen).first() if _ID.fullmatch(seen) else None) is None:
        raise InvalidInput("The form names no run of this period.")
    decisions.sign_off(run, actor=request.user.get_username(), note=request.POST.get("note", ""))
    return "The period is signed off in part." if run.began_early else "The period is signed off."


def _posted(shown: Period, ids: list[str]) -> list[Finding]:
    return list(shown.findings.filter(pk__in=list(filter(_ID.fullmatch, ids))))


def _page(
    request: SignedInRequest, shown: Period, problem: str = "", status: int = 200
) -> HttpResponse:
    run, action = shown.latest_run, actions.current().get(shown.action)
    is_operator = has_role(request.user, Role.OPERATOR)
    typed = request.POST.dict()
    context = {
        "period": shown,
        "run": run,
        "label": action.label if action else shown.action,
        "time_zone": timezone.get_default_timezone_name(),
        "problem": problem,
        "typed": typed.get("explanation") or typed.get("note"),
        "may_run": is_operator and action is not None,
        "can_list": action is not None and listing.can_list(action),
        # The page reloads when a run ends, which would lose whatever had been typed.
        "may_act": is_operator and run is not None and run.finished,
        "explanation_form": ExplanationForm(initial=typed),
        "ticked": request.POST.getlist("finding"),
        "sign_off_form": SignOffForm(initial={**typed, "run": run and run.pk}),
        "sign_off": shown.sign_off,
        "sign_offs": shown.sign_offs.select_related("run").order_by("-id"),
        "refusal_to_sign": run and decisions.refusal_to_sign(run),
        **_findings(request, shown),
    }
    return render(request, "approvals/reconciliation/period.html", context, status=status)


def _findings(request: SignedInRequest, shown: Period) -> dict[str, Any]:
    """Choose the page of findings: the open ones unless there are none, of one kind or of all."""
    counts: dict[str, Counter[str]] = {"open": Counter(), "closed": Counter()}
    for status, kind, count in shown.findings.values_list("status", "kind").annotate(Count("id")):
        counts["open" if status == Finding.Status.OPEN else "closed"][kind] += count
    tab = request.GET.get("show", "")
    if not counts.get(tab):
        tab = "open" if counts["open"] else "closed"
    listed = shown.findings.exclude(status=Finding.Status.OPEN)
    listed = findings.open_in(shown) if tab == "open" else listed
    if (kind := request.GET.get("kind", "")) in counts[tab]:
        listed = listed.filter(kind=kind)
    else:
        kind = ""
    paginator = Paginator(findings.ids_by_kind(listed), FINDINGS_PER_PAGE)
    page = paginator.get_page(request.GET.get("page"))
    rows = findings.rows(page)
    return {
        "tab": tab,
        "tabs": {name: each.total() for name, each in counts.items() if each},
        "kind": kind,
        "kinds": [(each, counts[tab][each]) for each in Finding.Kind if counts[tab][each]],
        "page": page,
        "sections": [
            (each, of_kind)
            for each in Finding.Kind
            if (of_kind := [row for row in rows if row.finding.kind == each])
        ],
    }


def _file_name(shown: Period) -> str:
    return f"{shown.action}-{shown.first_day}-{shown.last_day}"
