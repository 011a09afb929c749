"""Presenting an action as a tool for a model. The MCP server and the LangGraph tools share this.

A tool takes the action's arguments and a few fields of Counterfoil's own. It does not validate
the arguments: they go to the gateway exactly as they came.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from approvals.agents.schemas import ActionInfo
from effects.errors import CounterfoilError, InvalidInput
from effects.text import visible

Schema = dict[str, Any]

STATUS_TOOL = "counterfoil_status"
REPLY_TOOL = "counterfoil_reply"
NOTE: Schema = {"type": "string", "description": "Why this is needed. The approver reads it."}
KNOWN_ID: Schema = {"type": "string", "description": "The `operation_id` of an earlier answer."}
REPLY_DESCRIPTION = (
    "Reply to what an approver has asked in an answer's `questions`. Say only what you know. "
    "A question takes one reply, and a reply changes nothing in the plan."
)
_REPLY_FIELDS: Mapping[str, Schema] = {
    "operation_id": KNOWN_ID,
    "text": {"type": "string", "description": "Your reply. The approver reads it."},
    "question": {
        "type": "integer",
        "description": "The question's `id`. By default, the oldest one without a reply.",
    },
}

#: These errors prove that the proposal was never recorded: a recorded one would be replayed.
_NOT_RECORDED = frozenset(
    {"invalid", "too_large", "conflict", "duplicate", "too_many_waiting", "destination_unavailable"}
)
_DEFINITIONS = ("$defs", "definitions")
#: Schema keywords whose meaning does not change when we add properties beside the action's.
_MIXABLE = frozenset(
    {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
) | frozenset(_DEFINITIONS)


@dataclass(frozen=True)
class ActionTool:
    action: ActionInfo
    #: Counterfoil's own fields, which a read-only action omits. Only an ID is required.
    extras: Mapping[str, Schema]

    @property
    def description(self) -> str:
        text = self.action.description or f"{self.action.title}."
        if self.action.read_only:
            return text
        return f"{text}\n\nA person may have to approve this. Follow `next` in the answer."

    @cached_property
    def flat(self) -> bool:
        """Whether our fields can sit beside the action's, or those must go under `arguments`."""
        schema = self.action.arguments_schema
        return (
            schema.get("type") == "object"
            and schema.keys() <= _MIXABLE
            and self._own.keys().isdisjoint(schema.get("properties", ()))
            and "#" not in _references(schema)
        )

    def may_take(self, name: str) -> bool:
        """Whether a field of this name, at the top of a call, could be one of the action's."""
        schema = self.action.arguments_schema
        is_open = schema.get("additionalProperties") is not False
        return self.flat and (is_open or name in schema.get("properties", ()))

    @property
    def schema(self) -> Schema:
        schema = self.action.arguments_schema if self.flat else self._nested()
        required = [name for name in self._own if name == "operation_id"]
        return {
            **schema,
            "properties": {**schema.get("properties", {}), **self._own},
            "required": [*schema.get("required", ()), *required],
        }

    def split(self, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Split a call's input into the action's arguments and our own fields."""
        own = {name: given[name] for name in self._own if name in given}
        others = {name: value for name, value in given.items() if name not in own}
        if self.flat:
            return others, own
        refuse_unknown(others, "arguments")
        return others.get("arguments"), own

    @property
    def _own(self) -> Mapping[str, Schema]:
        return {} if self.action.read_only else self.extras

    def _nested(self) -> Schema:
        inner = _under_arguments(self.action.arguments_schema)
        inner.pop("$id", None)
        hoisted = {key: inner.pop(key) for key in ("$schema", *_DEFINITIONS) if key in inner}
        return {**hoisted, **object_schema({"arguments": inner}, "arguments")}


def object_schema(properties: Mapping[str, Schema], *required: str) -> Schema:
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(required),
        "additionalProperties": False,
    }


def free_name(name: str, taken: Container[str]) -> str:
    """Name a tool that came after the first release. An action that has its name keeps it."""
    while name in taken:
        name += "_"
    return name


def reply_schema() -> Schema:
    return object_schema(_REPLY_FIELDS, "operation_id", "text")


def read_reply(given: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the text and the question of a call to the reply tool, for the gateway to judge."""
    refuse_unknown(given, *_REPLY_FIELDS)
    return required(given, "text"), given.get("question")


def required(given: Mapping[str, Any], name: str) -> Any:
    if name not in given:
        raise InvalidInput("is required", name)
    return given[name]


def refuse_unknown(given: Mapping[str, Any], *known: str) -> None:
    for name in given:
        if name not in known:
            raise InvalidInput("is not a field of this tool", visible(name[:80]))


def had_no_effect(error: CounterfoilError) -> bool:
    """Check whether this error proves that the proposal caused no effect."""
    return error.code in _NOT_RECORDED


def error_as_json(error: CounterfoilError) -> dict[str, Any]:
    return {"code": error.code, "detail": str(error), "field": getattr(error, "field", None)}


def _references(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield value["$ref"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _references(item)


def _under_arguments(value: Any) -> Any:
    """Copy a schema with its `$ref`s moved under `arguments`. Definitions stay at the root."""
    if isinstance(value, list):
        return [_under_arguments(item) for item in value]
    if not isinstance(value, dict):
        return value
    moved = {key: _under_arguments(item) for key, item in value.items()}
    if isinstance(reference := moved.get("$ref"), str):
        root, *steps = reference.split("/")
        if root == "#" and not (steps and steps[0] in _DEFINITIONS):
            moved["$ref"] = "/".join(["#/properties/arguments", *steps])
    return moved
