from typing import Any

from django import forms

from approvals.audit.records import Scope
from approvals.audit.search import Query
from approvals.statuses import Status
from effects.errors import InvalidInput
from effects.money import is_currency, parse_money


def _day(label: str) -> forms.DateField:
    # ISO alone: 01/02/2026 is two different days to two different auditors.
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput(attrs={"type": "date"}),
        error_messages={"invalid": "Enter a day such as 2026-01-31."},
    )


def _text(label: str, **attributes: str) -> forms.CharField:
    widget = forms.TextInput(attrs=attributes)
    return forms.CharField(label=label, required=False, max_length=255, widget=widget)


class PeriodForm(forms.Form):
    since = _day("From (UTC)")
    until = _day("To (UTC)")

    def clean(self) -> dict[str, Any]:
        try:
            self.scope = Scope(None, self.cleaned_data.get("since"), self.cleaned_data.get("until"))
        except InvalidInput as error:
            self.add_error("until", str(error))
        return self.cleaned_data


class SearchForm(PeriodForm):
    operation = _text("ID or reference")
    person = _text("Person")
    agent = _text("Agent")
    payee = _text("Payee")
    status = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((s.value, s.replace("_", " ").capitalize()) for s in Status)],
    )
    least = _text("Amount from", inputmode="decimal")
    most = _text("Amount to", inputmode="decimal")
    currency = _text("Currency", autocapitalize="characters")

    field_order = ["operation", "person", "agent", "payee", "status", "currency", "least", "most"]

    def clean_currency(self) -> str:
        currency: str = self.cleaned_data["currency"].upper()
        if currency and not is_currency(currency):
            raise forms.ValidationError("Enter a code such as EUR.")
        return currency

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        currency = data.get("currency")
        typed = {name: data.pop(name, "") for name in ("least", "most")}
        if currency == "" and any(typed.values()):
            self.add_error("currency", "Amounts compare within one currency. Name it.")
        for name, text in typed.items():
            try:
                if text and currency:
                    data[name] = parse_money(text, currency)
            except InvalidInput as error:
                self.add_error(name, str(error))
        if data.get("least", 0) > data.get("most", float("inf")):
            self.add_error("most", "This is less than the amount before it.")
        return data

    @property
    def query(self) -> Query:
        return Query(**self.cleaned_data)
