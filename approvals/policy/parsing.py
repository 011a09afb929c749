"""Reading a policy file. Whatever is not understood is an error, never ignored. Pure."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from typing import Any, NoReturn, TypeVar

from approvals import textfiles
from approvals.actions import Action
from approvals.policy.rules import DEFAULT_EXPIRES_SECONDS, Cap, Per, Policy, Rule, Then
from effects.canonical import MAX_INTEGER_BITS, storable
from effects.contracts import MAX_SECONDS
from effects.errors import InvalidInput
from effects.money import MAX_AMOUNT_MINOR, is_currency
from effects.text import visible

E = TypeVar("E", bound=StrEnum)
T = TypeVar("T", Rule, Cap)

MAX_POLICY_BYTES = 256 * 1024
MAX_FILE_BYTES = textfiles.longest_file(MAX_POLICY_BYTES)
MAX_QUORUM = 100
_ASKING_KEYS = ("group", "quorum", "passkey", "hold_seconds")
_MATCHING_KEYS = ("action", "agent", "arguments", "currency", "up_to_minor")
_RULE_KEYS = ("name", "then", "expires_seconds", *_MATCHING_KEYS, *_ASKING_KEYS)
_CAP_KEYS = ("name", "then", "action", "per", "currency", "total_minor", "window_seconds")


class PolicyError(InvalidInput):
    code = "policy_invalid"


def normalise(source: str | bytes) -> str:
    """The text as it is stored: the same whichever editor saved it."""
    try:
        return textfiles.read(source, "The policy", MAX_POLICY_BYTES)
    except InvalidInput as error:
        raise PolicyError(error.message) from None


def parse(text: str, actions: Mapping[str, Action] | None = None) -> Policy:
    """Read normalised text. Given the actions, also check every name that refers to one."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = f"The policy is not valid TOML: {error}.{_advice(text, str(error))}"
        raise PolicyError(visible(problem)) from None
    _Table("The policy", document, ("rule", "cap"), actions)
    return Policy(
        _each(document, "rule", _RULE_KEYS, _rule, actions),
        _each(document, "cap", _CAP_KEYS, _cap, actions),
    )


def _advice(text: str, error: str) -> str:
    """Quote the faulty line, and name the slips that a word processor or a habit makes."""
    if not (place := re.search(r"\(at line (\d+), column \d+\)$", error)):
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip(" \t")
    advice = f" The line reads: {line[:120]}"
    if re.search(r"=\s*[\u2018-\u201f]", line):
        return f'{advice} (use straight quotes, as in "text")'
    if re.search(r"=\s*\d+[,.' ]\d", line):
        return f"{advice} (write numbers as 500000 or 500_000)"
    return advice


class _Table:
    def __init__(
        self,
        where: str,
        values: dict[str, Any],
        keys: Collection[str],
        actions: Mapping[str, Action] | None,
    ) -> None:
        self.where, self.values, self.known_actions = where, values, actions
        for key in values:
            self.require_known("key", key, keys)

    def fail(self, problem: str) -> NoReturn:
        raise PolicyError(visible(f"{self.where}: {problem}"))

    def require_known(self, kind: str, name: str, known: Collection[str]) -> None:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known) or 'none'}."
            self.fail(f'unknown {kind} "{name}". {hint}')

    def need(self, *keys: str) -> None:
        for key in keys:
            if key not in self.values:
                self.fail(f"{key} is required.")

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        if value is None:
            return None
        if not isinstance(value, str) or not value.strip() or storable(value) != value:
            self.fail(f"{key} must be text in quotes, and not empty.")
        return value.strip()

    def texts(self, key: str) -> tuple[str, ...]:
        if key not in self.values:
            return ()
        values = _listed(self.values[key])
        if not values or not all(isinstance(each, str) and each.strip() for each in values):
            self.fail(f"{key} must be a name in quotes, or a list of them.")
        return tuple(each.strip() for each in values)

    def number(self, key: str, least: int, most: int, default: int = 0) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or not least <= value <= most:
            unit = " It counts minor units: EUR 5.00 is 500." if key.endswith("_minor") else ""
            self.fail(
                f"{key} must be a whole number from {least} to {most:,}, without quotes.{unit}"
            )
        return value

    def choice(self, key: str, choices: Collection[E]) -> E:
        self.need(key)
        word = (self.text(key) or "").lower()
        self.require_known(f"value of {key}", word, choices)
        return next(choice for choice in choices if choice == word)

    def currency(self) -> str | None:
        code = self.text("currency")
        if code is not None and not (code.isascii() and is_currency(code.upper())):
            self.fail(f'"{code}" is not an ISO 4217 currency code.')
        return code and code.upper()

    def actions(self) -> tuple[tuple[str, ...], list[Action]]:
        """The names given, and the actions that they cover where those are known."""
        names = self.texts("action")
        if self.known_actions is None:
            return names, []
        for name in names:
            self.require_known("action", name, self.known_actions)
        return names, [self.known_actions[name] for name in names or self.known_actions]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _each(
    document: dict[str, Any],
    kind: str,
    keys: Collection[str],
    build: Callable[[_Table], T],
    actions: Mapping[str, Action] | None,
) -> tuple[T, ...]:
    tables = document.get(kind, [])
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise PolicyError(f"Start each {kind} with [[{kind}]], in double brackets.")
    built: dict[str, T] = {}
    for number, values in enumerate(tables, 1):
        title = f' ("{values["name"]}")' if isinstance(values.get("name"), str) else ""
        table = _Table(f"{kind.capitalize()} {number}{title}", values, keys, actions)
        table.need("name")
        item = build(table)
        if built.setdefault(item.name, item) is not item:
            table.fail(f"an earlier {kind} has the same name.")
    return tuple(built.values())


