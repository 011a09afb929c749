"""The agents pages. A token is shown only in the response to the POST that made it."""

from dataclasses import replace
from datetime import UTC
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from approvals import actions, history
from approvals.administration import agents, change_kinds, mistakes
from approvals.models import Delegation
from approvals.web import changes
from approvals.web.accounts import SignedInRequest
from approvals.web.changes import AS_TYPED, ChangeForm, PersonChoice, ZonedForm
from effects.errors import InvalidInput, NotFound
from effects.money import format_money, is_currency, parse_money
from effects.text import visible
from effects.web.roles import Role, role_required

EVERY_ACTION = "*"


class GrantForm(ZonedForm):
    actions = forms.MultipleChoiceField(
        label="May propose",
        widget=forms.CheckboxSelectMultiple,
        choices=lambda: [
            *((name, visible(action.label)) for name, action in actions.current().items()),
            (EVERY_ACTION, "Every action, including those added later"),
        ],
        error_messages={"required": "Choose at least one."},
    )
    limit = forms.CharField(
        label="Limit for one plan (optional)",
        help_text="With its currency, as EUR 5,000.00. More, or another currency, is denied.",
        required=False,
        widget=forms.TextInput(attrs=AS_TYPED),
    )
    expires = forms.DateTimeField(
        label="Expires (optional)",
        help_text="In the time zone below.",
        required=False,
        input_formats=["%Y-%m-%dT%H:%M"],
        widget=forms.DateTimeInput(attrs={"type": "datetime-local"}),
    )
    field_order = ["name", "subject", "actions", "limit", "expires", "zone"]

    def clean_actions(self) -> list[str]:
        chosen: list[str] = self.cleaned_data["actions"]
        if EVERY_ACTION in chosen and len(chosen) > 1:
            raise forms.ValidationError("Choose every action or single ones, not both.")
        return sorted(set(chosen) - {EVERY_ACTION})

    def clean_limit(self) -> tuple[int, str] | tuple[None, None]:
        if not (typed := self.cleaned_data["limit"].upper()):
            return None, None
        if (currency := next(filter(is_currency, (typed[:3], typed[-3:])), None)) is None:
            raise forms.ValidationError("Name the currency by its code, as in EUR 5,000.00.")
        try:
            return parse_money(typed, currency), currency
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from error

    @property
    def grant(self) -> agents.Grant:
        cleaned = self.cleaned_data
        limit_minor, currency = cleaned["limit"]
        return agents.Grant(cleaned["actions"], limit_minor, currency, cleaned["expires"])


