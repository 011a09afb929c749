"""What changes for an action when its plan is a step of a sequence."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from approvals import hints, pointers, references, traits
from approvals.actions import Action, declared_names, rechecked_facts
from approvals.arguments import with_defaults, with_optional
from approvals.plans import PlanDocument
from effects.errors import InvalidInput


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
