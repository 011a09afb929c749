"""Actions: the kinds of write that agents may propose."""

import difflib
import inspect
import json
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, ClassVar, TypeVar

import pydantic

from approvals import headlines, hints, pointers, recheck, references, traits
from approvals.arguments import validated, with_defaults, with_optional
from approvals.plans import VERSION_MARKS, PlanDocument, in_words, own_version
from effects import registry
from effects.contracts import MAX_NAME_CHARACTERS, EffectContract, UnknownOutcomePolicy
from effects.errors import EffectRejected, InvalidInput, UsageError
from effects.money import MAX_AMOUNT_MINOR, format_money, is_currency
from effects.text import visible

MAX_PAYEE_CHARACTERS = 255
PERMIT_GUARD = "permit"
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
NAME_RULE = "up to 64 ASCII letters, digits and _.- and start with a letter"
#: What each method is given. Only the key is given by name.
_PARAMETERS = {
    **dict.fromkeys(("send", "probe", "fence"), ("plan", "idempotency_key")),
    "postcondition": ("plan", "output"),
    "describe": ("plan",),
    "read": ("arguments",),
    "query": ("arguments",),
}
#: An action that is older than these may have a member such as `precheck`, and mean it.
_ADDED_LATER = {"business_key_exact", "recheck"}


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


A = TypeVar("A", bound=Action | type[Action])

#: By name, then by version. New proposals use the version registered last.
registered: dict[str, dict[str, Action]] = {}
#: The gateway's own, by name. `find` knows them, but no agent can list, propose or be granted one.
built_in: dict[str, Action] = {}


def register(action: A) -> A:
    """Offer an action to agents. Takes an instance, or decorates a class.

    Register an earlier version before its successor to keep recovering its operations.
    """
    instance: Action = action() if isinstance(action, type) else action
    _check_definition(instance)
    if not instance.read_only:
        registration = registry.Registration(
            _contract_of(instance),
            partial(_send, instance),
            PERMIT_GUARD,
            instance.timeout_seconds,
            precheck=partial(_recheck, instance) if rechecked_facts(instance) else None,
            limit=traits.of(instance).call_limit,
            destination=traits.of(instance).destination or instance.name,
        )
        registry.add(registration)
        for version in (instance.version + mark for mark in VERSION_MARKS):
            if len(version) <= MAX_NAME_CHARACTERS:
                contract = replace(registration.contract, version=version)
                registry.add(replace(registration, contract=contract))
    registered.setdefault(instance.name, {})[instance.version] = instance
    return action


def register_built_in(action: Action) -> None:
    send = partial(_send, action)
    registry.add(registry.Registration(action.contract(), send, PERMIT_GUARD, pausable=False))
    built_in[action.name] = action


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


def unchecked_facts(action: Action, plan: PlanDocument) -> tuple[str, ...]:
    """Name the facts that the steps before this plan are expected to change."""
    follows_a_step = plan.sequence and not plan.sequence.is_first
    return declared_names(action, "changed_in_sequence") if follows_a_step else ()


def rechecked_in(action: Action, plan: PlanDocument) -> list[str]:
    """Name the facts that are read again before this plan is sent."""
    return [name for name in rechecked_facts(action) if name not in unchecked_facts(action, plan)]


def fault_of_sequence_members(action: Action) -> InvalidInput | None:
    """Check `from_results`. What is judged before a sequence starts cannot come from a result."""
    lines = hints.of(action).lines
    judged: dict[str | None, str] = {
        **dict.fromkeys(action.business_key, "part of the business key"),
        **dict.fromkeys(pointers.steps(lines.at)[:1] if lines else (), "the lines"),
        **dict.fromkeys(action.money or (), "money"),
        action.payee: "the payee",
    }
    for name in declared_names(action, "from_results"):
        if name not in action.schema().get("properties", {}):
            return InvalidInput(f"{name} is not among the arguments", "from_results")
        if name in judged:
            return InvalidInput(
                f"{name} is {judged[name]}, so no result can give it", "from_results"
            )
    return None


def validate_known(
    action: Action, arguments: Mapping[str, Any], wanted: list[references.Reference]
) -> dict[str, Any]:
    """Validate a plan's arguments, except those that wait for a result. Admission checks those."""
    if not wanted:
        return action.validate(arguments)
    # With None in a reference's place, only the objects round it get their defaults.
    blank = references.filled(arguments, {each.at: None for each in wanted})
    pending = {each.argument: blank[each.argument] for each in wanted}
    known = {name: value for name, value in arguments.items() if name not in pending}
    if isinstance(action, traits.Traits):
        checked = action.validate_without(known, pending)
    else:
        if model := getattr(action, "Arguments", None):
            pending = {name: with_defaults(model, pending)[name] for name in pending}
            action = copy(action)
            vars(action)["Arguments"] = with_optional(model, frozenset(pending))
        try:
            checked = action.validate(known) | pending
        except (TypeError, AttributeError, LookupError) as error:  # From a validator of its own.
            field = wanted[0].field
            raise InvalidInput("cannot be checked before it has a value", field) from error
    return dict(references.filled(checked, {e.at: pointers.at(arguments, e.at) for e in wanted}))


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


