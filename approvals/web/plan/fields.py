"""Lays out JSON values as rows, so that no two different values look the same. Pure functions."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from effects import canonical
from effects.money import format_money, is_currency
from effects.text import counted

ABSENT: Any = object()
# Any more would leave a phone no room for the value. Deeper rows state their level in words.
MAX_INDENT = 4
_LIKE_ANOTHER_TYPE = re.compile(r"-?[0-9]+(\.[0-9]+)?|true|false|null|\[\]|\{\}")


@dataclass(frozen=True)
class Row:
    """One field. A list or an object is a row of its own, followed by its members one deeper."""

    name: str | int  # A key, or a place in a list counted from 1.
    depth: int
    text: str | None = None  # The value if it is text,
    literal: str | None = None  # or as JSON writes it if it is any other single value.
    money: str = ""
    remark: str = ""

    @property
    def in_list(self) -> bool:
        return isinstance(self.name, int)

    @property
    def indent(self) -> int:
        return min(self.depth, MAX_INDENT)


@dataclass(frozen=True)
class Change:
    name: str
    before: Any  # Either side may be ABSENT.
    after: Any

    @property
    def sentence(self) -> str:
        return f"{self.name} was {_quoted(self.before)} and is now {_quoted(self.after)}."


def rows(fields: Mapping[str, Any], money: tuple[str, str] | None = None) -> list[Row]:
    """Lay out every field in full. `money` names the amount and currency fields, as in `Action`."""
    return list(_members(fields, 0, money))


def comparison(
    before: Mapping[str, Any], after: Mapping[str, Any], money: tuple[str, str] | None
) -> list[tuple[list[Row], list[Row]]]:
    """Return the old and the new rows of each field that would be shown differently."""

    def field(name: str, fields: Mapping[str, Any]) -> list[Row]:
        if name not in fields:
            return [Row(name, 0, remark="absent")]
        return list(_rows(name, fields[name], 0, _money(name, fields, money)))

    pairs = ((field(name, before), field(name, after)) for name in sorted({*before, *after}))
    return [(old, new) for old, new in pairs if old != new]


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    pairs = (
        Change(name, before.get(name, ABSENT), after.get(name, ABSENT))
        for name in sorted({*before, *after})
    )
    # Compared as JSON, because to Python 1, 1.0 and true are equal.
    return [each for each in pairs if _quoted(each.before) != _quoted(each.after)]


def _members(
    fields: Mapping[str, Any], depth: int, money: tuple[str, str] | None = None
) -> Iterator[Row]:
    for name, value in fields.items():
        yield from _rows(name, value, depth, _money(name, fields, money))


def _rows(name: str | int, value: Any, depth: int, money: str = "") -> Iterator[Row]:
    if isinstance(value, dict):
        yield Row(name, depth, remark=counted(len(value), "field") if value else "empty object")
        yield from _members(value, depth + 1)
    elif isinstance(value, list):
        yield Row(name, depth, remark=counted(len(value), "item") if value else "empty list")
        for place, item in enumerate(value, 1):
            yield from _rows(place, item, depth + 1)
    elif isinstance(value, str):
        yield Row(name, depth, text=value, remark=", ".join(_remarks(value)))
    else:
        remark = "no value" if value is None else ""
        yield Row(name, depth, literal=json.dumps(value), money=money, remark=remark)


def _money(name: str, fields: Mapping[str, Any], money: tuple[str, str] | None) -> str:
    if money and name == money[0]:
        currency = fields.get(money[1])
    elif name.endswith("amount_minor"):
        currency = fields.get(name.removesuffix("amount_minor") + "currency")
    else:
        return ""
    if type(fields[name]) is int and isinstance(currency, str) and is_currency(currency.upper()):
        return format_money(fields[name], currency.upper())
    return ""


def _remarks(text: str) -> Iterator[str]:
    """Point out what a reader could miss in a text, or mistake it for."""
    if not text:
        yield "empty text"
    if _LIKE_ANOTHER_TYPE.fullmatch(text):
        yield "text"
    if leading := len(text) - len(text.lstrip(" ")):
        yield f"{'only' if leading == len(text) else 'starts with'} {counted(leading, 'space')}"
    if 0 < (trailing := len(text) - len(text.rstrip(" "))) < len(text):
        yield f"ends with {counted(trailing, 'space')}"
    if tabs := text.count("\t"):
        yield counted(tabs, "tab")
    if windows := text.count("\r\n"):
        yield counted(windows, "CRLF line end")
    if plain := text.count("\n") - windows:
        yield counted(plain, "line end")


def _quoted(value: Any) -> str:
    return "absent" if value is ABSENT else canonical.encode(value)
