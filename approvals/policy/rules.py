"""A policy as values, and which of its rules and caps apply to a plan. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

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
class Matter:
    """What a policy may look at."""

    action: str
    agent: str
    arguments: Mapping[str, Any]
    amount_minor: int | None = None
    currency: str | None = None


@dataclass(frozen=True)
class Rule:
    """Each condition left empty matches everything."""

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

    def matches(self, matter: Matter) -> bool:
        if self.up_to_minor is not None and (
            matter.amount_minor is None or matter.amount_minor > self.up_to_minor
        ):
            return False
        return (
            (not self.actions or matter.action in self.actions)
            and (not self.agents or matter.agent in self.agents)
            and self.currency in (None, matter.currency)
            and all(
                any(_same(matter.arguments.get(name), value) for value in values)
                for name, values in self.arguments.items()
            )
        )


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

    def rule_for(self, matter: Matter) -> Rule | None:
        """The first rule that matches. None denies."""
        return next((rule for rule in self.rules if rule.matches(matter)), None)

    def asking_rule_for(self, matter: Matter, allowing: Rule) -> Rule:
        """Who decides a plan that a rule would allow, when it needs a person all the same.

        It is the rule that would have asked had the plan been larger, so that splitting or
        amending an order never lowers the bar. With no such rule, any one approver decides.
        """
        asking = (rule for rule in self.rules if rule.then is Then.ASK and rule.matches(matter))
        return next(asking, Rule(allowing.name, Then.ASK, expires_seconds=allowing.expires_seconds))


def _same(given: object, wanted: object) -> bool:
    return isinstance(given, bool) == isinstance(wanted, bool) and given == wanted
