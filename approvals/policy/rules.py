"""A policy as values, and which of its rules and caps apply to a plan. Pure."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from approvals.expressions import Condition, EvaluationError
from approvals.policy import sums
from approvals.policy.stages import CONFIRMATION, Stage, StageRule
from approvals.references import Known, Pending
from effects.text import pieces, visible

DEFAULT_EXPIRES_SECONDS = 86_400
#: What a condition, or the `groups` of a stage, can use.
NAMES = ("arguments", "facts", "amount_minor", "currency", "payee", "agent", "subject")


class Then(StrEnum):
    ALLOW = "allow"
    CONFIRM = "confirm"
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
    facts: Mapping[str, Any] = field(default_factory=dict)
    payee: str | None = None
    subject: str = ""
    #: In a sequence, the plan as if it had the amount of all that are like it. Both are judged.
    summed: "PolicyInput | None" = None

    def with_sum(
        self, others: Iterable["PolicyInput"], amount_argument: str | None
    ) -> "PolicyInput":
        """Add the other steps, or the other undos, that have its action, currency and payee."""
        like = [self, *(each for each in others if each._kind == self._kind)]
        if len(like) == 1 or self.amount_minor is None:
            return self
        arguments = dict(self.arguments)
        if amount_argument:
            amounts = [each.arguments[amount_argument] for each in like]
            arguments[amount_argument] = sums.of_arguments(amounts[0], amounts)
        if isinstance(self.arguments, Known):
            arguments = Known(arguments, self.arguments.pending)
        total = sum(each.amount_minor or 0 for each in like)
        return replace(self, summed=replace(self, arguments=arguments, amount_minor=total))

    @property
    def parts(self) -> list["PolicyInput"]:
        """The plan alone, and then its sum if it has one."""
        return [replace(self, summed=None), self.summed] if self.summed else [self]

    @property
    def _kind(self) -> tuple[str, str | None, str]:
        return self.action, self.currency, plain_spelling(self.payee or "")

    @property
    def data(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in NAMES}


class RuleFailed(Exception):
    """A rule cannot say whether it applies to a plan, or who must approve. The plan is denied."""

    code = "rule_failed"

    def __init__(self, rule: "Rule", cause: object) -> None:
        self.rule = rule
        # The cause can quote a value of the plan.
        problem = visible(str(cause))[:300].rstrip(".")
        super().__init__(f'The rule "{rule.name}" cannot decide it: {problem}.')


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
    when: Condition | None = None
    private: bool = False
    stages: tuple[StageRule, ...] = ()

    def matches(self, proposal: PolicyInput, *, any_spelling: bool = False) -> bool:
        """Test everything but `when`, which is evaluated only for plans that pass this."""
        if self.up_to_minor is not None and (
            proposal.amount_minor is None or proposal.amount_minor > self.up_to_minor
        ):
            return False
        if not (
            (not self.actions or proposal.action in self.actions)
            and self.covers_agent(proposal.agent)
            and self.currency in (None, proposal.currency)
        ):
            return False
        try:
            given = {name: proposal.arguments.get(name) for name in self.arguments}
        except Pending as error:
            raise RuleFailed(self, f"{error.field} {error.message}") from None
        equal = _alike if any_spelling else same
        return all(
            any(equal(given[name], value) for value in values)
            for name, values in self.arguments.items()
        )

    def holds(self, proposal: PolicyInput) -> bool:
        try:
            return self.when is None or self.when.holds(proposal.data)
        except EvaluationError as error:
            raise RuleFailed(self, error) from None

    def stages_for(self, proposal: PolicyInput) -> tuple[Stage, ...]:
        if self.then is not Then.ASK:
            return (CONFIRMATION,) if self.then is Then.CONFIRM else ()
        if not self.stages:
            return (Stage(groups=(self.group,) if self.group else (), quorum=self.quorum),)
        try:
            stages = [each.stage_for(proposal.data) for each in self.stages]
        except EvaluationError as error:
            raise RuleFailed(self, error) from None
        if not any(stages):
            raise RuleFailed(self, "none of its stages applies")
        return tuple(filter(None, stages))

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
class Route:
    """The stages that a plan must pass, in order, and the rule that sets their terms."""

    rule: Rule
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class Policy:
    """Whatever judges a plan raises `RuleFailed` if a condition has no value for it."""

    rules: tuple[Rule, ...] = ()
    caps: tuple[Cap, ...] = ()
    admin_quorum: int | None = None  # From `[administration]`.

    @property
    def groups(self) -> set[str]:
        """The groups that its rules and stages name, without those that depend on a plan."""
        names = [rule.group for rule in self.rules]
        for stage in (stage for rule in self.rules for stage in rule.stages):
            names += [stage.group, stage.fallback_group]
        return {name for name in names if name}

    def rule_for(self, proposal: PolicyInput) -> Rule | None:
        """Return the rule that decides the plan. None means that it is denied."""
        return max(self._candidates(proposal), key=_strictness)

    def route_for(self, proposal: PolicyInput, rule: Rule, *, escalated: bool) -> Route:
        """Say who must approve a plan that this rule does not deny.

        An `escalated` plan needs somebody other than its subject, whatever the rule says.
        """
        if proposal.summed:
            own, of_sum = (
                self.route_for(part, self.rule_for(part) or rule, escalated=escalated)
                for part in proposal.parts
            )
            return _meeting_both(own, of_sum)
        stages = rule.stages_for(proposal)
        if rule.then is Then.ASK or not escalated:
            return Route(rule, stages)
        asking = self._asking_rule_for(proposal, rule)
        terms = replace(
            asking,
            passkey=asking.passkey or rule.passkey,
            hold_seconds=max(asking.hold_seconds, rule.hold_seconds),
        )
        return Route(terms, stages + asking.stages_for(proposal))

    def is_private(self, proposal: PolicyInput) -> bool:
        """Say whether a private rule decides the plan or, where a condition fails, might."""
        private = [rule for rule in self.rules if rule.private]
        try:
            return any(
                rule.matches(part, any_spelling=True) for rule in private for part in proposal.parts
            ) and any(rule and rule.private for rule in self._candidates(proposal))
        except RuleFailed:
            return True

    def _candidates(self, proposal: PolicyInput) -> Iterator[Rule | None]:
        for part in reversed(proposal.parts):
            yield from _candidate_rules(self.rules, part, None)

    def _asking_rule_for(self, proposal: PolicyInput, allowing: Rule) -> Rule:
        """Return the rule that names the approvers of a plan whose own rule names none.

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
        if rule.matches(proposal, any_spelling=True) and rule.holds(proposal):
            yield rule
            if rule.matches(proposal):
                return
    yield otherwise


def _meeting_both(own: Route, of_sum: Route) -> Route:
    rules = (of_sum.rule, own.rule)
    terms = replace(
        max(rules, key=_strictness),
        passkey=any(rule.passkey for rule in rules),
        private=any(rule.private for rule in rules),
        hold_seconds=max(rule.hold_seconds for rule in rules),
        expires_seconds=min(rule.expires_seconds for rule in rules),
    )
    return Route(terms, sums.both(own.stages, of_sum.stages, own.rule.name))


def _strictness(rule: Rule | None) -> tuple[int, ...]:
    if rule is None or rule.then is Then.DENY:
        return (3,)
    if rule.then is Then.ALLOW:
        return (0,)
    quorum = sum(stage.quorum for stage in rule.stages) or rule.quorum
    named = bool(rule.group or rule.stages)
    return (1 + (rule.then is Then.ASK), quorum, rule.passkey, named, rule.hold_seconds)
