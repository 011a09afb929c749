"""The expressions that the policy's forms write, and reading them back. Pure.

An expression is read back only if it means exactly what the form would write.
"""

import json
import re
from dataclasses import dataclass
from typing import Self

from approvals.expressions import EACH, closing, tokens
from effects.money import MAX_AMOUNT_MINOR, is_currency

# These two match tokens that are joined by single spaces.
_ABOVE = re.compile(r'currency ([!=]) = "([A-Z]{3})" (\| \||& &) amount_minor > (\d{1,19})', re.A)
_PER_VALUE = re.compile(
    r"""(?: \[ | arguments(?P<list>(?:\ \.\ \w+)+)\ \.\ map\ \(\ (?P<item>\w+)\ , )
    \ (?: (?P<prefix>"(?:[^"\\]|\\["\\])*")\ \+\ )?
    (?P<number>string\ \(\ )? (?(list)(?P=item)|arguments) (?P<fields>(?:\ \.\ \w+)*)
    (?(number)\ \)) \ (?(list)\)|\])""",
    re.VERBOSE | re.ASCII,
)
_BOTH = re.compile(r"\(([^()]*)\)\s*&&\s*(\(.*\))", re.DOTALL)


@dataclass(frozen=True)
class Above:
    """The condition "only above this amount"."""

    minor: int
    currency: str
    # Nothing is converted, so wherever the condition adds a check, other currencies get it too.
    or_other_currency: bool = True

    @property
    def source(self) -> str:
        test = '!= "{}" ||' if self.or_other_currency else '== "{}" &&'
        return f"currency {test.format(self.currency)} amount_minor > {self.minor}"

    @classmethod
    def read(cls, source: str) -> Self | None:
        found = _ABOVE.fullmatch(" ".join(tokens(source)))
        if not found or not is_currency(found[2]) or int(found[4]) > MAX_AMOUNT_MINOR:
            return None
        above = cls(int(found[4]), found[2], found[1] == "!")
        return above if tokens(above.source) == tokens(source) else None


def join_condition(above: Above | None, rest: str) -> str:
    if not above or not rest:
        return above.source if above else rest
    end = "\n" if "//" in rest else ""  # A comment would swallow the bracket.
    return f"({above.source}) && ({rest}{end})"


def split_condition(source: str) -> tuple[Above | None, str]:
    """Take apart what `join_condition` wrote. Any other condition is all `rest`."""
    if "//" not in source and (above := Above.read(source)):
        return above, ""
    if (both := _BOTH.fullmatch(source)) and (above := Above.read(both[1])):
        words = tokens(both[2])
        if closing(words, 0) == len(words) - 1:
            return above, both[2][1:-1].strip()
    return None, source


@dataclass(frozen=True)
class GroupPerValue:
    """The groups "one for each value of this argument, with this prefix"."""

    path: tuple[str, ...]  # Such as `("lines", EACH, "cost_centre")`.
    prefix: str = ""
    is_number: bool = False

    @property
    def source(self) -> str:
        outer, is_list, inner = ".".join(("arguments", *self.path)).partition(f".{EACH}")
        value = f"item{inner}" if is_list else outer
        name = f"string({value})" if self.is_number else value
        if self.prefix:
            name = f"{json.dumps(self.prefix, ensure_ascii=False)} + {name}"
        return f"{outer}.map(item, {name})" if is_list else f"[{name}]"

    @classmethod
    def read(cls, source: str) -> Self | None:
        if not (found := _PER_VALUE.fullmatch(" ".join(tokens(source)))):
            return None
        outer = [*re.findall(r"\w+", found["list"]), EACH] if found["list"] else []
        path = (*outer, *re.findall(r"\w+", found["fields"]))
        prefix = json.loads(found["prefix"] or '""', strict=False)
        return cls(path, prefix, bool(found["number"])) if path else None
