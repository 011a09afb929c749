"""The tools that propose, follow and withdraw a sequence. MCP and LangGraph share their wording."""

from collections.abc import Mapping, Sequence
from typing import Any

from approvals.agents import protocol, tools
from approvals.agents.schemas import ActionInfo
from approvals.agents.tools import Schema
from approvals.plans import MAX_STEPS

PROPOSE = "counterfoil_propose_sequence"
STATUS = "counterfoil_sequence_status"
WITHDRAW = "counterfoil_withdraw_sequence"

STATUS_DESCRIPTION = "Find out what has become of a sequence. Follow `next` in the answer."
WITHDRAW_DESCRIPTION = "Take back a whole sequence whose first step has not been sent yet."
KNOWN_ID: Schema = {"type": "string", "description": "The `sequence_id` of an earlier answer."}


def description(actions: Sequence[ActionInfo]) -> str:
    text = (
        "Propose writes that belong together, in place of calling their tools one by one. They are "
        "approved together and sent in order. If a step has no effect, the later ones are not sent "
        "and the `undo` of each earlier one is, last first. Follow `next` in the answer."
    )
    allowed = [f"`{name}` of {each.name}" for each in actions for name in each.from_results]
    if not allowed:
        return text
    return (
        f'{text}\n\nTo use a value from an earlier step\'s result, write {{"$from": STEP_ID, '
        '"pointer": "/FIELD"} in its place. An undo may also use its own step\'s result. Only '
        f"these arguments may hold one: {', '.join(allowed)}."
    )


def steps_schema(actions: Sequence[ActionInfo], **of_each_step: Schema) -> Schema:
    """Describe `steps`. Each action's own tool has the schema of its arguments."""
    names = ", ".join(each.name for each in actions if not each.read_only)
    write: dict[str, Schema] = {
        "action": {"type": "string", "description": f"One of: {names}."},
        "arguments": {
            "type": "object",
            "additionalProperties": True,
            "description": "The action's own arguments, as its tool describes them.",
        },
    }
    name = {"type": "string", "description": "Your name for the step, of letters, digits and _-."}
    undo = tools.object_schema(write, *write) | {"description": "A write that reverses the step."}
    step = tools.object_schema({"id": name, **write, "undo": undo, **of_each_step}, "id", *write)
    return {"type": "array", "minItems": 1, "maxItems": MAX_STEPS, "items": step}


def read_id(given: Mapping[str, Any], *others: str) -> str:
    """Return the `sequence_id` of a call that may have only these other fields."""
    tools.refuse_unknown(given, "sequence_id", *others)
    return protocol.checked_id(tools.required(given, "sequence_id"), "sequence_id")
