"""The inbox's search and filters."""

from datetime import datetime
from typing import Any

from django import forms
from django.db.models import QuerySet

from approvals import actions
from approvals.models import Agent, Plan
from approvals.pages import inbox
from approvals.statuses import Status


class FilterForm(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=300,
        widget=forms.TextInput({"type": "search", "placeholder": "Payee, amount, ID or note"}),
    )
    action = forms.ChoiceField(required=False)
    agent = forms.ChoiceField(required=False)
    status = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((s.value, s.replace("_", " ").capitalize()) for s in Status)],
    )
    order = forms.ChoiceField(
        label="Sort", required=False, choices=[("", "Expiring first"), ("newest", "Newest first")]
    )

    def __init__(self, data: Any, *, waiting: bool) -> None:
        super().__init__(data)
        del self.fields["status" if waiting else "order"]
        choices = {
            "action": [(name, action.label) for name, action in actions.current().items()],
            "agent": list(Agent.objects.order_by("name").values_list("name", "name")),
        }
        for name, options in choices.items():
            self.fields[name] = forms.ChoiceField(required=False, choices=[("", "Any"), *options])

    def narrow(self, plans: QuerySet[Plan], now: datetime) -> QuerySet[Plan]:
        """A filter that cannot be read finds nothing, and the form says why."""
        if not self.is_valid():
            return plans.none()
        wanted = self.cleaned_data
        plans = plans.filter(**{name: wanted[name] for name in ("action", "agent") if wanted[name]})
        if wanted.get("status"):
            plans = inbox.with_status(plans, wanted["status"], now)
        if wanted.get("order"):
            plans = plans.order_by("-created_at", "id")
        return inbox.matching(plans, wanted["q"])
