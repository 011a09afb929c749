"""The tools: one for each delegated action, and those of Counterfoil's own."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from approvals.agents import protocol, sequence_tools, tools
from approvals.agents.mcp_server import results
from approvals.agents.mcp_server.attachments import Attachments
from approvals.agents.mcp_server.messages import Json
from approvals.agents.schemas import MAX_WAIT_SECONDS, ActionInfo, Answer, SequenceAnswer
from approvals.agents.tools import STATUS_TOOL, ActionTool
from approvals.plans import MAX_STEPS
from effects import canonical
from effects.errors import CounterfoilError, InvalidInput, NotFound
from effects.text import visible

WITHDRAW_TOOL = "counterfoil_withdraw"
# Some hosts give up on a tool after five seconds.
DEFAULT_WAIT_SECONDS = 3

NEW_ID = {
    "type": "string",
    "pattern": "^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$",
    "description": (
        "Your name for this one intended effect, unique across all conversations: include a "
        "document number, or a date and some random characters. To retry, send the same ID: the "
        "first outcome comes back with `replayed` true and nothing is done twice. Use a new ID "
        "only if a second effect is really wanted."
    ),
}
_WAIT = {
    "type": "number",
    "minimum": 0,
    "maximum": MAX_WAIT_SECONDS,
    "description": "How long to wait for the outcome.",
}
#: The second name is for an action that may have an argument of the first, as one that sends mail.
_ATTACHMENTS = ("attachments", "counterfoil_attachments")
_NUMBERS = (int, float, canonical.Rounded)
_ANSWER = Answer.model_json_schema()
_SEQUENCE_ANSWER = SequenceAnswer.model_json_schema()
_OWN_TOOLS: Mapping[str, Json] = {
    STATUS_TOOL: {
        "title": "Check an operation",
        "description": "Find out what has become of an earlier call. Follow `next` in the answer.",
        "inputSchema": tools.object_schema(
            {"operation_id": tools.KNOWN_ID, "wait_seconds": _WAIT}, "operation_id"
        ),
        "outputSchema": _ANSWER,
        "annotations": {"readOnlyHint": True},
    },
    WITHDRAW_TOOL: {
        "title": "Withdraw an operation",
        "description": "Take back an earlier call that has not been sent yet.",
        "inputSchema": tools.object_schema({"operation_id": tools.KNOWN_ID}, "operation_id"),
        "outputSchema": _ANSWER,
        "annotations": {"destructiveHint": False, "idempotentHint": True},
    },
}
_REPLY_TOOL: Json = {
    "title": "Reply to an approver's question",
    "description": tools.REPLY_DESCRIPTION,
    "inputSchema": tools.reply_schema(),
    "outputSchema": _ANSWER,
    "annotations": {"destructiveHint": False, "idempotentHint": True},
}
_SEQUENCE_STATUS_TOOL: Json = {
    "title": "Check a sequence",
    "description": sequence_tools.STATUS_DESCRIPTION,
    "inputSchema": tools.object_schema(
        {"sequence_id": sequence_tools.KNOWN_ID, "wait_seconds": _WAIT}, "sequence_id"
    ),
    "outputSchema": _SEQUENCE_ANSWER,
    "annotations": {"readOnlyHint": True},
}
_WITHDRAW_SEQUENCE_TOOL: Json = {
    "title": "Withdraw a sequence",
    "description": sequence_tools.WITHDRAW_DESCRIPTION,
    "inputSchema": tools.object_schema({"sequence_id": sequence_tools.KNOWN_ID}, "sequence_id"),
    "outputSchema": _SEQUENCE_ANSWER,
    "annotations": {"destructiveHint": False, "idempotentHint": True},
}

Answered = TypeVar("Answered", Answer, SequenceAnswer)


class Gateway(Protocol):
    """One agent's calls: by `Client` over HTTP, or directly in the gateway's own process."""

    def actions(self) -> list[ActionInfo]: ...
    def read(self, action: str, arguments: Any) -> Any: ...
    def propose(
        self, operation_id: str, action: str, arguments: Any, *, note: Any, attachments: Any
    ) -> Answer: ...
    def upload(self, content: bytes) -> str: ...
    def wait(
        self, operation_id: str, *, timeout_seconds: float, until_question: bool
    ) -> Answer: ...
    def reply(self, operation_id: str, text: Any, *, question: Any) -> Answer: ...
    def withdraw(self, operation_id: str) -> Answer: ...
    def propose_sequence(self, sequence_id: str, steps: Any, *, note: Any) -> SequenceAnswer: ...
    def wait_sequence(
        self, sequence_id: str, *, timeout_seconds: float, until_question: bool
    ) -> SequenceAnswer: ...
    def withdraw_sequence(self, sequence_id: str) -> SequenceAnswer: ...


@dataclass(frozen=True)
class Toolbox:
    gateway: Gateway
    revision: str
    wait_seconds: float
    seconds_left: float  # The longest that a call may ask to wait.
    attachments: Attachments

    def listing(self, of_writes: Json) -> list[Json]:
        """Describe every tool, and add `of_writes` to each that proposes."""
        actions = self._action_tools()
        later = {
            tools.REPLY_TOOL: _REPLY_TOOL,
            sequence_tools.PROPOSE: self._sequence_tool([each.action for each in actions.values()]),
            sequence_tools.STATUS: _SEQUENCE_STATUS_TOOL,
            sequence_tools.WITHDRAW: _WITHDRAW_SEQUENCE_TOOL,
        }
        own = {**_OWN_TOOLS, **{tools.free_name(n, actions): tool for n, tool in later.items()}}
        offered = [_described(tool, of_writes) for tool in actions.values()]
        return [*offered, *({"name": name, **tool} for name, tool in own.items())]

    def write_tool(self, name: str) -> ActionTool | None:
        """Return the tool if a call to it proposes one operation."""
        tool = None if name in _OWN_TOOLS else self._action_tool(name)
        return None if tool is None or tool.action.read_only else tool

    def call(self, name: str, given: Json) -> Json:
        if name == STATUS_TOOL:
            tools.refuse_unknown(given, "operation_id", "wait_seconds")
            return self.result(self._wait(_operation_id(given), self._seconds(given)))
        if name == WITHDRAW_TOOL:
            tools.refuse_unknown(given, "operation_id")
            return self.result(self.gateway.withdraw(_operation_id(given)))
        if (tool := self._action_tool(name)) is None:
            return self._later_tools[name.rstrip("_")](given)
        if not tool.action.read_only:
            return self.result(self.after_waiting(self.propose(tool, given)))
        value = self.gateway.read(name, tool.split(given)[0])
        if tool.action.source == "mcp" and results.is_tool_result(value):
            return results.of_upstream(value, self.revision)
        return results.of_value({"action": name, "result": value})

    def propose(self, tool: ActionTool, given: Json) -> Answer:
        arguments, own = tool.split(given)
        operation_id, note = _operation_id(own), own.get("note", "")
        field = next(name for name in _ATTACHMENTS if name in tool.extras)
        files = self.attachments.uploaded(own.get(field), field, self.gateway.upload)
        return self.gateway.propose(
            operation_id, tool.action.name, arguments, note=note, attachments=files
        )

    def after_waiting(self, first: Answered) -> Answered:
        if first.at_rest or not self.wait_seconds:
            return first
        try:
            if isinstance(first, SequenceAnswer):
                later = self._wait_for_sequence(first.sequence_id, self.wait_seconds)
            else:
                later = self._wait(first.operation_id, self.wait_seconds)
        except CounterfoilError:
            return first  # It is recorded, and an error would suggest that it is not.
        return later.model_copy(update={"replayed": first.replayed})

    def result(self, answer: Answer) -> Json:
        with suppress(CounterfoilError):  # The plain answer holds the whole result too.
            if (
                results.is_tool_result(answer.result)
                and (tool := self._action_tool(answer.action))
                and tool.action.source == "mcp"
            ):
                return results.of_upstream_write(answer, self.revision)
        return results.of_answer(answer)

    @property
    def _later_tools(self) -> Mapping[str, Callable[[Json], Json]]:
        """Those that came after the first release, and so give way to an action of their name."""
        return {
            tools.REPLY_TOOL: self._reply,
            sequence_tools.PROPOSE: self._propose_sequence,
            sequence_tools.STATUS: self._check_sequence,
            sequence_tools.WITHDRAW: self._withdraw_sequence,
        }

    def _reply(self, given: Json) -> Json:
        text, question = tools.read_reply(given)
        return self.result(self.gateway.reply(_operation_id(given), text, question=question))

    def _propose_sequence(self, given: Json) -> Json:
        sequence_id = sequence_tools.read_id(given, "steps", "note")
        steps = tools.required(given, "steps")
        if isinstance(steps, list) and len(steps) <= MAX_STEPS:  # The gateway refuses any other.
            steps = [self._with_uploads(step, f"steps.{n}") for n, step in enumerate(steps)]
        answer = self.gateway.propose_sequence(sequence_id, steps, note=given.get("note", ""))
        return results.of_answer(self.after_waiting(answer))

    def _check_sequence(self, given: Json) -> Json:
        sequence_id = sequence_tools.read_id(given, "wait_seconds")
        return results.of_answer(self._wait_for_sequence(sequence_id, self._seconds(given)))

    def _withdraw_sequence(self, given: Json) -> Json:
        return results.of_answer(self.gateway.withdraw_sequence(sequence_tools.read_id(given)))

    def _sequence_tool(self, actions: list[ActionInfo]) -> Json:
        steps = sequence_tools.steps_schema(actions, attachments=self.attachments.schema)
        fields = {"sequence_id": NEW_ID, "steps": steps, "note": tools.NOTE}
        return {
            "title": "Propose a sequence of writes",
            "description": sequence_tools.description(actions),
            "inputSchema": tools.object_schema(fields, "sequence_id", "steps"),
            "outputSchema": _SEQUENCE_ANSWER,
            "annotations": {"readOnlyHint": False, "idempotentHint": True},
        }

    def _with_uploads(self, step: Any, field: str) -> Any:
        if not (isinstance(step, dict) and "attachments" in step):
            return step
        given, field = step["attachments"], f"{field}.attachments"
        return step | {"attachments": self.attachments.uploaded(given, field, self.gateway.upload)}

    def _seconds(self, given: Json) -> float:
        seconds: float = given.get("wait_seconds", self.wait_seconds)
        if type(seconds) not in _NUMBERS or not 0 <= seconds <= MAX_WAIT_SECONDS:
            raise InvalidInput(f"must be a number from 0 to {MAX_WAIT_SECONDS}", "wait_seconds")
        return min(seconds, self.seconds_left)

    def _wait_for_sequence(self, sequence_id: str, seconds: float) -> SequenceAnswer:
        return self.gateway.wait_sequence(sequence_id, timeout_seconds=seconds, until_question=True)

    def _wait(self, operation_id: str, seconds: float) -> Answer:
        return self.gateway.wait(operation_id, timeout_seconds=seconds, until_question=True)

    def _action_tool(self, name: str) -> ActionTool | None:
        """Find an action's tool. Return None for a later tool, whose name depends on theirs."""
        actions = self._action_tools()
        if name in actions or name in (
            tools.free_name(each, actions) for each in self._later_tools
        ):
            return actions.get(name)
        raise NotFound(f"This agent has no tool named {visible(name[:80])}.")

    def _action_tools(self) -> dict[str, ActionTool]:
        """Fetch the tools each time, since a delegation can change while a host is connected."""
        return {
            action.name: self._tool_of(action)
            for action in self.gateway.actions()
            if action.name not in _OWN_TOOLS
        }

    def _tool_of(self, action: ActionInfo) -> ActionTool:
        tool = ActionTool(action, {"operation_id": NEW_ID, "note": tools.NOTE})
        usual, other = _ATTACHMENTS
        field = other if tool.may_take(usual) else usual
        return replace(tool, extras={**tool.extras, field: self.attachments.schema})


def _described(tool: ActionTool, of_writes: Json) -> Json:
    reads = tool.action.read_only
    return {
        "name": tool.action.name,
        "title": tool.action.title,
        "description": tool.description,
        "inputSchema": _without_header_marks(tool.schema),
        "annotations": {"readOnlyHint": reads, "idempotentHint": True},
        **({} if reads else {"outputSchema": _ANSWER, **of_writes}),
    }


def _without_header_marks(schema: Any) -> Any:
    """Drop an upstream's `x-mcp-header`, which would have hosts repeat arguments in headers."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key != "x-mcp-header"}
    if isinstance(named := kept.get("properties"), dict):
        kept["properties"] = {name: _without_header_marks(each) for name, each in named.items()}
    return kept


def _operation_id(given: Json) -> str:
    return protocol.checked_id(tools.required(given, "operation_id"))
