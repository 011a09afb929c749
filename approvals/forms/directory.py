"""The forms of the agents and people pages. They read what was typed; the directory judges it."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib.auth import get_user_model
from django.core.validators import MaxValueValidator
from django.utils import timezone

from approvals import actions
from approvals.directory import agents, people
from approvals.models import Delegation
from approvals.policy import revisions
from approvals.policy.parsing import PolicyError
from effects.errors import InvalidInput
from effects.money import format_money, is_currency, parse_money
from effects.text import visible
from effects.web.roles import Role

EVERY_ACTION = "*"
ROLES = {
    Role.APPROVER: "Approver: decides plans",
    Role.OPERATOR: "Operator: settles unknown outcomes, pauses sending",
    Role.AUDITOR: "Auditor: reads the history and exports evidence",
    Role.ADMIN: "Admin: changes the policy, agents and people",
}
_AS_TYPED = {"autocapitalize": "off", "autocomplete": "off", "spellcheck": "false"}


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
        widget=forms.TextInput(attrs=_AS_TYPED),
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
        widget=forms.TextInput(attrs=_AS_TYPED),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["subject"] = PersonChoice(
            label="Acts for", help_text="This person can never approve the agent's plans."
        )
        self.order_fields(self.field_order)


class DelegationForm(GrantForm, ChangeForm):
    @staticmethod
    def showing(delegation: Delegation) -> dict[str, object]:
        initial: dict[str, object] = {"actions": delegation.actions or [EVERY_ACTION]}
        if delegation.limit_minor and delegation.limit_currency:
            initial["limit"] = format_money(delegation.limit_minor, delegation.limit_currency)
        if delegation.expires_at:
            expires = delegation.expires_at.astimezone(UTC)
            initial |= {"expires": f"{expires:%Y-%m-%dT%H:%M}", "zone": "UTC"}
        return initial

    def repeats(self, delegation: Delegation) -> bool:
        """Whether it asks for what is granted already, to the minute that the form can show."""
        end = delegation.expires_at and delegation.expires_at.replace(second=0, microsecond=0)
        return self.grant == replace(agents.Grant.of(delegation), expires_at=end)


class MembershipForm(forms.Form):
    email = forms.EmailField(
        label="E-mail address (optional)", help_text="Where notifications go.", required=False
    )
    roles = forms.TypedMultipleChoiceField(
        required=False,
        coerce=Role,
        widget=forms.CheckboxSelectMultiple,
        choices=[(role.value, words) for role, words in ROLES.items()],
    )
    groups = forms.MultipleChoiceField(
        help_text="A rule of the policy can ask for approvers from one group.",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    group = forms.CharField(
        label="New group (optional)", required=False, widget=forms.TextInput(attrs=_AS_TYPED)
    )
    field_order = ["name", "email", "roles", "groups", "group"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if known := sorted({*people.groups_in_use(), *_groups_of_policy()}):
            self.fields["groups"].choices = [(name, visible(name)) for name in known]  # type: ignore[attr-defined]
        else:
            del self.fields["groups"]

    @property
    def membership(self) -> dict[str, Any]:
        cleaned = self.cleaned_data
        groups = [*cleaned.get("groups", ()), *filter(None, [cleaned["group"]])]
        return {"roles": cleaned["roles"], "groups": groups, "email": cleaned["email"]}


def _groups_of_policy() -> Iterable[str]:
    try:
        rules = revisions.policy_of(revisions.active()).rules
    except PolicyError:
        return ()
    return (rule.group for rule in rules if rule.group and ":" not in rule.group)


class NewPersonForm(MembershipForm):
    name = forms.CharField(
        label="Username",
        help_text="With no spaces. It cannot be changed.",
        widget=forms.TextInput(attrs=_AS_TYPED),
    )


class PersonForm(MembershipForm, ChangeForm):
    pass


def _day(label: str, help_text: str = "") -> forms.DateField:
    return forms.DateField(
        label=label,
        help_text=help_text,
        input_formats=["%Y-%m-%d"],  # 01/02 is another day in another country.
        validators=[MaxValueValidator(date(9000, 1, 1), "That is too far away.")],
        widget=forms.DateInput(attrs={"type": "date"}),
    )


class StandInForm(ZonedForm):
    first_day = _day("First day")
    last_day = _day("Last day", "Up to midnight at the end of it, in the time zone below.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["absent"] = PersonChoice(Role.APPROVER, label="Approver who is away")
        self.fields["person"] = PersonChoice(label="Stand-in")
        self.order_fields(["absent", "person", "first_day", "last_day", "zone"])

    @property
    def period(self) -> tuple[datetime, datetime]:
        first, last = self.cleaned_data["first_day"], self.cleaned_data["last_day"]
        start = datetime.combine(first, time(), self.chosen_zone)
        return start, datetime.combine(last + timedelta(days=1), time(), self.chosen_zone)
