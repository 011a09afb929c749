"""Reads a policy file. Whatever is not understood is an error, never ignored. Pure."""

import re
import tomllib
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Any, TypeVar

from pydantic import Field, PlainValidator

from approvals import tomlfiles
from approvals.actions import Action
from approvals.expressions import Condition, Expression
from approvals.policy.rules import DEFAULT_EXPIRES_SECONDS, NAMES, Cap, Per, Policy, Rule, Then
from approvals.policy.stages import CONFIRMATION, StageRule
from approvals.tomlfiles import Table, require_known
from effects.canonical import MAX_INTEGER_BITS, storable
from effects.contracts import MAX_SECONDS
from effects.errors import InvalidInput
from effects.money import MAX_AMOUNT_MINOR, is_currency
from effects.text import visible

T = TypeVar("T", Rule, StageRule, Cap)
Actions = Mapping[str, Action] | None

MAX_POLICY_BYTES = 256 * 1024
MAX_FILE_BYTES = tomlfiles.longest_file(MAX_POLICY_BYTES)
MAX_QUORUM = 100
MAX_STAGES = 20
MIN_REMIND_SECONDS = 60
_HINTS = {
    "arguments": ' Write it as { supplier_id = "SUP-42" }.',
    **dict.fromkeys(("up_to_minor", "total_minor"), " It counts minor units: EUR 5.00 is 500."),
}


class PolicyError(InvalidInput):
    code = "policy_invalid"


def normalise(source: str | bytes) -> str:
    """Return the text as it is stored, which is the same whichever editor saved it."""
    try:
        return tomlfiles.normalise(source, "The policy", MAX_POLICY_BYTES)
    except InvalidInput as error:
        raise PolicyError(error.message) from None


