"""A policy as values, and which of its rules and caps apply to a plan. Pure."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from effects.text import pieces

DEFAULT_EXPIRES_SECONDS = 86_400


class Then(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Per(StrEnum):
    AGENT = "agent"
    SUBJECT = "subject"
    PAYEE = "payee"
    ALL = "all"


@dataclass(frozen=True)
class PolicyInput:
    """What a policy may look at."""

    action: str
    agent: str
    arguments: Mapping[str, Any]
    amount_minor: int | None = None
    currency: str | None = None


@dataclass(frozen=True)
class Rule:
    """One rule. A condition that is left empty matches every plan."""

    name: str
    then: Then
    actions: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    arguments: Mapping[str, tuple[str | int | bool, ...]] = field(default_factory=dict)
    currency: str | None = None
    up_to_minor: int | None = None
    group: str | None = None
    quorum: int = 1
    passkey: bool = False
    hold_seconds: int = 0
    expires_seconds: int = DEFAULT_EXPIRES_SECONDS

    def matches(self, proposal: PolicyInput, *, any_spelling: bool = False) -> bool:
        if self.up_to_minor is not None and (
            proposal.amount_minor is None or proposal.amount_minor > self.up_to_minor
        ):
            return False
        equal = _alike if any_spelling else same
        return (
            (not self.actions or proposal.action in self.actions)
            and self.covers_agent(proposal.agent)
            and self.currency in (None, proposal.currency)
            and all(
                any(equal(proposal.arguments.get(name), value) for value in values)
                for name, values in self.arguments.items()
            )
        )

    def covers_agent(self, name: str) -> bool:
        # No two agents' names differ only in capitals.
        return not self.agents or name.lower() in map(str.lower, self.agents)


@dataclass(frozen=True)
class Cap:
    name: str
    then: Then
    per: Per
    currency: str
    total_minor: int
    window_seconds: int
    actions: tuple[str, ...] = ()

    def covers(self, action: str, currency: str | None) -> bool:
        return currency == self.currency and (not self.actions or action in self.actions)


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...] = ()
    caps: tuple[Cap, ...] = ()

    def rule_for(self, proposal: PolicyInput) -> Rule | None:
        """Return the rule that decides the plan. None means that it is denied."""
        return max(_candidate_rules(self.rules, proposal, None), key=_strictness)

    def asking_rule_for(self, proposal: PolicyInput, allowing: Rule) -> Rule:
        """Return the rule that names the approvers of an allowed plan that still needs a person.

        It is the rule that would have asked had the plan been larger, so that splitting or
        amending an order never lowers the bar. With no such rule, any one approver decides.
        """
        asking = (rule for rule in self.rules if rule.then is Then.ASK)
        anyone = Rule(allowing.name, Then.ASK, expires_seconds=allowing.expires_seconds)
        return max(_candidate_rules(asking, proposal, anyone), key=_strictness) or anyone


def same(given: object, wanted: object) -> bool:
    return isinstance(given, bool) == isinstance(wanted, bool) and given == wanted


def plain_spelling(value: str | int) -> str:
    """Remove what providers often ignore: case, width, spaces and hidden characters."""
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        shown = "".join(piece for piece, hidden in pieces(text) if not hidden)
        text = unicodedata.normalize("NFKC", shown)
    return "".join(text.casefold().split())


def _alike(given: object, wanted: str | int) -> bool:
    if same(given, wanted):
        return True
    return isinstance(given, str | int) and plain_spelling(given) == plain_spelling(wanted)


def _candidate_rules(
    rules: Iterable[Rule], proposal: PolicyInput, otherwise: Rule | None
) -> Iterator[Rule | None]:
    """List the first matching rule, and earlier ones that differ only in a value's spelling.

    Only the provider knows whether "sup-42" is "SUP-42". So the strictest of them decides, and
    another spelling neither escapes a rule nor gains by one.
    """
    for rule in rules:
        if rule.matches(proposal, any_spelling=True):
            yield rule
            if rule.matches(proposal):
                return
    yield otherwise


def _strictness(rule: Rule | None) -> tuple[int, ...]:
    if rule is None or rule.then is Then.DENY:
        return (2,)
    if rule.then is Then.ASK:
        return (1, rule.quorum, rule.passkey, rule.group is not None, rule.hold_seconds)
    return (0,)
