"""The forms of a cap, and of how many admins must agree to a change."""

from typing import Any

from django import forms
from django.http import QueryDict

from approvals.policy import wording
from approvals.policy.parsing import MAX_QUORUM
from approvals.policy.rules import Cap, Per, Policy, Then
from approvals.web.policy.fields import HoursField, name_field, read_money, ticks_field
from approvals.web.policy.table_form import TableForm, one_or_more, writes
from effects.money import format_money


class CapForm(TableForm):
    kind = "cap"
    sources = {"currency": ("total",), "total_minor": ("total",)}

    name = name_field()
    action = ticks_field("Actions", "They share the total. With none ticked, every action.")
    total = forms.CharField(help_text="Such as EUR 10,000.00. Other currencies are not counted.")
    window_seconds = HoursField(
        label="Within, in hours", help_text="It rolls: 24 is the last 24 hours.", required=True
    )
    per = forms.ChoiceField(
        label="One total",
        widget=forms.RadioSelect,
        choices=[(per.value, words.capitalize()) for per, words in wording.SCOPES.items()],
    )
    then = forms.ChoiceField(
        label="Beyond that",
        widget=forms.RadioSelect,
        choices=[(Then.ASK.value, "Ask: a person decides"), (Then.DENY.value, "Deny")],
    )

    def __init__(self, data: QueryDict | None, policy: Policy, cap: Cap | None) -> None:
        initial: dict[str, Any] = {"window_seconds": 86_400, "per": Per.AGENT, "then": Then.ASK}
        if cap:
            total = format_money(cap.total_minor, cap.currency)
            initial = {**vars(cap), "action": cap.actions, "total": total}
        super().__init__(data, initial, policy)
        self.offer_actions(action for action in writes() if action.money)

    def clean_total(self) -> tuple[int, str]:
        return read_money(self.cleaned_data["total"], self.initial.get("currency"))

    def read(self, cleaned: dict[str, Any]) -> dict[str, Any]:
        total_minor, currency = cleaned["total"]
        return {
            "name": cleaned["name"],
            "action": one_or_more(cleaned["action"]),
            "per": cleaned["per"],
            **({} if currency == self.initial.get("currency") else {"currency": currency}),
            "total_minor": total_minor,
            "window_seconds": cleaned["window_seconds"],
            "then": cleaned["then"],
        }


class AdministrationForm(TableForm):
    kind = "administration"

    quorum = forms.IntegerField(
        label="Admins who must agree",
        help_text="To each change of the policy, people or agents. Its author counts as one.",
        min_value=1,
        max_value=MAX_QUORUM,
    )

    def __init__(self, data: QueryDict | None, policy: Policy) -> None:
        super().__init__(data, {"quorum": policy.admin_quorum or 1}, policy)

    def read(self, cleaned: dict[str, Any]) -> dict[str, Any]:
        return {"quorum": cleaned["quorum"]}
