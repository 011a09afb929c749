"""The form that settles an operation. It parses the input; the ledger accepts or refuses it."""

from typing import Any

from django import forms

from effects import canonical
from effects.contracts import MAX_NAME_CHARACTERS
from effects.errors import InvalidInput
from effects.ledger import values
from effects.ledger.resolutions import Verdict


class SettleForm(forms.Form):
    attempts_seen = forms.IntegerField(min_value=0, widget=forms.HiddenInput)
    move = forms.ChoiceField(
        label="What did you find at the provider?",
        widget=forms.RadioSelect,
        choices=[
            (Verdict.CONFIRM.value, "It was applied: confirm it"),
            (Verdict.REJECT.value, "It was not applied: reject it"),
            (Verdict.RETRY.value, "It was not applied: authorise a retry"),
        ],
    )
    reason = forms.CharField(
        help_text="What you looked at, and what it showed.",
        max_length=values.MAX_REMARK_CHARACTERS,
        widget=forms.Textarea,
    )
    evidence_reference = forms.CharField(
        help_text="A ticket, a statement line or a link that someone else can check.",
        max_length=values.MAX_REMARK_CHARACTERS,
    )
    provider_operation_id = forms.CharField(
        label="The provider's ID for it (optional)",
        required=False,
        empty_value=None,
        max_length=MAX_NAME_CHARACTERS,
    )
    output = forms.CharField(
        label="Result as JSON (optional)",
        help_text="The caller gets this as the provider's answer.",
        required=False,
        widget=forms.Textarea(attrs={"spellcheck": "false"}),
    )
    sender_stopped = forms.BooleanField(
        label="I have made sure that every earlier sender has stopped.", required=False
    )

    def clean_output(self) -> Any:
        text = self.cleaned_data["output"]
        if not text or self.cleaned_data.get("move") != Verdict.CONFIRM:
            return None
        try:
            return canonical.parse(text.encode())
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from error
