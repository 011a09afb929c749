"""Form fields and the confirmation page that the agents, people and passkeys pages share."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone

from approvals import history
from approvals.administration import agreement
from approvals.administration.actors import NeedsAgreement
from approvals.administration.change_kinds import ActivatePolicy, Kind
from approvals.authority import admins
from approvals.policy.parsing import PolicyError
from approvals.statuses import Status
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.models import Event
from effects.text import visible
from effects.web.roles import Role

PAGE_SIZE = 50
EVENTS_PER_PAGE = 20
AS_TYPED = {"autocapitalize": "off", "autocomplete": "off", "spellcheck": "false"}


class ChangeForm(forms.Form):
    """Carries the `history.position` of when it was opened, so that a stale form is refused."""

    seen = forms.IntegerField(min_value=0, widget=forms.HiddenInput)

    def show_present_values(self) -> None:
        """Put `initial` in place of what a stale form held, and list what that replaces.

        Saving it again then undoes nobody's change. A reload sends the old form, and is refused.
        """
        held = {field.name: _as_text(field) for field in self.visible_fields()}
        self.data = {field.name: field.data for field in self} | dict(self.initial)
        if replaced := [
            f"{str(field.label).removesuffix(' (optional)')}: {held[field.name] or 'none'}."
            for field in self.visible_fields()
            if held[field.name] != _as_text(field)
        ]:
            advice = "The form now shows the present values. Yours had:"
            self.add_error(None, " ".join([advice, *replaced]))


def _as_text(field: forms.BoundField) -> str:
    if isinstance(field.field, forms.MultipleChoiceField):
        choices: Any = field.field.choices
        return "; ".join(str(label) for value, label in choices if value in field.data)
    return field.data or ""


class PersonChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def __init__(self, role: Role | None = None, **options: Any) -> None:
        model = get_user_model()
        active = model._default_manager.filter(is_active=True).order_by(model.USERNAME_FIELD)
        choices = active.filter(groups__name=role.group_name) if role else active
        super().__init__(choices, empty_label="Choose a person", **options)

    def label_from_instance(self, obj: Any) -> str:
        return visible(obj.get_username())


@cache
def _zones() -> list[tuple[str, str]]:
    names = sorted(name for name in available_timezones() if "/" in name and "Etc/" not in name)
    return [(name, name.replace("_", " ")) for name in ("UTC", *names)]


class ZonedForm(forms.Form):
    """A form whose dates and times are read in the time zone chosen in it."""

    zone = forms.ChoiceField(label="Time zone", choices=_zones)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.is_bound and "zone" not in self.initial:
            self.fields["zone"].widget.attrs["data-own-zone"] = True  # For zone.js.

    @property
    def chosen_zone(self) -> ZoneInfo:
        name = self.data.get("zone", "")
        return ZoneInfo(name if name in dict(_zones()) else "UTC")

    def full_clean(self) -> None:
        with timezone.override(self.chosen_zone):
            super().full_clean()


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def form_page(
    request: HttpRequest,
    template: str,
    form: forms.Form,
    perform: Callable[[], HttpResponse],
    as_plan: Callable[[], Kind] | None = None,
    /,
    **context: object,
) -> HttpResponse:
    """Show the form, or call `perform` if it is valid. A refusal is shown on the filled-in form.

    Where one admin may not do that alone, the change that `as_plan` gives is put to the others.
    """
    status = 422 if form.is_bound else 200
    if form.is_valid():
        try:
            return _perform_or_ask(request, form, perform, as_plan)
        except InvalidInput as error:
            if error.field in form.fields:
                message = error.message
                form.add_error(error.field, message if message[0].isupper() else f"This {message}.")
            else:
                form.add_error(None, str(error))
        except Refused as refusal:
            status = 409
            form.add_error(None, str(refusal))
            if refusal.code == "changed_meanwhile" and isinstance(form, ChangeForm):
                form.show_present_values()
    context |= {"form": form, "asks": bool(as_plan) and admins.must_agree()}
    context["quorum"] = admins.quorum() if context["asks"] else None
    return render(request, f"approvals/administration/{template}", context, status=status)


def _perform_or_ask(
    request: HttpRequest,
    form: forms.Form,
    perform: Callable[[], HttpResponse],
    as_plan: Callable[[], Kind] | None,
) -> HttpResponse:
    try:
        return perform()
    except NeedsAgreement:
        if as_plan is None:
            raise
    return _ask_admins(request, as_plan(), form.cleaned_data.get("seen"))


def activate_policy(request: HttpRequest, text: str, based_on: int) -> HttpResponse:
    """Activate the text, or put it to the other admins.

    Raises `Refused` if another revision has been activated since, and otherwise `PolicyError`.
    """
    change = ActivatePolicy(text=text)
    try:
        try:
            messages.success(request, change.apply(cast(User, request.user), based_on))
        except NeedsAgreement:
            return _ask_admins(request, change, based_on)
    except CounterfoilError as error:
        if error.code == "policy_changed":
            raise
        raise PolicyError(str(error)) from error
    return redirect("approvals:policy")


def _ask_admins(request: HttpRequest, change: Kind, seen: int | None) -> HttpResponse:
    plan = agreement.submit(change, cast(User, request.user), seen)
    if plan.status == Status.AWAITING_APPROVAL:
        messages.info(request, "You have asked for this change. Your approval counts as the first.")
    return redirect(plan)


def history_context(request: HttpRequest, events: QuerySet[Event]) -> dict[str, Any]:
    """Build the context of `_history.html`."""
    shown = Paginator(events, EVENTS_PER_PAGE).get_page(request.GET.get("page"))
    return {"page": shown, "history": [history.describe(event) for event in shown]}
