"""Actions: the kinds of write that agents may propose."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar

import pydantic

from approvals import headlines, hints, traits
from approvals.arguments import validated
from approvals.plans import PlanDocument, in_words, own_version
from effects.contracts import EffectContract, UnknownOutcomePolicy
from effects.errors import InvalidInput, UsageError
from effects.money import MAX_AMOUNT_MINOR, format_money, is_currency
from effects.text import visible

MAX_PAYEE_CHARACTERS = 255
PERMIT_GUARD = "permit"
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
NAME_RULE = "up to 64 ASCII letters, digits and _.- and start with a letter"


@dataclass(frozen=True)
class Reading:
    """What the gateway read at the destination when the proposal came in."""

    expected: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    # If the destination's guarantees can change, the registered version that fits them now.
    version: str | None = None


class Action:
    """Subclass this, give it a `name`, `Arguments` and `send`, and `register` it.

    Three more methods are optional, and each is a claim about the provider:
    `probe(plan, idempotency_key)`, `fence(plan, idempotency_key)`, `postcondition(plan, output)`.
    They mean what they mean in an `EffectContract`, as do the attributes that share its names.
    It may also declare any of `hints.Hints`, and mark methods with `approvals.warning`.

    For sequences, `from_results` may name the arguments that can come from an earlier step's
    result, and `changed_in_sequence` the facts that earlier steps are expected to change.
    """

    name: str
    version: str = "1"
    title: str = ""
    description: str = ""
    Arguments: ClassVar[type[pydantic.BaseModel]]

    #: The argument that holds the amount, and the one that holds its currency or a fixed ISO code.
    money: tuple[str, str] | None = None
    #: The name of the argument that says who is paid.
    payee: str | None = None
    #: Arguments that only one live plan may have, whatever its operation ID.
    business_key: tuple[str, ...] = ()
    #: Whether case, spaces and hidden characters tell two business keys apart.
    business_key_exact: bool = False
    #: The facts that are read again before every send. If one has changed, nothing is sent.
    recheck: tuple[str, ...] = ()

    # Longer than most providers take to answer; past it, the outcome is unknown.
    timeout_seconds: float | None = 30
    provider_idempotency_guaranteed: bool = EffectContract.provider_idempotency_guaranteed
    key_lifetime_seconds: float | None = EffectContract.key_lifetime_seconds
    settle_within_seconds: float = EffectContract.settle_within_seconds
    unknown_outcome: UnknownOutcomePolicy = EffectContract.unknown_outcome
    max_attempts: int = EffectContract.max_attempts
    local: bool = False

    #: A tool that changes nothing. It has `query` in place of `send`, and needs no plan.
    read_only: bool = False

    def schema(self) -> dict[str, Any]:
        """Return the JSON Schema of the arguments."""
        return {**json.loads(_schema_text(self.Arguments)), "additionalProperties": False}

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments with their defaults, or raise `InvalidInput` naming the field."""
        return validated(self.Arguments, arguments)

    def read(self, arguments: Mapping[str, Any]) -> Reading:
        """Read the destination. `InvalidInput` refuses the proposal; any other error is a 503."""
        return Reading()

    def describe(self, plan: PlanDocument) -> str:
        """Say in one line what will happen. Read only the plan: this runs for every list row."""
        if headline := hints.of(self).headline:
            with suppress(InvalidInput):  # Then it is the action's own member, or a system check.
                check_hint(self, "headline", "headline")
                return filled(headline, self, plan)
        words, arguments = [self.label], traits.of(self).with_defaults(plan.arguments)
        if amount := self.amount_of(arguments):
            words.append(f"of {format_money(*amount)}")
        if payee := self.payee_of(arguments):
            words.append(f"for {payee}")
        particulars = headlines.telling_apart(_particulars(self, plan.arguments))
        return ": ".join(filter(None, (" ".join(words), particulars)))

    def send(self, plan: PlanDocument, idempotency_key: str) -> Any:
        """Make the write, and return its result as JSON values."""
        raise NotImplementedError

    def query(self, arguments: Mapping[str, Any]) -> Any:
        """Answer a read-only call with JSON values."""
        raise NotImplementedError

    @property
    def settles_itself(self) -> bool:
        """Whether a lost reply can be settled without a person."""
        return self.local or bool(self._means_of_recovery())

    @property
    def recovery(self) -> str:
        """What happens when a reply is lost, in a sentence or two."""
        if self.local:
            return "No reply can be lost: the effect and its receipt are one commit."
        if not self.settles_itself:
            return (
                "If the reply is lost, it is not sent again. An operator finds out what happened."
            )
        *first, last = self._means_of_recovery()
        steps = f"{', '.join(first)} and {last}" if first else last
        return f"If the reply is lost, Counterfoil {steps}. Failing that, an operator decides."

    def _means_of_recovery(self) -> list[str]:
        means = {
            "looks it up at the provider": getattr(self, "probe", None),
            "can safely resend it under the same key": self.provider_idempotency_guaranteed,
            "can have the provider refuse it for good": getattr(self, "fence", None),
        }
        return [words for words, available in means.items() if available]

    @property
    def label(self) -> str:
        return self.title or self.name.replace("_", " ").capitalize()

    def amount_of(self, arguments: Mapping[str, Any]) -> tuple[int, str] | None:
        """Return the amount in ISO minor units, and its currency."""
        if self.money is None:
            return None
        amount = arguments.get(self.money[0])
        if type(amount) is not int or not 1 <= amount <= MAX_AMOUNT_MINOR:
            message = f"must be a whole number of minor units from 1 to {MAX_AMOUNT_MINOR}"
            raise InvalidInput(message, f"arguments.{self.money[0]}")
        return amount, currency_of(self, arguments)

    def payee_of(self, arguments: Mapping[str, Any]) -> str | None:
        if self.payee is None:
            return None
        payee = arguments.get(self.payee)
        if type(payee) not in (str, int) or not 0 < len(str(payee)) <= MAX_PAYEE_CHARACTERS:
            message = f"must name the payee in 1 to {MAX_PAYEE_CHARACTERS} characters"
            raise InvalidInput(message, f"arguments.{self.payee}")
        return str(payee)

    def contract(self) -> EffectContract:
        return EffectContract(
            self.name,
            version=self.version,
            provider_idempotency_guaranteed=self.provider_idempotency_guaranteed,
            key_lifetime_seconds=self.key_lifetime_seconds,
            outcome_probe=_given_a_plan(getattr(self, "probe", None)),
            fence=_given_a_plan(getattr(self, "fence", None)),
            postcondition=_given_a_plan(getattr(self, "postcondition", None)),
            unknown_outcome=self.unknown_outcome,
            settle_within_seconds=self.settle_within_seconds,
            max_attempts=self.max_attempts,
            local=self.local,
        )


