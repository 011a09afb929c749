"""The forms that upload a statement and map its columns."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.utils.text import capfirst

from approvals import actions
from approvals.actions import Action
from approvals.reconciliation import runs
from approvals.reconciliation.statements import columns, files
from approvals.reconciliation.statements.columns import CHOICES, Mapping
from approvals.reconciliation.statements.sheets import Sheet
from approvals.web.days import day_field
from effects.errors import InvalidInput
from effects.text import visible

_COLUMN_LABELS = {
    "id": "The destination's reference",
    "key": "Provider key",
    "amount_minor": "Or the amount in minor units",
    "debit": "Or debits",
    "credit": "And credits",
    "side": "Debit or credit mark",
    "reversal": "Reversal mark",
}
_ANSWER_LABELS = {
    "dates": "Order of a date",
    "decimal": "Decimal mark",
    "payments": "This action's rows",
    "opposite": "Rows of the other sign",
}


class UploadForm(forms.Form):
    action = forms.ChoiceField()
    first_day = day_field("First day")
    last_day = day_field("Last day")
    file = forms.FileField(
        label="Statement",
        help_text=f"CSV or Excel (.xlsx) up to {files.MAX_BYTES // files.MIB} MiB, "
        f"or camt.053 up to {files.MAX_XML_BYTES // files.MIB} MiB.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        writes = [each for each in actions.current().values() if not each.read_only]
        choices = [(each.name, visible(each.label)) for each in writes]
        unchosen = [("", "Choose an action")] if len(choices) != 1 else []
        self.fields["action"] = forms.ChoiceField(choices=unchosen + choices)

    def clean(self) -> None:
        if self.errors:
            return
        days = self.cleaned_data["last_day"] - self.cleaned_data["first_day"]
        if not 0 <= days.days < runs.MAX_DAYS:
            self.add_error("last_day", f"A period has from 1 to {runs.MAX_DAYS} days.")
            return
        try:
            self.statement = files.load(self.cleaned_data["file"].name, self.cleaned_data["file"])
        except InvalidInput as error:
            self.add_error("file", error.message)


class MappingForm(forms.Form):
    """A field for each entry of a mapping, under the same name."""

    def __init__(self, data: Any, action: Action, sheet: Sheet) -> None:
        super().__init__(data, prefix="map")
        names = [(name, visible(name)) for name in sheet.columns]
        arguments = columns.arguments_of(action)
        for field in columns.fields_of(action):
            label = capfirst(arguments.get(field, field).replace("_", " "))
            self._add(field, _COLUMN_LABELS.get(field, label), "None", names)
        self.columns = [self[field] for field in self.fields]
        for field in _ANSWER_LABELS if action.money else ["dates"]:
            self._add(field, _ANSWER_LABELS[field], "As the file shows", CHOICES[field].items())
        if action.money:
            label = "Currency, if the file names none"
            self.fields["in_currency"] = forms.CharField(label=label, required=False, max_length=3)
        self.answers = [self[field] for field in self.fields if field in columns.ANSWERS]

    @classmethod
    def filled_with(cls, mapping: Mapping, action: Action, sheet: Sheet) -> "MappingForm":
        return cls({f"map-{field}": value for field, value in mapping.items()}, action, sheet)

    def _add(self, field: str, label: Any, none: str, choices: Iterable[tuple[str, str]]) -> None:
        self.fields[field] = forms.ChoiceField(
            label=label, choices=[("", none), *choices], required=False
        )