def parse(text: str, actions: Actions = None) -> Policy:
    """Read normalised text. Given the actions, also check every name that refers to one."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = f"The policy is not valid TOML: {error}.{_advice(text, str(error))}"
        raise PolicyError(visible(problem)) from None
    try:
        for key in document:
            require_known("key", key, ("rule", "cap", "administration"))
        administration = document.get("administration")
        admin_quorum = None if administration is None else _admin_quorum(administration)
    except InvalidInput as error:
        raise PolicyError(f"The policy: {error}") from None
    rules = _each(document, "rule", lambda values: _rule(values, actions))
    return Policy(rules, _each(document, "cap", lambda values: _cap(values, actions)), admin_quorum)


def _advice(text: str, error: str) -> str:
    """Quote the faulty line, and point out common mistakes such as curly quotes."""
    if not (place := re.search(r"\(at line (\d+), column \d+\)$", error)):
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip(" \t")
    advice = f" The line reads: {line[:120]}"
    if re.search(r"=\s*[\u2018-\u201f]", line):
        return f'{advice} (use straight quotes, as in "text")'
    if re.search(r"=\s*\d+[,.' ]\d", line):
        return f"{advice} (write numbers as 500000 or 500_000)"
    return advice


def _each(
    parent: dict[str, Any], header: str, build: Callable[[dict[str, Any]], T]
) -> tuple[T, ...]:
    """Build every rule, stage or cap, and name the one that has a mistake."""
    kind = header.rpartition(".")[2]
    tables = parent.get(kind, [])
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise PolicyError(f"Start each {kind} with [[{header}]], in double brackets.")
    built: dict[str, T] = {}
    for number, values in enumerate(tables, 1):
        try:
            item = build(values)
            if built.setdefault(item.name, item) is not item:
                raise InvalidInput(f"an earlier {kind} has the same name")
        except InvalidInput as error:
            title = f' ("{values["name"]}")' if isinstance(values.get("name"), str) else ""
            problem = str(error) if str(error).endswith((".", "?")) else f"{error}."
            problem += _HINTS.get(error.field or "", "")
            raise PolicyError(visible(f"{kind.capitalize()} {number}{title}: {problem}")) from None
    return tuple(built.values())


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or storable(value) != value:
        raise ValueError("must be text in quotes, and not empty")
    return value.strip()


def _names(value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(each, str) and each.strip() for each in names):
        raise ValueError("must be a name in quotes, or a list of them")
    return tuple(each.strip() for each in names)


def _argument_values(value: Any) -> tuple[str | int, ...]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(
        isinstance(each, str) or (isinstance(each, int) and each.bit_length() <= MAX_INTEGER_BITS)
        for each in values
    ):
        raise ValueError("must be text, a whole number, true, false or a list")
    return tuple(values)


def _currency(value: object) -> str:
    code = _text(value)
    if not (code.isascii() and is_currency(code.upper())):
        raise ValueError(f'"{code}" is not an ISO 4217 currency code')
    return code.upper()


def _one_of(*choices: StrEnum) -> PlainValidator:
    def choose(value: object) -> StrEnum:
        word = _text(value).lower()
        require_known("value", word, choices)
        return next(choice for choice in choices if choice == word)

    return PlainValidator(choose)


Text = Annotated[str, PlainValidator(_text)]
Names = Annotated[tuple[str, ...], PlainValidator(_names)]
Currency = Annotated[str, PlainValidator(_currency)]
Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT_MINOR)]


class _RuleTable(Table):
    name: Text
    then: Annotated[Then, _one_of(*Then)]
    actions: Names = Field((), alias="action")
    agents: Names = Field((), alias="agent")
    arguments: dict[str, Annotated[Any, PlainValidator(_argument_values)]] = {}
    currency: Currency | None = None
    up_to_minor: Amount | None = None
    group: Text | None = None
    quorum: int = Field(1, ge=1, le=MAX_QUORUM)
    passkey: bool = False
    hold_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    expires_seconds: int = Field(DEFAULT_EXPIRES_SECONDS, ge=1, le=MAX_SECONDS)
    when: Text | None = None
    private: bool = False
    stage: Any = None  # Read as `_StageTable`s.


class _StageTable(Table):
    name: Text
    group: Text | None = None
    groups: Text | None = None
    quorum: int = Field(1, ge=1, le=MAX_QUORUM)
    when: Text | None = None
    remind_seconds: int | None = Field(None, ge=MIN_REMIND_SECONDS, le=MAX_SECONDS)
    fallback_group: Text | None = None
    fallback_seconds: int | None = Field(None, ge=1, le=MAX_SECONDS)


class _AdministrationTable(Table):
    quorum: int = Field(ge=1, le=MAX_QUORUM)


class _CapTable(Table):
    name: Text
    then: Annotated[Then, _one_of(Then.ASK, Then.DENY)]
    actions: Names = Field((), alias="action")
    per: Annotated[Per, _one_of(*Per)]
    currency: Currency
    total_minor: Amount
    window_seconds: int = Field(ge=1, le=MAX_SECONDS)


def _rule(values: dict[str, Any], actions: Actions) -> Rule:
    table = dict(_RuleTable.read(values))
    del table["stage"]
    table["when"] = table["when"] and Condition(table["when"], NAMES, "when")
    rule = Rule(**table, stages=_each(values, "rule.stage", _stage))
    for key in ("group", "quorum", "stage"):
        if key in values and rule.then is not Then.ASK:
            raise InvalidInput(f'{key} has no effect unless then = "ask"')
    for key in ("passkey", "hold_seconds"):
        if key in values and rule.then not in (Then.ASK, Then.CONFIRM):
            raise InvalidInput(f'{key} has no effect unless then = "ask" or "confirm"')
    if rule.stages and values.keys() & {"group", "quorum"}:
        raise InvalidInput("a rule with stages has no group or quorum. Put them in a stage")
    if "stage" in values and not 1 <= len(rule.stages) <= MAX_STAGES:
        raise InvalidInput(f"must have from 1 to {MAX_STAGES} stages, if it has any")
    if rule.up_to_minor is not None and rule.currency is None:
        raise InvalidInput("up_to_minor needs a currency")
    if rule.hold_seconds >= rule.expires_seconds:
        raise InvalidInput(
            "hold_seconds must be less than expires_seconds, or every plan would expire"
        )
    if covered := _look_up(rule.actions or tuple(actions or ()), actions):
        declared = {name for each in covered for name in each.schema().get("properties", {})}
        for name in rule.arguments:
            require_known("argument", name, sorted(declared))
    return rule


def _stage(values: dict[str, Any]) -> StageRule:
    if isinstance(values.get("groups"), list):
        raise InvalidInput("""groups is an expression in quotes, such as '["legal", "tax"]'""")
    table = _StageTable.read(values)
    if table.name == CONFIRMATION.name:
        raise InvalidInput('that name is kept for the stage of then = "confirm"')
    if table.group and table.groups:
        raise InvalidInput("give group or groups, not both")
    if (table.fallback_group is None) != (table.fallback_seconds is None):
        raise InvalidInput("give fallback_group and fallback_seconds together")
    compiled: dict[str, Any] = {
        "when": table.when and Condition(table.when, NAMES, "when"),
        "groups": table.groups and Expression(table.groups, NAMES, "groups"),
    }
    return StageRule(**dict(table) | compiled)


def _admin_quorum(values: object) -> int:
    if not isinstance(values, dict):
        raise InvalidInput("write [administration] in single brackets, with quorum = 2 under it.")
    try:
        return _AdministrationTable.read(values).quorum
    except InvalidInput as error:
        raise InvalidInput(f"under [administration], {error}") from None


def _cap(values: dict[str, Any], actions: Actions) -> Cap:
    cap = Cap(**dict(_CapTable.read(values)))
    for action in _look_up(cap.actions, actions):
        if action.money is None:
            raise InvalidInput(f"{action.name} has no amount to cap")
        if cap.per is Per.PAYEE and action.payee is None:
            raise InvalidInput(f"{action.name} has no payee to count by")
    return cap


def _look_up(names: tuple[str, ...], actions: Actions) -> list[Action]:
    """Return the named actions, or none if the caller gave no actions to check against."""
    if actions is None:
        return []
    for name in names:
        require_known("action", name, actions)
    return [actions[name] for name in names]