#: By name, then by version. New proposals use the version registered last.
registered: dict[str, dict[str, Action]] = {}
#: The gateway's own, by name. `find` knows them, but no agent can list, propose or be granted one.
built_in: dict[str, Action] = {}


def current() -> dict[str, Action]:
    return {name: [*versions.values()][-1] for name, versions in sorted(registered.items())}


def named(name: str) -> Action:
    if name not in registered:
        known = ", ".join(current()) or "none"
        raise InvalidInput(f"{visible(name[:80])} is not registered. There are: {known}", "action")
    return [*registered[name].values()][-1]


def find(name: str, version: str) -> Action | None:
    """Find an action by its own version, or by the one that a plan stores."""
    own = built_in.get(name)
    versions = {own.version: own} if own else registered.get(name, {})
    return versions.get(version) or versions.get(own_version(version))


def summary(plan: PlanDocument) -> str:
    """Describe a plan in its action's words, or else by its name. The text is untrusted."""
    action = find(plan.action, plan.version)
    try:
        return str(action.describe(in_words(plan))) if action else plan.action
    except Exception:  # A fault in one description must not take a whole list down.
        return plan.action


def filled(text: str, action: Action, plan: PlanDocument) -> str:
    """Fill in the placeholders of a headline or a warning. The amount is written as money."""
    arguments = dict(traits.of(action).with_defaults(in_words(plan).arguments))
    if action.money and (amount := action.amount_of(arguments)):
        arguments[action.money[0]] = format_money(*amount)
    return headlines.fill(text, arguments, plan.facts)


def check_hint(action: Action, key: str, where: str) -> None:
    """Raise `InvalidInput` if the action's member of this name cannot work as that hint."""
    declared = hints.Hints.read({key: hints.declared_by(action)[key]})
    for target in declared.targets():
        hints.require_target(target, action.schema(), traits.of(action).fact_names, where)
    if key == "lines" and action.money is None:
        raise InvalidInput("needs the action's money, to be compared with", where)


def declared_names(action: Action, member: str) -> tuple[str, ...]:
    """Read a member that lists names. One of any other kind is the action's own."""
    names = getattr(action, member, ())
    if isinstance(names, tuple | list) and all(isinstance(name, str) for name in names):
        return tuple(names)
    return ()


def rechecked_facts(action: Action) -> tuple[str, ...]:
    return declared_names(action, "recheck")


def reads_destination(action: Action) -> bool:
    """Check whether a plan holds anything from the destination that could go stale."""
    return type(action).read is not Action.read and traits.of(action).has_facts


def fixed_currency(action: Action) -> str | None:
    """Return the ISO code that `money` gives in place of an argument's name, if it does."""
    code = action.money[1] if action.money else ""
    return code if is_currency(code) and code not in action.schema().get("properties", {}) else None


def currency_of(action: Action, arguments: Mapping[str, Any]) -> str:
    if action.money is None:
        raise UsageError(f"Action {action.name} has no money.")
    currency = fixed_currency(action) or arguments.get(action.money[1])
    # Some providers want `eur`. Policy and caps must see one currency however it is spelled.
    if not (isinstance(currency, str) and currency.isascii() and is_currency(currency.upper())):
        raise InvalidInput("must be an ISO 4217 currency code", f"arguments.{action.money[1]}")
    return currency.upper()


@cache
def _schema_text(model: type[pydantic.BaseModel]) -> str:
    """Pydantic takes a millisecond or more to build a schema. As text, no caller can change it."""
    return json.dumps(model.model_json_schema())


def _particulars(action: Action, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the arguments that tell a plan from others of its action, the most telling first."""
    names = [*filter(None, [hints.of(action).reference]), *action.business_key]
    if not action.payee:
        names += traits.of(action).argument_names or _field_names(action)
        names += arguments
    said = (action.payee, *(action.money or ()))
    return {name: arguments[name] for name in names if name in arguments and name not in said}


def _field_names(action: Action) -> list[str]:
    return list(getattr(getattr(action, "Arguments", None), "model_fields", ()))


def _given_a_plan(method: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if method is None:
        return None
    return lambda plan, *args, **kwargs: method(PlanDocument.from_value(plan), *args, **kwargs)
