"""The auditor's read-only pages: search, one plan's record, and evidence to download."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.utils.text import slugify
from django.views.decorators.http import require_safe

from approvals import signing_key
from approvals.audit import approval_list, bundles, checkpoints, search, verification
from approvals.audit.scopes import Scope
from approvals.authority import doubts, sequences
from approvals.lifecycle import corrections
from approvals.models import Checkpoint, Head, Permit, Plan
from approvals.statuses import Status
from approvals.web import downloads
from approvals.web.days import day_field
from approvals.web.plan import timeline
from effects import canonical, events, seam
from effects.desk import narration
from effects.errors import InvalidInput
from effects.models import Attempt, Operation
from effects.money import is_currency, parse_money
from effects.web.errors import error_page
from effects.web.roles import Role, role_required

PLANS_PER_PAGE = 50
EVENTS_PER_PAGE = 500

View = Callable[..., HttpResponseBase]


def _text_field(label: str, **attributes: str) -> forms.CharField:
    widget = forms.TextInput(attrs=attributes)
    return forms.CharField(label=label, required=False, max_length=255, widget=widget)


class PeriodForm(forms.Form):
    since = day_field("From (UTC)", required=False)
    until = day_field("To (UTC)", required=False)

    def clean(self) -> dict[str, Any]:
        try:
            self.scope = Scope(None, self.cleaned_data.get("since"), self.cleaned_data.get("until"))
        except InvalidInput as error:
            self.add_error("until", str(error))
        return self.cleaned_data


class SearchForm(PeriodForm):
    q = _text_field("Any words")
    operation = _text_field("ID or reference")
    person = _text_field("Person")
    agent = _text_field("Agent")
    payee = _text_field("Payee")
    status = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((s.value, s.replace("_", " ").capitalize()) for s in Status)],
    )
    least = _text_field("Amount from", inputmode="decimal")
    most = _text_field("Amount to", inputmode="decimal")
    currency = _text_field("Currency", autocapitalize="characters")

    field_order = [
        "q",
        "operation",
        "person",
        "agent",
        "payee",
        "status",
        "currency",
        "least",
        "most",
    ]

    def clean_currency(self) -> str:
        currency: str = self.cleaned_data["currency"].upper()
        if currency and not is_currency(currency):
            raise forms.ValidationError("Enter a code such as EUR.")
        return currency

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        currency = data.get("currency")
        typed = {name: data.pop(name, "") for name in ("least", "most")}
        if currency == "" and any(typed.values()):
            self.add_error("currency", "Amounts compare within one currency. Name it.")
        for name, text in typed.items():
            try:
                if text and currency:
                    data[name] = parse_money(text, currency)
            except InvalidInput as error:
                self.add_error(name, str(error))
        if data.get("least", 0) > data.get("most", float("inf")):
            self.add_error("most", "This is less than the amount before it.")
        return data

    @property
    def query(self) -> search.Query:
        return search.Query(**self.cleaned_data)


def _for_auditors(view: View) -> View:
    # Under ATOMIC_REQUESTS, a long read would hold SQLite's write lock.
    return transaction.non_atomic_requests(role_required(Role.AUDITOR)(require_safe(view)))


@_for_auditors
def audit(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        page = search.page(form.query, request.GET, PLANS_PER_PAGE)
        corrected = corrections.latest_by_plan([plan.id for plan in page.plans])
        context |= {"page": page, "corrected": corrected, "rows": search.with_approvers(page.plans)}
    return render(request, "approvals/audit/search.html", context, status=_http_status(form))


@_for_auditors
def spreadsheet(request: HttpRequest) -> HttpResponseBase:
    form = SearchForm(request.GET)
    if not form.is_valid():
        return render(request, "approvals/audit/search.html", {"form": form}, status=422)
    return downloads.of(search.as_csv(form.query), "plans.csv", downloads.CSV)


@_for_auditors
def evidence(request: HttpRequest) -> HttpResponseBase:
    form = PeriodForm(request.GET)
    if "download" in request.GET and form.is_valid():
        return _bundle(request, form.scope, "history")
    context = {
        "form": form,
        "key": signing_key.public_key() if signing_key.available() else None,
        "checkpoint": checkpoints.latest(),
    }
    return render(request, "approvals/audit/evidence.html", context, status=_http_status(form))


@_for_auditors
def checkpoint(request: HttpRequest, number: int) -> HttpResponseBase:
    signed = json.dumps(get_object_or_404(Checkpoint, number=number).signed, indent=2)
    return downloads.of([f"{signed}\n"], f"checkpoint-{number}.json", "application/json")


@_for_auditors
def record(request: HttpRequest, agent: str, operation_id: str) -> HttpResponse:
    plan = _find_plan(agent, operation_id)
    history = events.history(plan.stream)
    page = Paginator(history, EVENTS_PER_PAGE).get_page(request.GET.get("page"))
    operation = Operation.objects.filter(id=plan.id).first()
    attempts = Attempt.objects.filter(operation=plan.id).order_by("number")[:EVENTS_PER_PAGE]
    context = {
        "plan": plan,
        "report": verification.of_database(Scope(plan.id)),
        "approvals": approval_list.of([plan])[plan.id],
        "permit": Permit.objects.filter(plan=plan).first(),
        "successor": Plan.objects.filter(predecessor=plan).first(),
        "operation": operation,
        "attempts": [(each, narration.outcome_of(each)) for each in attempts],
        "receipt": _receipt(operation),
        "page": page,
        "lines": [(event.sequence, timeline.narrate(event)) for event in page],
        "last": history.last(),
        "head": Head.objects.filter(stream=plan.stream).order_by("sequence", "-id").last(),
        "now": seam.now(),
    }
    if plan.sequence:
        standing = sequences.around(plan)
        permits = Permit.objects.filter(plan__sequence=plan.sequence)
        passed = dict(permits.values_list("plan", "passed"))
        members = [(each, _values(passed.get(each.id))) for each in standing.plans]
        context |= {"standing": standing, "members": members}
        context["doubts"] = doubts.about(standing.plans)
    return render(request, "approvals/audit/record.html", context)


@_for_auditors
def record_bundle(request: HttpRequest, agent: str, operation_id: str) -> HttpResponseBase:
    plan = _find_plan(agent, operation_id)
    return _bundle(request, Scope(plan.id), slugify(plan.operation_id))


def _http_status(form: PeriodForm) -> int:
    return 200 if form.is_valid() else 422


def _find_plan(agent: str, operation_id: str) -> Plan:
    plans = Plan.objects.select_related("subject", "delegation")
    return get_object_or_404(plans, id=canonical.storable(f"{agent}/{operation_id}"))


def _values(passed: str | None) -> list[tuple[str, str]]:
    """Pair the place of each value that a permit pins with the value, as JSON."""
    with suppress(AttributeError, ValueError):  # Damaged JSON. The top of the page reports it.
        values = json.loads(passed or "{}")
        return [(at, json.dumps(value, ensure_ascii=False)) for at, value in values.items()]
    return [("Unreadable", str(passed))]


def _receipt(operation: Operation | None) -> dict[str, Any]:
    with suppress(TypeError, ValueError):  # Damaged JSON. The top of the page reports it.
        if operation:
            parts = {"result": operation.output_value, "evidence": operation.evidence_value}
            return {name: part for name, part in parts.items() if part is not None and part != {}}
    return {}


def _bundle(request: HttpRequest, scope: Scope, name: str) -> HttpResponseBase:
    if not signing_key.available():
        advice = f"A bundle is signed. Ask an admin to set {signing_key.SETTING}."
        return error_page(request, 409, "This installation has no audit key", advice)
    return downloads.of(bundles.export(scope), f"{name}.jsonl", downloads.JSON_LINES)
