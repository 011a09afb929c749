"""The forms of reconciliation. They parse the input; `approvals.reconciliation` judges it."""

from datetime import timedelta
from typing import Any

from django import forms

from approvals import actions
from approvals.models import Correction
from approvals.models.reconciliation import day_of
from approvals.reconciliation import listing
from approvals.web.days import day_field
from effects import seam
from effects.errors import InvalidInput


def last_month() -> dict[str, Any]:
    """Return the days that a form for a period starts with."""
    last_day = day_of(seam.now()).replace(day=1) - timedelta(days=1)
    return {"first_day": last_day.replace(day=1), "last_day": last_day}


class Form(forms.Form):
    def add_invalid_input(self, error: InvalidInput) -> None:
        self.add_error(error.field if error.field in self.fields else None, str(error))


class RunForm(Form):
    action = forms.ChoiceField()
    first_day = day_field("First day")
    last_day = day_field("Last day")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        listed = [each for each in actions.current().values() if listing.can_list(each)]
        self.fields["action"] = forms.ChoiceField(choices=[(a.name, a.label) for a in listed])


class ExplanationForm(Form):
    explanation = forms.CharField(
        label="Explanation of the ticked findings",
        help_text="Why the difference is right, or what was done about it. It cannot be changed.",
        widget=forms.Textarea,
    )


class CorrectionForm(Form):
    outcome = forms.ChoiceField(
        label="What really happened?",
        widget=forms.RadioSelect,
        choices=[
            (Correction.Outcome.APPLIED.value, "It was applied"),
            (Correction.Outcome.NOT_APPLIED.value, "It was not applied"),
        ],
    )
    reason = forms.CharField(
        help_text="What you looked at, and what it showed.", widget=forms.Textarea
    )
    evidence = forms.CharField(
        help_text="A ticket, a statement line or a link that someone else can check."
    )


class SignOffForm(Form):
    run = forms.IntegerField(min_value=1, widget=forms.HiddenInput)
    note = forms.CharField(label="Note (optional)", required=False, widget=forms.Textarea)
