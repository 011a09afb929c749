"""The form that selects several plans, for their page and its passkey challenge."""

from typing import Any

from django import forms

from approvals.web.plan.forms import ReasonField
from effects import canonical

# About as many as a person can check on one page.
MAX_PLANS = 50


class SelectionField(forms.Field):
    """Reads values of the form "ID DIGEST" into a dict of digests by ID."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> dict[str, str]:
        pairs = (canonical.storable(each).partition(" ") for each in value or ())
        digests = {plan_id: digest for plan_id, _, digest in pairs}
        if len(digests) > MAX_PLANS:
            raise forms.ValidationError(f"Select at most {MAX_PLANS} plans at a time.")
        return digests


class StagesField(forms.Field):
    """Reads values of the form "ID STAGE" into a dict of the stages' names by ID."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> dict[str, str]:
        return {key: name for key, _, name in (each.partition(" ") for each in value or ())}


class BatchForm(forms.Form):
    plan = SelectionField(error_messages={"required": "Select at least one plan first."})
    stage = StagesField(required=False)
    reason = ReasonField(help_text="Optional. It is recorded with each plan.")
    assertion = forms.CharField(required=False)
