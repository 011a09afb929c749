"""Finds the value that a refusal names, and words it for the person who typed it. Pure.

An agent is told the pattern that it must match. A person is told what to change.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from django.utils.text import get_text_list

from approvals.connectors.schemas import patterns
from approvals.pointers import ABSENT
from approvals.web.plan.editing.cells import Kind
from approvals.web.plan.editing.nodes import Node
from approvals.web.plan.editing.results import Results
from effects.errors import InvalidInput
from effects.money import format_money
from effects.text import counted, pieces, visible
from effects.validation import BrokenRule, field_path

_MOST_CHOICES = 12
# Pydantic's names for JSON Schema's rules. Those of its types are in _TYPES.
_KEYWORDS = {
    "greater_than": "exclusiveMinimum",
    "greater_than_equal": "minimum",
    "less_than": "exclusiveMaximum",
    "less_than_equal": "maximum",
    "missing": "required",
    "multiple_of": "multipleOf",
    "string_pattern_mismatch": "pattern",
    "string_too_long": "maxLength",
    "string_too_short": "minLength",
    "too_long": "maxItems",
    "too_short": "minItems",
    "literal_error": "enum",
    "union_tag_invalid": "enum",
    "union_tag_not_found": "anyOf",
}
_BOUNDS = {
    "exclusiveMaximum": "must be less than {}",
    "exclusiveMinimum": "must be more than {}",
    "maximum": "must be at most {}",
    "minimum": "must be at least {}",
    "multipleOf": "must be a multiple of {}",
}
_COUNTS = {
    "maxItems": ("can have at most {}", "line"),
    "minItems": ("needs at least {}", "line"),
    "maxLength": ("can have at most {}", "character"),
    "minLength": ("needs at least {}", "character"),
    "maxProperties": ("can have at most {}", "field"),
    "minProperties": ("needs at least {}", "field"),
    "decimal_max_digits": ("can have at most {}", "digit"),
    "decimal_max_places": ("can have at most {}", "decimal place"),
    "decimal_whole_digits": ("can have at most {} before the decimal point", "digit"),
}
_FIXED = {
    "required": "must be filled in",
    "uniqueItems": "has the same line twice",
    "anyOf": "is none of the kinds of value that the action takes here",
    "oneOf": "mixes values of which the action takes only one",
    "not": "is a value that the action does not take",
    "contains": "lacks a line that the action requires",
    "minContains": "lacks a line that the action requires",
    "maxContains": "has too many lines of one kind",
    "timezone_aware": "needs a time zone, as in 2026-03-31T14:30:00+01:00",
    "timezone_naive": "cannot have a time zone",
    "date_past": "must be in the past",
    "datetime_past": "must be in the past",
    "date_future": "must be in the future",
    "datetime_future": "must be in the future",
}
# By JSON Schema's type or format, or by what a pydantic error has before "_type" or "_parsing".
_TYPES = {
    **dict.fromkeys(("integer", "int"), "a whole number such as 1200"),
    **dict.fromkeys(("number", "float", "decimal"), "a number such as 1200.5"),
    **dict.fromkeys(("boolean", "bool"), "yes or no"),
    **dict.fromkeys(("array", "list", "set", "frozen_set", "tuple"), "a list"),
    **dict.fromkeys(("object", "dict", "model", "dataclass"), "a set of named fields"),
    **dict.fromkeys(("email", "idn-email"), "an email address such as name@example.com"),
    **dict.fromkeys(("date", "date_from_datetime"), "a date such as 2026-03-31"),
    **dict.fromkeys(("datetime", "datetime_from_date"), "a time such as 2026-03-31T14:30:00Z"),
    "string": "text",
    "null": "empty",
    "time": "a time of day such as 14:30",
    "time_delta": "a duration such as PT1H30M",
    "url": "a web address such as https://example.com/page",
    "uuid": "a UUID such as 123e4567-e89b-12d3-a456-426614174000",
    "ipv4": "an IP address such as 192.0.2.1",
    "ipv6": "an IP address such as 2001:db8::1",
    "json-pointer": "a path such as /lines/0",
    "relative-json-pointer": "a path such as 1/lines",
}
# One class of characters, repeated: the pattern of most identifiers.
_ONE_CLASS = re.compile(r"\^(\[(?!\^)[^\]]+\]|\\[dw])(?:[+*]|\{(\d+)(,(\d*))?\})\$")


def explain(error: InvalidInput, root: Node, results: Results) -> tuple[Node, str]:
    """Return the node that is refused, or the root if none is named, and a sentence about it."""
    path = re.sub(r"\[(\d+)\]", r".\1", error.field or "").removeprefix("arguments").lstrip(".")
    node, rest = _node_at(root, path, results)
    words = _plain_words(error, results.currency_of(node) if node.kind is Kind.MONEY else "")
    if error.field and words[:1].islower():
        steps = rest.split(".") if rest and (node.kind is Kind.JSON or node is root) else []
        within = [f"line {int(step) + 1}" if step.isdecimal() else step for step in steps]
        subject = ", ".join(within if node is root else [node.label, *within])
        words = f"{subject or 'The plan'} {words}"
    return node, words if words.endswith((".", "?", "!")) else f"{words}."


def _node_at(node: Node, path: str, results: Results) -> tuple[Node, str]:
    """Follow a refusal's path as far as it leads. It counts only the lines that are left."""
    if not (path and node.children):
        return node, path
    if node.kind is Kind.LIST:
        kept = (each for each in node.children if results.of(each) is not ABSENT)
        members = [(str(index), each) for index, each in enumerate(kept)]
    else:  # The longest first, as a key may hold a dot.
        keyed = ((field_path("", each.new_key), each) for each in node.children)
        members = sorted(keyed, key=lambda pair: -len(pair[0]))
    for step, member in members:
        if f"{path}.".startswith(f"{step}."):
            return _node_at(member, path[len(step) + 1 :], results)
    if node.parent is None:
        return node, path
    return _node_at(node, path.partition(".")[2], results)  # Pydantic names a union's branch.


