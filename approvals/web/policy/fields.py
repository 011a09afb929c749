"""Form fields for a policy's values: money, hours, and names from a list."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from django import forms

from approvals.expressions import MAX_CHARACTERS
from approvals.policy import wording
from approvals.policy.parsing import MAX_QUORUM
from approvals.policy.rules import NAMES
from approvals.policy.stages import MAX_GROUP_CHARACTERS
from effects.contracts import MAX_SECONDS
from effects.errors import InvalidInput
from effects.money import is_currency, parse_money
from effects.text import visible

IN_HOURS = "Or with a unit, such as 90 seconds."

_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("min", "minute", "minutes"), 60),
    **dict.fromkeys(("", "h", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
# "1,500" and "1.500" are left out: each is one and a half to some readers, and 1500 to others.
_PERIOD = re.compile(
    r"(?![1-9]\d{0,2}\.\d{3}(?!\d))(\d{0,10}\.\d{1,6}|\d{1,10}(?:,\d{1,2})?)\s*([a-z]*)"
)


class HoursField(forms.Field):
    """Whole seconds. They are typed in hours, or with a unit, and shown without rounding."""

    def __init__(self, *, min_seconds: int = 1, **options: Any) -> None:
        super().__init__(**{"required": False, **options})
        self.min_seconds = min_seconds

    def prepare_value(self, value: int | str | None) -> str | None:
        if not isinstance(value, int):
            return value
        return wording.period(value).replace(",", "") if value % 3_600 else str(value // 3_600)

    def to_python(self, value: str | None) -> int | None:
        if not (text := (value or "").strip().lower()):
            return None
        if not (found := _PERIOD.fullmatch(text)) or found[2] not in _UNITS:
            raise forms.ValidationError("Enter hours, such as 12 or 0.5, or write 90 seconds.")
        seconds = Decimal(found[1].replace(",", ".")) * _UNITS[found[2]]
        if seconds % 1:
            raise forms.ValidationError("That is no whole number of seconds. Write it in minutes.")
        if seconds < self.min_seconds:
            raise forms.ValidationError(f"The shortest is {wording.period(self.min_seconds)}.")
        if seconds > MAX_SECONDS:
            raise forms.ValidationError(f"The longest is {wording.period(MAX_SECONDS)}.")
        return int(seconds)


def read_money(text: str, currency: str | None = None) -> tuple[int, str]:
    """Read an amount and its currency, which is the given one unless the text has a code."""
    codes = [word for word in re.findall("[A-Z]+", text.upper()) if is_currency(word)]
    if not (code := codes[0] if codes else currency):
        raise forms.ValidationError("Give the currency's code too, as in EUR 5,000.00.")
    try:
        return parse_money(text, code), code
    except InvalidInput as error:
        raise forms.ValidationError(error.message) from None


def choices(names: Iterable[str | None], blank: str | None = None) -> list[tuple[str, str]]:
    listed = [(name, visible(name)) for name in sorted({name for name in names if name})]
    return listed if blank is None else [("", blank), *listed]


def name_field() -> forms.Field:
    return forms.CharField(help_text="People and agents see it.")


def ticks_field(label: str, help_text: str) -> forms.Field:
    return forms.MultipleChoiceField(
        label=label, help_text=help_text, required=False, widget=forms.CheckboxSelectMultiple
    )


def new_group_field(label: str) -> forms.Field:
    return forms.CharField(label=label, required=False, max_length=MAX_GROUP_CHARACTERS)


def quorum_field(help_text: str = "") -> forms.Field:
    return forms.IntegerField(
        label="Approvals needed",
        help_text=help_text,
        required=False,
        min_value=1,
        max_value=MAX_QUORUM,
    )


def expression_field(label: str, help_text: str) -> forms.Field:
    attrs = {"class": "expression", "spellcheck": "false", "autocapitalize": "off", "dir": "ltr"}
    return forms.CharField(
        label=label,
        help_text=help_text,
        required=False,
        max_length=2 * MAX_CHARACTERS,  # A browser sends each line end as two characters.
        widget=forms.Textarea(attrs),
    )


def condition_field() -> forms.Field:
    return expression_field("Further condition", f"In CEL. It can use {', '.join(NAMES)}.")