def _contract_of(action: Action) -> EffectContract:
    """Unless the action declares `max_attempts`, only time bounds its resends."""
    contract = action.contract()
    owners = [action, *(each for each in type(action).__mro__ if each is not Action)]
    declared = any("max_attempts" in vars(owner) for owner in owners)
    if declared or contract.max_attempts != Action.max_attempts:
        return contract
    return replace(contract, max_attempts=sys.maxsize)


def _send(action: Action, plan: Any, idempotency_key: str) -> Any:
    return action.send(PlanDocument.from_value(plan), idempotency_key=idempotency_key)


def _recheck(action: Action, plan: Any) -> None:
    """Read the destination before a send. `EffectRejected` stops it, and other errors delay it."""
    from effects import interface  # It needs the models, which load after this module.

    document = PlanDocument.from_value(plan)
    if not (names := rechecked_in(action, document)):
        return
    try:
        reading = interface.call(action.read, document.arguments)
    except InvalidInput as error:  # The record is gone, or can no longer be used.
        message = f"The plan would be refused if it were proposed now: {error}"
        raise EffectRejected(message, reason=recheck.STALE) from error
    except EffectRejected as error:  # A refusal of the read says nothing about the facts.
        raise LookupError(str(error)) from error
    recheck.refuse_changes(names, document.facts, reading.facts)


def _check_definition(action: Action) -> None:
    name = getattr(action, "name", None)
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise UsageError(f"{type(action).__name__}.name must be {NAME_RULE}.")
    if find(name, action.version):
        raise UsageError(f"Version {action.version} of action {name} is registered twice.")
    method = "query" if action.read_only else "send"
    if getattr(type(action), method) is getattr(Action, method):
        raise UsageError(f"Action {name} has no {method} method.")
    _check_spelling(action)
    _check_methods(action)
    model = getattr(action, "Arguments", None)
    if type(action).schema is Action.schema and not hasattr(model, "model_json_schema"):
        raise UsageError(f"Action {name} has no Arguments model. Subclass approvals.Arguments.")
    if isinstance(action.business_key, str):
        raise UsageError(f"The business_key of action {name} must be a tuple of argument names.")
    if isinstance(action.recheck, str):
        raise UsageError(f"The recheck of action {name} must be a tuple of fact names.")
    if rechecked_facts(action) and not reads_destination(action):
        raise UsageError(f"Action {name} has a recheck, but no read method to give it facts.")
    if action.money is not None and len(action.money) != 2:
        raise UsageError(f"The money of action {name} must name an amount and a currency.")
    declared = action.schema().get("properties", {})
    money = [each for each in action.money or () if each != fixed_currency(action)]
    for argument in (*money, *action.business_key, action.payee):
        if argument is not None and argument not in declared:
            raise UsageError(f"Action {name} names {argument}, which is not among its arguments.")
    if fault := fault_of_sequence_members(action):
        raise UsageError(f"Action {name}: {fault}")
    # A faulty hint gets only a system check, as it may be a member of the action's own. But
    # `lines` decides who must approve.
    lines = hints.declared_by(action).get("lines")
    if isinstance(lines, dict) and lines.keys() >= {"at", "price"}:
        try:
            check_hint(action, "lines", "lines")
        except InvalidInput as error:
            raise UsageError(f"Action {name}: {error}") from None


def _check_spelling(action: Action) -> None:
    """Refuse a misspelt `business_key` or `postcondition`, which would protect nothing."""
    known = {*vars(Action), *_PARAMETERS} - _ADDED_LATER
    for name in sorted(vars(type(action)).keys() - known):
        if close := difflib.get_close_matches(name, known, n=1, cutoff=0.88):
            meant = close[0]
            if not name.startswith("_") and meant not in vars(type(action)):
                raise UsageError(f"Action {action.name} has {name}. Did you mean {meant}?")


def _check_methods(action: Action) -> None:
    """Refuse a wrong signature now. At the call, it would look like an unknown outcome."""
    for name, parameters in _PARAMETERS.items():
        if (method := getattr(action, name, None)) is None:
            continue
        what = f"The {name} method of action {action.name}"
        keyed = {"idempotency_key": None} if "idempotency_key" in parameters else {}
        try:
            signature = inspect.signature(method, follow_wrapped=False)
            signature.bind(*(each for each in parameters if each not in keyed), **keyed)
        except TypeError:
            raise UsageError(f"{what} must take (self, {', '.join(parameters)}).") from None
        in_the_commit = name == "send" and action.local
        if inspect.iscoroutinefunction(method) and (in_the_commit or name == "describe"):
            raise UsageError(f"{what} cannot be async.")


def _given_a_plan(method: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if method is None:
        return None
    return lambda plan, *args, **kwargs: method(PlanDocument.from_value(plan), *args, **kwargs)
