"""Take the values that a plan refers to from the recorded results of earlier steps."""

import json
from typing import Any

from approvals import plans, pointers, references
from approvals.authority import sequences
from approvals.models import Permit, Plan
from approvals.references import Reference
from approvals.statuses import Status
from effects import canonical, redaction, sql
from effects.errors import InvalidInput
from effects.models import Operation

#: The reason of a plan that is not applied because a value is missing, or does not fit.
UNFIT = "unfit_value"
_NOT_SENT = "It cannot be sent, because a value from an earlier step is missing or does not fit."


def values_for(plan: Plan) -> str | None:
    """Return the values that a plan takes from earlier steps, as canonical JSON, or None.

    Each value's key is its place in the arguments. Raises `InvalidInput` if a value is missing,
    or if the action would refuse or change it.
    """
    if not (wanted := plan.document.references):
        return None
    applied = {
        step.plan.step: step.plan.id
        for step in sequences.around(plan).steps
        if step.plan.status == Status.APPLIED
    }
    passed = {each.at: _value(each, applied.get(each.step)) for each in wanted}
    text = canonical.encode(passed, "arguments")
    if len(plans.as_sent(plan.canonical, text).encode()) > 2 * plans.MAX_PLAN_BYTES:
        raise InvalidInput("would be too large with the values passed on", "arguments")
    _check(plan, references.filled(plan.document.arguments, json.loads(text)), wanted)
    return text


def pinned(plan: Plan) -> dict[str, Any]:
    """Read the values that were passed when the plan was admitted, by their place."""
    takes_values = plan.admitted and plan.document.references
    permit = sql.find(Permit, "plan_id", plan.id) if takes_values else None
    return dict(json.loads(permit.passed)) if permit and permit.passed else {}


def lacks_values(permit: Permit) -> bool:
    """Say whether the plan takes values and its permit pins none. It can then never be sent."""
    return permit.passed is None and bool(permit.plan.document.references)


def why_unfit(plan: Plan) -> str:
    """Say why a plan's permit lacks its values."""
    try:
        values_for(plan)
    except InvalidInput as error:
        return f"{_NOT_SENT} {error}"
    return _NOT_SENT


def is_why(error: str | None) -> bool:
    """Say whether an operation's error is a message from `why_unfit`."""
    return (error or "").startswith(_NOT_SENT)


def _value(reference: Reference, operation_id: str | None) -> Any:
    result = sql.get(Operation, operation_id).output_value if operation_id else None
    value = pointers.ABSENT if result is None else pointers.at(result, reference.pointer)
    source = f'the result of step "{reference.step}"'
    if value is pointers.ABSENT:
        raise InvalidInput(f"{source} has nothing at {reference.pointer}", reference.field)
    if redaction.MASK in json.dumps(value):
        raise InvalidInput(f"{source} was recorded without this secret", reference.field)
    return value


def _check(plan: Plan, arguments: dict[str, Any], wanted: list[Reference]) -> None:
    if (action := plan.definition) is None:
        raise InvalidInput("is not registered", "action")
    try:
        checked = action.validate(arguments)
    except InvalidInput:
        raise
    except Exception as error:  # A validator's fault must not stop the other plans of a batch.
        raise InvalidInput(f"cannot be checked: {redaction.describe(error)}", "arguments") from None
    for name in {each.argument for each in wanted}:
        if checked.get(name, pointers.ABSENT) != arguments[name]:
            raise InvalidInput("would be changed by the action's own rules", f"arguments.{name}")
