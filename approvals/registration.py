"""Registering an action: check its definition, and give the ledger its contract and handler."""

import difflib
import inspect
import sys
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from approvals import action_steps, actions, hints, recheck, traits
from approvals.actions import Action
from approvals.plans import VERSION_MARKS, PlanDocument
from effects import registry
from effects.contracts import MAX_NAME_CHARACTERS, EffectContract
from effects.errors import EffectRejected, InvalidInput, UsageError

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
A = TypeVar("A", bound=Action | type[Action])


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
            actions.PERMIT_GUARD,
            instance.timeout_seconds,
            precheck=partial(_recheck, instance) if actions.rechecked_facts(instance) else None,
            limit=traits.of(instance).call_limit,
            destination=traits.of(instance).destination or instance.name,
        )
        registry.add(registration)
        for version in (instance.version + mark for mark in VERSION_MARKS):
            if len(version) <= MAX_NAME_CHARACTERS:
                contract = replace(registration.contract, version=version)
                registry.add(replace(registration, contract=contract))
    actions.registered.setdefault(instance.name, {})[instance.version] = instance
    return action


def register_built_in(action: Action) -> None:
    send = partial(_send, action)
    registry.add(
        registry.Registration(action.contract(), send, actions.PERMIT_GUARD, pausable=False)
    )
    actions.built_in[action.name] = action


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
    if not (names := action_steps.rechecked_in(action, document)):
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
    if not (isinstance(name, str) and actions.NAME.fullmatch(name)):
        raise UsageError(f"{type(action).__name__}.name must be {actions.NAME_RULE}.")
    if actions.find(name, action.version):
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
    if actions.rechecked_facts(action) and not actions.reads_destination(action):
        raise UsageError(f"Action {name} has a recheck, but no read method to give it facts.")
    if action.money is not None and len(action.money) != 2:
        raise UsageError(f"The money of action {name} must name an amount and a currency.")
    declared = action.schema().get("properties", {})
    money = [each for each in action.money or () if each != actions.fixed_currency(action)]
    for argument in (*money, *action.business_key, action.payee):
        if argument is not None and argument not in declared:
            raise UsageError(f"Action {name} names {argument}, which is not among its arguments.")
    if fault := action_steps.fault_of_sequence_members(action):
        raise UsageError(f"Action {name}: {fault}")
    # A faulty hint gets only a system check, as it may be a member of the action's own. But
    # `lines` decides who must approve.
    lines = hints.declared_by(action).get("lines")
    if isinstance(lines, dict) and lines.keys() >= {"at", "price"}:
        try:
            actions.check_hint(action, "lines", "lines")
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