def _limit(limit: Any, currency: str) -> str:
    if not (isinstance(limit, int | float) and limit == int(limit)):
        return str(limit)
    return format_money(int(limit), currency) if currency else str(int(limit))


def _plain_words(error: InvalidInput, currency: str) -> str:
    if not isinstance(error, BrokenRule):
        return error.message
    rule, demand, given = _KEYWORDS.get(error.rule, error.rule), error.demand, error.given
    if rule in _BOUNDS:
        return _BOUNDS[rule].format(_limit(demand, currency))
    if rule in _COUNTS:
        wording, noun = _COUNTS[rule]
        return wording.format(counted(int(demand), "field" if isinstance(given, dict) else noun))
    if rule in _FIXED:
        return _FIXED[rule]
    if rule == "pattern":
        with patterns.time_limit():
            return _mismatch(str(demand), str(given))
    if rule in ("enum", "const"):
        return f"must be {_choices([demand] if rule == 'const' else demand)}"
    kinds = demand if rule in ("type", "format") else re.sub("_(type|parsing)$", "", rule)
    wanted = [_TYPES.get(each, "") for each in (kinds if isinstance(kinds, list) else [kinds])]
    if not all(wanted):
        return error.message
    if rule != "type" and isinstance(given, str) and (stray := _stray_space(given)):
        return f"{stray}. It must be {get_text_list([*wanted], 'or')}"
    return f"must be {get_text_list([*wanted], 'or')}"


def _mismatch(written: str, text: str) -> str:
    """Name the slip whose correction would fit the pattern, or else what the pattern asks for."""
    pattern = patterns.translated(written)
    if not text:
        return _FIXED["required"]
    if patterns.is_valid(pattern):
        for corrected, slip in _corrections(text):
            if corrected != text and patterns.matches(pattern, corrected):
                return slip
        if simple := _ONE_CLASS.fullmatch(written):
            return _outside_the_class(simple, text)
    return "is not written in the way that the action requires"


def _corrections(text: str) -> Iterator[tuple[str, str]]:
    yield text.strip(), f"{_stray_space(text)}. Remove it"
    yield "".join(text.split()), "cannot contain spaces"
    drawn = "".join(piece for piece, hidden in pieces(text) if not hidden)
    yield drawn.strip(), f"holds a hidden character: {visible(text[:80])}. Type it afresh"
    yield text.upper(), "must be in capital letters"
    yield text.lower(), "must be in small letters"


def _outside_the_class(simple: re.Match[str], text: str) -> str:
    allowed, least, comma, most = simple.groups()
    one = patterns.translated(f"^{allowed}$")
    for character in dict.fromkeys(text):
        if not patterns.matches(one, character):
            name = "spaces" if character == " " else f'"{visible(character)}"'
            return f"cannot contain {name}"
    length = least if not comma else f"{least} to {most}" if most else f"at least {least}"
    return f"must have {length} characters, and has {len(text):,}"


def _stray_space(text: str) -> str:
    for end, character in (("ends", text[-1:]), ("starts", text[:1])):
        if character.isspace():
            name = {"\t": "a tab", "\n": "a line end"}.get(character, "a space")
            return f"{end} with {name}"
    return ""


def _choices(allowed: Any) -> str:
    if not isinstance(allowed, list):  # Pydantic has listed them already.
        return str(allowed)[:300]
    if len(allowed) > _MOST_CHOICES:
        return f"one of the {len(allowed)} values that the action lists"
    written = [json.dumps(each, ensure_ascii=False) for each in allowed]
    return str(get_text_list([*written], "or") or "left out")
