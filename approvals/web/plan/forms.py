"""The forms for deciding a plan. They only parse input: `lifecycle.decide` judges it."""

from typing import Any

from django import forms
from django.http import QueryDict

from approvals.lifecycle.propose import MAX_NOTE_CHARACTERS
from approvals.models import Plan


class ReasonField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        # The stylesheet detects an empty box with :placeholder-shown.
        widget = forms.Textarea(attrs={"placeholder": " "})
        super().__init__(required=False, max_length=MAX_NOTE_CHARACTERS, widget=widget, **options)

    def to_python(self, value: Any) -> str:
        # A browser counts a line end as one character, and then sends two.
        return (super().to_python(value) or "").replace("\r\n", "\n")


class DecisionForm(forms.Form):
    digest = forms.CharField(required=False)  # A missing one is refused like any other wrong one.
    decision = forms.ChoiceField(
        choices=[(name, name) for name in ("approve", "decline", "take_back")],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose approve or decline."),
    )
    reason = ReasonField(help_text="Needed only for a decline, and then the agent is told it.")
    assertion = forms.CharField(required=False)
    stage = forms.CharField(required=False, strip=False)

    def __init__(self, plan: Plan | None = None, data: QueryDict | None = None) -> None:
        super().__init__(data)
        if plan and plan.is_administrative:
            self.fields["reason"].help_text = "Needed only for a decline. The other admins see it."

    def problem(self) -> str:
        """Say what is wrong, and put the focus in a refused reason."""
        if self.has_error("reason"):  # On a phone the form is several screens down.
            self.fields["reason"].widget.attrs["autofocus"] = True
        return " ".join(str(error) for errors in self.errors.values() for error in errors)

    def clean_stage(self) -> str | None:
        """Tell a plain rule's stage, whose name is empty, from a form that names no stage."""
        return self.cleaned_data["stage"] if "stage" in self.data else None


class QuestionForm(forms.Form):
    question = ReasonField(
        label="Your question", help_text="Asking decides nothing, and stops no clock."
    )


class AmendmentNoteForm(forms.Form):
    digest = forms.CharField(required=False)
    reason = ReasonField(help_text="Optional. It is recorded with the amendment.")


def suffix(plan: Plan) -> str:
    """End the names of a plan's elements and fields, since a sequence's page holds many plans."""
    return f"-{plan.role}-{plan.position}" if plan.sequence_id else ""
