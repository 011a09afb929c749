"""Form fields and the confirmation page that the agents, people and passkeys pages share."""

from collections.abc import Callable
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone

from approvals import history
from effects.errors import InvalidInput, Refused
from effects.models import Event
from effects.text import visible
from effects.web.roles import Role

AS_TYPED = {"autocapitalize": "off", "autocomplete": "off", "spellcheck": "false"}


class ChangeForm(forms.Form):
    """Carries how far the history went when the page was opened. See `history.position`."""

    seen = forms.IntegerField(min_value=0, widget=forms.HiddenInput)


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
    """Its dates and times are read in the zone that it names."""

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


PAGE_SIZE = 50
EVENTS_PER_PAGE = 20


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST.copy() if request.method == "POST" else None


def page(
    request: HttpRequest,
    template: str,
    form: Form,
    perform: Callable[[], HttpResponse],
    events: QuerySet[Event] | None = None,
    /,
    **context: object,
) -> HttpResponse:
    """Show the form, or `perform` it. A refusal comes back on the form, with what was typed.

    `events` is the history that a `ChangeForm` must not overtake.
    """
    status = 422 if form.is_bound else 200
    if form.is_valid():
        try:
            return perform()
        except InvalidInput as error:
            _show(form, error)
        except Refused as refusal:
            status = 409
            form.add_error(None, str(refusal))
            if refusal.code == "changed_meanwhile" and events is not None:
                # Now they know. A reload still sends the old position, and is refused again.
                form.data["seen"] = history.position(events)  # type: ignore[index]
    return render(
        request, f"approvals/administration/{template}", {"form": form, **context}, status=status
    )


def told(request: HttpRequest, events: QuerySet[Event]) -> dict[str, Any]:
    """The context of `_history.html`."""
    shown = Paginator(events, EVENTS_PER_PAGE).get_page(request.GET.get("page"))
    return {"page": shown, "history": [history.describe(event) for event in shown]}


def _show(form: Form, error: InvalidInput) -> None:
    if error.field in form.fields:
        words = error.message
        form.add_error(error.field, words if words[0].isupper() else f"This {words}.")
    else:
        form.add_error(None, str(error))
