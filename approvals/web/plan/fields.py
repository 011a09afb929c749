"""Lays out JSON values as rows, so that no two different values look the same. Pure functions."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from approvals import recheck, traits
from approvals.actions import Action
from approvals.pointers import ABSENT as ABSENT
from effects import canonical
from effects.errors import InvalidInput
from effects.money import format_money, is_currency
from effects.text import counted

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
    money: str = ""  # The value as an amount,
    in_minor_units: bool = True  # and whether the value counts that amount's minor units.
    remark: str = ""
    is_default: bool = False  # It is not in the plan, and the provider will assume it.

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


def rows(fields: Mapping[str, Any], action: Action | None = None) -> list[Row]:
    """Lay out every field in full. If the action counts in minor units, so does `amount_minor`."""
    return list(
        _members(fields, fields, 0, action is not None and traits.of(action).money_is_minor)
    )


def argument_rows(arguments: Mapping[str, Any], action: Action | None) -> list[Row]:
    """Lay out a plan's arguments, with its amount and the defaults of those that are left out."""
    if action is None:
        return rows(arguments)
    complete = traits.of(action).with_defaults(arguments)
    minor = traits.of(action).money_is_minor
    laid_out = list(_members(arguments, complete, 0, minor))
    with suppress(InvalidInput):  # An earlier plan may not suit this version of the action.
        if action.money and (amount := action.amount_of(complete)):
            place = [(row.name, row.depth) for row in laid_out].index((action.money[0], 0))
            # The amount says how the value is read, so it needs no remark that it is text.
            laid_out[place] = replace(
                laid_out[place], money=format_money(*amount), in_minor_units=minor, remark=""
            )
    return laid_out


def comparison(before: list[Row], after: list[Row]) -> list[tuple[list[Row], list[Row]]]:
    """Return the old and the new rows of each top-level field that is shown differently."""
    old, new = _by_field(before), _by_field(after)
    absent = {name: [Row(name, 0, remark="absent")] for name in sorted({*old, *new})}
    pairs = zip((absent | old).values(), (absent | new).values(), strict=True)
    return [(was, now) for was, now in pairs if was != now]


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    pairs = (
        Change(name, before.get(name, ABSENT), after.get(name, ABSENT))
        for name in sorted({*before, *after})
    )
    # Compared as JSON, because to Python 1, 1.0 and true are equal.
    return [each for each in pairs if not recheck.same(each.before, each.after)]


def _by_field(laid_out: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in laid_out:
        if row.depth == 0:
            group = groups[str(row.name)] = []
        group.append(row)
    return groups


def _members(
    given: Mapping[str, Any], complete: Mapping[str, Any], depth: int, minor: bool
) -> Iterator[Row]:
    """Lay out an object. `complete` is the same object with its defaults."""
    for name, value in {**given, **{k: v for k, v in complete.items() if k not in given}}.items():
        first, *members = _rows(name, value, complete.get(name, value), depth, minor)
        money = _money_by_name(name, complete) if minor else ""
        yield replace(first, money=money, is_default=name not in given)
        yield from members


def _rows(name: str | int, value: Any, complete: Any, depth: int, minor: bool) -> Iterator[Row]:
    if isinstance(value, dict):
        yield Row(name, depth, remark=counted(len(value), "field") if value else "empty object")
        yield from _members(value, complete, depth + 1, minor)
    elif isinstance(value, list):
        yield Row(name, depth, remark=counted(len(value), "item") if value else "empty list")
        for index, item in enumerate(value):
            yield from _rows(index + 1, item, complete[index], depth + 1, minor)
    elif isinstance(value, str):
        yield Row(name, depth, text=value, remark=", ".join(_remarks(value)))
    else:
        remark = "no value" if value is None else ""
        yield Row(name, depth, literal=json.dumps(value), remark=remark)


def _money_by_name(name: str, fields: Mapping[str, Any]) -> str:
    if not name.endswith("amount_minor") or type(fields.get(name)) is not int:
        return ""
    currency = fields.get(name.removesuffix("amount_minor") + "currency")
    if isinstance(currency, str) and is_currency(currency.upper()):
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
