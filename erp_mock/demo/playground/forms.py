from django import forms

from effects.errors import InvalidInput
from effects.money import parse_money
from erp_mock.demo.playground import board, moves
from erp_mock.models import Supplier


def _suppliers() -> list[tuple[str, str]]:
    return [(each.id, f"{each.id} · {each.name}") for each in Supplier.objects.all()]


class TicketForm(forms.Form):
    ticket = forms.RegexField(r"\A[0-9a-f]{8}\Z")


class StepForm(TicketForm):
    step = forms.ChoiceField(choices=[(name, name) for name in moves.STEPS])


class OrderForm(TicketForm):
    supplier = forms.ChoiceField(choices=_suppliers, initial=moves.TRIAL_SUPPLIER)
    amount = forms.CharField(
        label="Amount in EUR",
        initial="1,200.00",
        max_length=40,
        widget=forms.TextInput({"inputmode": "decimal"}),
    )

    def clean_amount(self) -> int:
        try:
            return parse_money(self.cleaned_data["amount"], "EUR")
        except InvalidInput as error:
            raise forms.ValidationError(error.message) from None


class FaultForm(forms.Form):
    fault = forms.ChoiceField(label="On the next write, the ERP", choices=board.FAULTS.items())


class SupplierForm(forms.Form):
    supplier = forms.ChoiceField(choices=_suppliers)
    change = forms.ChoiceField(choices=[(name, name) for name in ("block", "unblock", "account")])