class AgentForm(GrantForm):
    name = forms.CharField(
        help_text="With no spaces, as purchasing-agent. It cannot be changed or used again.",
        widget=forms.TextInput(attrs=AS_TYPED),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["subject"] = PersonChoice(
            label="Acts for", help_text="This person can never approve the agent's plans."
        )
        self.order_fields(self.field_order)


class DelegationForm(GrantForm, ChangeForm):
    @staticmethod
    def initial_from(delegation: Delegation) -> dict[str, object]:
        chosen = delegation.actions or [EVERY_ACTION]
        initial: dict[str, object] = {"actions": chosen, "limit": "", "expires": ""}
        if delegation.limit_minor and delegation.limit_currency:
            initial["limit"] = format_money(delegation.limit_minor, delegation.limit_currency)
        if delegation.expires_at:
            expires = delegation.expires_at.astimezone(UTC)
            initial |= {"expires": f"{expires:%Y-%m-%dT%H:%M}", "zone": "UTC"}
        return initial

    def is_same_as(self, delegation: Delegation) -> bool:
        """Tell whether the form asks for what is already granted. It shows expiry in minutes."""
        end = delegation.expires_at and delegation.expires_at.replace(second=0, microsecond=0)
        return self.grant == replace(agents.Grant.from_delegation(delegation), expires_at=end)


@role_required(Role.ADMIN)
@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(agents.everyone(), changes.PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": page, "entries": agents.entries(page)}
    return render(request, "approvals/administration/agents.html", context)


@role_required(Role.ADMIN)
@require_safe
def agent(request: SignedInRequest, name: str) -> HttpResponse:
    context = _agent_context(_find(name), request.user) | changes.history_context(
        request, history.of_agent(name)
    )
    return render(request, "approvals/administration/agent.html", context)


@role_required(Role.ADMIN)
def add(request: SignedInRequest) -> HttpResponse:
    form = AgentForm(changes.posted(request))

    def perform() -> HttpResponse:
        name, subject = form.cleaned_data["name"], form.cleaned_data["subject"]
        token = agents.add(name, subject, form.grant, actor=request.user)
        return _show_token(request, name, token)

    def as_plan() -> change_kinds.Kind:
        name, subject = form.cleaned_data["name"], form.cleaned_data["subject"].get_username()
        return change_kinds.AddAgent(agent=name, subject=subject, **vars(form.grant))

    return changes.form_page(request, "agent_add.html", form, perform, as_plan)


@role_required(Role.ADMIN)
def delegate(request: SignedInRequest, name: str) -> HttpResponse:
    events = history.of_agent(name)
    seen, entry = history.position(events), _find(name)
    initial = {"seen": seen, **DelegationForm.initial_from(entry.delegation)}
    form = DelegationForm(changes.posted(request), initial=initial)

    def perform() -> HttpResponse:
        if entry.status == "active" and form.is_same_as(entry.delegation):
            return _done(request, name, "The delegation is as it was, so its plans go on.")
        actor, seen = request.user, form.cleaned_data["seen"]
        agents.delegate(name, form.grant, actor=actor, seen=seen)
        return _done(request, name, "The new delegation is in force.")

    def as_plan() -> change_kinds.Kind:
        return change_kinds.Delegate(agent=name, **vars(form.grant))

    context = _agent_context(entry, request.user)
    return changes.form_page(request, "agent_delegate.html", form, perform, as_plan, **context)


@role_required(Role.ADMIN)
def change(request: SignedInRequest, name: str, change: str) -> HttpResponse:
    """Confirm and make a change that has no fields: "rotate", "suspend" or "revoke"."""
    events = history.of_agent(name)
    form = ChangeForm(changes.posted(request), initial={"seen": history.position(events)})

    def perform() -> HttpResponse:
        actor, seen = request.user, form.cleaned_data["seen"]
        if change == "rotate":
            return _show_token(request, name, agents.rotate(name, actor=actor, seen=seen))
        if change == "suspend":
            agents.revoke_delegation(name, actor=actor, seen=seen)
            return _done(request, name, f"{name} is suspended.")
        agents.revoke(name, actor=actor, seen=seen)
        return _done(request, name, f"{name} is revoked.")

    context = _agent_context(_find(name), request.user)
    as_plan = partial(change_kinds.ReplaceToken, agent=name) if change == "rotate" else None
    return changes.form_page(request, f"agent_{change}.html", form, perform, as_plan, **context)


@role_required(Role.ADMIN)
def collect_token(request: SignedInRequest, name: str) -> HttpResponse:
    form, name = forms.Form(changes.posted(request)), _find(name).agent.name

    def perform() -> HttpResponse:
        return _show_token(request, name, agents.collect_token(name, request.user))

    return changes.form_page(request, "agent_token.html", form, perform, name=name)


def _find(name: str) -> agents.Entry:
    try:
        return agents.entries([agents.find(name)])[0]
    except NotFound:
        raise Http404 from None


def _agent_context(entry: agents.Entry, reader: User) -> dict[str, object]:
    return {
        "entry": entry,
        "open_plans": agents.count_open_plans(entry.delegation, reader),
        "warnings": mistakes.in_delegation(entry.delegation),
    }


def _show_token(request: HttpRequest, name: str, token: str) -> HttpResponse:
    warnings = mistakes.in_delegation(_find(name).delegation)
    context = {"name": name, "token": token, "warnings": warnings}
    return render(request, "approvals/administration/token.html", context)


def _done(request: HttpRequest, name: str, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("approvals:agent", name)
