"""How a single value is shown in an input, and how what was typed there is read. Pure."""

import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from approvals.pointers import ABSENT
from effects import canonical
from effects.errors import InvalidInput
from effects.money import decimals_of, format_money, parse_money

# Digits, perhaps grouped by spaces, and decimals after a point or a comma.
_NUMBER = re.compile(r"([+-]?)(\d{1,3}(?:[ ']\d{3})+|\d*)(?:[.,](\d+))?")
# To some readers a thousand times what it is to others.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_DECIMAL = re.compile(r"-?[0-9]+(?:\.([0-9]+))?")


class Kind(Enum):
    TEXT = auto()
    CHOICE = auto()
    INTEGER = auto()
    NUMBER = auto()
    MONEY = auto()  # In minor units, and typed as on an invoice.
    JSON = auto()  # Neither the schema nor the value gives it a shape.
    OBJECT = auto()
    LIST = auto()


_KIND_OF_TYPE = {
    "string": Kind.TEXT,
    "boolean": Kind.CHOICE,
    "integer": Kind.INTEGER,
    "number": Kind.NUMBER,
    "object": Kind.OBJECT,
    "array": Kind.LIST,
}
_KIND_OF_VALUE = {
    str: Kind.TEXT,
    bool: Kind.CHOICE,
    int: Kind.NUMBER,
    float: Kind.NUMBER,
    dict: Kind.OBJECT,
    list: Kind.LIST,
}


def kind_of(schema: Mapping[str, Any], value: Any, example: Any) -> Kind:
    """Go by the schema if the value fits it, or else by the value, or by a like one elsewhere."""
    if "const" in schema or schema.get("enum"):
        return Kind.CHOICE
    is_empty = value is ABSENT or value is None
    declared = _KIND_OF_TYPE.get(
        str(schema.get("type", "object" if "properties" in schema else ""))
    )
    found = _KIND_OF_VALUE.get(type(example))
    fits = is_empty or (declared, found) == (Kind.INTEGER, Kind.NUMBER)
    kind = declared if declared and fits else found
    if kind in (Kind.LIST, Kind.OBJECT) and not (example and found is kind):
        members = schema.get("items" if kind is Kind.LIST else "additionalProperties")
        has_shape = schema.get("properties") or (isinstance(members, dict) and members)
        return kind if has_shape else Kind.JSON
    return kind or Kind.JSON


@dataclass(frozen=True)
class Cell:
    kind: Kind
    value: Any  # What the plan has, or ABSENT.
    if_emptied: Any  # ABSENT, None or "".
    currency: str = ""  # The plan's, if the value is money in minor units.

    @property
    def shown(self) -> str:
        if self.value is ABSENT or (self.value is None and self.if_emptied is None):
            return ""
        if self.kind is Kind.TEXT:
            return self.value or ""
        if self.kind is Kind.MONEY:
            return format_money(self.value, self.currency).partition(" ")[2]
        if self.kind is Kind.CHOICE:
            return json.dumps(self.value)
        return json.dumps(self.value, indent=2, ensure_ascii=False)

    def is_edited(self, typed: str | None) -> bool:
        """Compare with what was shown. A browser rewrites line ends, so they do not count."""
        return typed is not None and unix_newlines(typed) != unix_newlines(self.shown)

    def read(self, typed: str, currency: str = "") -> Any:
        """Return the value that was typed. `currency` is the one that the amended plan has."""
        if "\x00" in typed:
            raise InvalidInput("Null characters are not allowed.")
        typed = unix_newlines(typed)
        if not (typed if self.kind is Kind.TEXT else typed.strip()):
            return self.if_emptied
        if self.kind is Kind.MONEY:
            return parse_money(typed, currency, signed=True)
        if self.kind is Kind.TEXT:
            return typed.replace("\n", "\r\n") if "\r\n" in self.shown else typed
        if self.kind in (Kind.INTEGER, Kind.NUMBER):
            return self._number(typed)
        return _json(typed)

    def same_figure_in(self, currency: str) -> int:
        """Keep the figure that was shown when the currency, and so the minor unit, is changed."""
        written = self.shown.replace(",", "")
        # One more zero keeps "2.000" from being taken for thousands.
        return parse_money(
            written + ("0" if decimals_of(self.currency) == 3 else ""), currency, signed=True
        )

    def _number(self, typed: str) -> Any:
        figure = _plain_digits(typed)
        if _AMBIGUOUS.fullmatch(figure) and (self.kind is Kind.INTEGER or "," in figure):
            thousands, decimals = re.sub("[.,]", "", figure), figure.replace(",", ".")
            if self.kind is Kind.NUMBER:
                raise InvalidInput(f"Did you mean {thousands} or {decimals}? Type it that way.")
            raise InvalidInput(f"Enter a whole number with no separator, such as {thousands}.")
        if (parts := _NUMBER.fullmatch(figure)) and (parts[2] or parts[3]):
            whole = re.sub("[ ']", "", parts[2]).lstrip("0") or "0"
            figure = parts[1].lstrip("+") + whole + (f".{parts[3]}" if parts[3] else "")
        try:
            return _json(figure if parts else typed)
        except canonical.NotJSON:
            if self.kind is Kind.INTEGER:
                raise InvalidInput("Enter a whole number such as 1200.") from None
            raise InvalidInput("Enter a number such as 1200.5, with no grouping.") from None


def as_plain_decimal(typed: str, currency: str) -> str:
    """Rewrite money for a provider that counts in major units: "12 500,00 €" as "12500.00"."""
    plain = _PLAIN_DECIMAL.fullmatch(typed.strip())
    if not typed.strip() or (plain and (len(plain[1] or "") != 3 or decimals_of(currency) >= 3)):
        return typed.strip()
    written = format_money(parse_money(typed, currency, signed=True), currency)
    return written.partition(" ")[2].replace(",", "")


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _json(typed: str) -> Any:
    value = canonical.parse(typed.strip().encode())
    canonical.refuse_rounded(value)
    return value


def _plain_digits(typed: str) -> str:
    """Normalise what keyboards and spreadsheets vary: digits, spaces, the minus and a BOM."""
    text = typed.translate(str.maketrans("\ufeff\u2212\u2019\uff0c\uff0e", " -',."))
    return " ".join("".join(str(unicodedata.decimal(each, each)) for each in text).split())