def _rule(table: _Table) -> Rule:
    then = table.choice("then", list(Then))
    for key in _ASKING_KEYS:
        if key in table.values and then is not Then.ASK:
            table.fail(f'{key} has no effect unless then = "ask".')
    passkey = table.values.get("passkey", False)
    if not isinstance(passkey, bool):
        table.fail("passkey must be true or false, without quotes.")
    up_to_minor = None
    if "up_to_minor" in table.values:
        if "currency" not in table.values:
            table.fail("up_to_minor needs a currency.")
        up_to_minor = table.number("up_to_minor", 0, MAX_AMOUNT_MINOR)
    names, covered = table.actions()
    rule = Rule(
        name=table.text("name") or "",
        then=then,
        actions=names,
        agents=table.texts("agent"),
        arguments=_argument_values(table, covered),
        currency=table.currency(),
        up_to_minor=up_to_minor,
        group=table.text("group"),
        quorum=table.number("quorum", 1, MAX_QUORUM, default=1),
        passkey=passkey,
        hold_seconds=table.number("hold_seconds", 0, MAX_SECONDS),
        expires_seconds=table.number("expires_seconds", 1, MAX_SECONDS, DEFAULT_EXPIRES_SECONDS),
    )
    if rule.hold_seconds >= rule.expires_seconds:
        table.fail("hold_seconds must be less than expires_seconds, or every plan would expire.")
    return rule


def _argument_values(table: _Table, covered: list[Action]) -> dict[str, tuple[Any, ...]]:
    wanted = table.values.get("arguments", {})
    if not isinstance(wanted, dict):
        table.fail('arguments must be a table, such as { supplier_id = "SUP-42" }.')
    declared = sorted({name for each in covered for name in each.schema().get("properties", {})})
    for name, value in wanted.items():
        if covered:
            table.require_known("argument", name, declared)
        if value == [] or not all(map(_is_plain, _listed(value))):
            table.fail(f"arguments.{name} must be text, a whole number, true, false or a list.")
    return {name: tuple(_listed(value)) for name, value in wanted.items()}


def _is_plain(value: object) -> bool:
    if isinstance(value, int):
        return value.bit_length() <= MAX_INTEGER_BITS
    return isinstance(value, str)


def _cap(table: _Table) -> Cap:
    table.need("currency", "total_minor", "window_seconds")
    per = table.choice("per", list(Per))
    names, covered = table.actions()
    for action in covered if names else ():
        if action.money is None:
            table.fail(f"{action.name} has no amount to cap.")
        if per is Per.PAYEE and action.payee is None:
            table.fail(f"{action.name} has no payee to count by.")
    return Cap(
        name=table.text("name") or "",
        then=table.choice("then", [Then.ASK, Then.DENY]),
        per=per,
        currency=table.currency() or "",
        total_minor=table.number("total_minor", 0, MAX_AMOUNT_MINOR),
        window_seconds=table.number("window_seconds", 1, MAX_SECONDS),
        actions=names,
    )
