"""The forms that settle operations. They parse the input; the ledger accepts or refuses it."""

from typing import Any

from django import forms

from effects import canonical
from effects.contracts import MAX_NAME_CHARACTERS
from effects.desk.resolving import Decision
from effects.errors import InvalidInput
from effects.ledger import values
from effects.ledger.resolutions import Statement, Verdict


class StatementForm(forms.Form):
    reason = forms.CharField(
        help_text="What you looked at, and what it showed.",
        max_length=values.MAX_REMARK_CHARACTERS,
        widget=forms.Textarea,
    )
    evidence_reference = forms.CharField(
        help_text="A ticket, a statement line or a link that someone else can check.",
        max_length=values.MAX_REMARK_CHARACTERS,
    )
    sender_stopped = forms.BooleanField(
        label="I have made sure that every earlier sender has stopped.", required=False
    )

    def statement(self, verdict: Verdict, actor: str) -> Statement:
        typed, not_applied = self.cleaned_data, verdict is not Verdict.CONFIRM
        return Statement(
            actor,
            typed["reason"],
            typed["evidence_reference"],
            sender_stopped=not_applied and typed["sender_stopped"],
            probe_optional=not_applied and typed.get("probe_optional", False),
        )

    def add_invalid_input(self, error: InvalidInput) -> None:
        self.add_error(error.field if error.field in self.fields else None, str(error))


class BatchForm(StatementForm):
    probe_optional = forms.BooleanField(
        label="If the provider is busy or stops answering, decide without asking it.",
        help_text="Otherwise the operations that it cannot be asked about stay as they are.",
        required=False,
    )

    def decision(self, verdict: Verdict, actor: str) -> Decision:
        return Decision(verdict, actor, self.statement(verdict, actor))


class SettleForm(StatementForm):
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

    def leave_out_retry(self) -> None:
        """Stop offering a retry. One that is sent anyway gets the ledger's own refusal."""
        widget = self.fields["move"].widget
        widget.choices = [each for each in widget.choices if each[0] != Verdict.RETRY]

    def clean_output(self) -> Any:
        text = self.cleaned_data["output"]
        if not text or self.cleaned_data.get("move") != Verdict.CONFIRM:
            return None
        try:
            return canonical.parse(text.encode())
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from error

    def decision(self, actor: str) -> Decision:
        typed, verdict = self.cleaned_data, Verdict(self.cleaned_data["move"])
        statement = self.statement(verdict, actor)
        if verdict is not Verdict.CONFIRM:
            return Decision(verdict, actor, statement)
        return Decision(verdict, actor, statement, typed["output"], typed["provider_operation_id"])
