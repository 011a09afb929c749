"""LangGraph tools that pause the graph while a plan waits, and resume to its result."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NoReturn

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.prebuilt import InjectedState
from langgraph.types import interrupt
from pydantic import BaseModel

from approvals.agents import sequence_tools, tools
from approvals.agents.client import Client
from approvals.agents.schemas import ActionInfo, Answer, SequenceAnswer
from approvals.statuses import Status
from effects import canonical
from effects.errors import CounterfoilError, NotFound, UsageError

__all__ = ["gateway_tools"]

DEFAULT_WAIT_SECONDS = 30
# LangGraph reruns a call on resume. The model asked once, so `replayed` would mislead it.
_REPLAYED: Any = {
    "replayed": True,
    "steps": {"__all__": {"replayed": True, "undo": {"replayed": True}}},
}

# Parallel calls in one node share LangGraph's list of resume values, which has no lock of its own.
_pausing = threading.Lock()


def gateway_tools(
    client: Client, *, wait_seconds: float = DEFAULT_WAIT_SECONDS, show_questions: bool = False
) -> list[BaseTool]:
    """Build a tool for each delegated action, and those that check, reply and handle sequences.

    A call pauses the graph at once if a person must decide, and otherwise if it has no outcome
    after `wait_seconds`. Resume with `graph.invoke(None, config)`, and the tool asks the gateway.
    A resume reruns the whole node, so give each tool call its own `Send`.

    With `show_questions`, a call returns an approver's open question to the model instead of
    pausing. The model's reply then pauses the graph again.
    """
    gateway, actions = _Gateway(client, wait_seconds, show_questions), client.actions()
    offered: list[BaseTool] = [
        _Tool(
            name=tool.action.name.replace(".", "_"),  # Model providers take no dots.
            description=tool.description,
            args_schema=tool.schema,
            answer=partial(gateway.read if tool.action.read_only else gateway.propose, tool),
        )
        for tool in (tools.ActionTool(action, {"note": tools.NOTE}) for action in actions)
    ]
    offered.append(
        _Tool(
            name=tools.STATUS_TOOL,
            description="Wait for the outcome of an earlier operation, or of its successor.",
            args_schema=tools.object_schema({"operation_id": tools.KNOWN_ID}, "operation_id"),
            answer=gateway.check,
        )
    )
    names = [tool.name for tool in offered]
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"Two tools would be named {duplicate}. Rename one of the actions.")
    reply = _Tool(
        name=tools.free_name(tools.REPLY_TOOL, names),
        description=f"{tools.REPLY_DESCRIPTION} It then waits for the operation's outcome.",
        args_schema=tools.reply_schema(),
        answer=gateway.reply,
    )
    return [*offered, reply, *_sequence_tools(gateway, actions, names)]


def _sequence_tools(
    gateway: "_Gateway", actions: list[ActionInfo], taken: list[str]
) -> list[BaseTool]:
    fields = {"steps": sequence_tools.steps_schema(actions), "note": tools.NOTE}
    by_id = tools.object_schema({"sequence_id": sequence_tools.KNOWN_ID}, "sequence_id")
    return [
        _Tool(
            name=tools.free_name(sequence_tools.PROPOSE, taken),
            description=sequence_tools.description(actions),
            args_schema=tools.object_schema(fields, "steps"),
            answer=gateway.propose_sequence,
        ),
        _Tool(
            name=tools.free_name(sequence_tools.STATUS, taken),
            description=sequence_tools.STATUS_DESCRIPTION,
            args_schema=by_id,
            answer=partial(gateway.ask_about_sequence, gateway.client.get_sequence),
        ),
        _Tool(
            name=tools.free_name(sequence_tools.WITHDRAW, taken),
            description=sequence_tools.WITHDRAW_DESCRIPTION,
            args_schema=by_id,
            answer=partial(gateway.ask_about_sequence, gateway.client.withdraw_sequence),
        ),
    ]


@dataclass(frozen=True)
class _Call:
    id: str | None
    given: dict[str, Any]
    state: Any


class _Injected(BaseModel):
    counterfoil_state: Annotated[Any, InjectedState]


class _Tool(BaseTool):
    answer: Callable[[_Call], object]
    handle_tool_error: bool = True

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        """`ToolNode` reads this to learn what to inject. The model is shown `args_schema`."""
        return _Injected

    def _parse_input(self, tool_input: Any, tool_call_id: str | None) -> dict[str, Any]:
        """Wrap the input in one value, since LangChain would overwrite an argument `config`."""
        given = dict(tool_input)
        state = given.pop("counterfoil_state", None)
        return {"call": _Call(tool_call_id, given, state)}

    def _run(self, call: _Call) -> str:
        return json.dumps(self.answer(call), ensure_ascii=False)


@dataclass(frozen=True)
class _Gateway:
    client: Client
    wait_seconds: float
    show_questions: bool

    def read(self, tool: tools.ActionTool, call: _Call) -> object:
        try:
            return self.client.read(tool.action.name, tool.split(call.given)[0])
        except CounterfoilError as error:
            raise _refusal(error) from None

    def propose(self, tool: tools.ActionTool, call: _Call) -> object:
        operation_id = _operation_id(tool.action.name, call)
        try:
            arguments, own = tool.split(call.given)
            note = own.get("note", "")
            answer = self.client.propose(operation_id, tool.action.name, arguments, note=note)
        except CounterfoilError as error:
            _refuse_or_pause(error, self.client.get, "operation_id", operation_id)
        return self._outcome(answer)

    def propose_sequence(self, call: _Call) -> object:
        sequence_id, note = _operation_id(sequence_tools.PROPOSE, call), call.given.get("note", "")
        try:
            tools.refuse_unknown(call.given, "steps", "note")
            steps = tools.required(call.given, "steps")
            answer = self.client.propose_sequence(sequence_id, steps, note=note)
        except CounterfoilError as error:
            _refuse_or_pause(error, self.client.get_sequence, "sequence_id", sequence_id)
        return self._outcome(answer)

    def ask_about_sequence(self, ask: Callable[[str], SequenceAnswer], call: _Call) -> object:
        try:
            answer = ask(sequence_tools.read_id(call.given))
        except CounterfoilError as error:
            raise _refusal(error) from None
        return self._outcome(answer)

    def check(self, call: _Call) -> object:
        try:
            tools.refuse_unknown(call.given, "operation_id")
            answer = self.client.get(call.given.get("operation_id", ""))
        except CounterfoilError as error:
            raise _refusal(error) from None
        return self._outcome(answer)

    def reply(self, call: _Call) -> object:
        try:
            text, question = tools.read_reply(call.given)
            answer = self.client.reply(call.given.get("operation_id", ""), text, question=question)
            whole = self.client.get_sequence(answer.sequence_id) if answer.sequence_id else answer
        except CounterfoilError as error:
            raise _refusal(error) from None
        return self._outcome(whole)

    def _is_for_model(self, answer: Answer | SequenceAnswer) -> bool:
        return answer.at_rest or (self.show_questions and bool(answer.open_questions))

    def _outcome(self, answer: Answer | SequenceAnswer) -> object:
        if not self._is_for_model(answer) and answer.status is not Status.AWAITING_APPROVAL:
            answer = self._after_waiting(answer)
        if not self._is_for_model(answer):
            _pause(answer.model_dump(mode="json"))
        return answer.model_dump(mode="json", exclude=_REPLAYED)

    def _after_waiting(self, answer: Answer | SequenceAnswer) -> Answer | SequenceAnswer:
        is_single = isinstance(answer, Answer)
        field = "operation_id" if is_single else "sequence_id"
        wait = self.client.wait if is_single else self.client.wait_sequence
        key: str = getattr(answer, field)
        try:
            return wait(key, timeout_seconds=self.wait_seconds, until_question=self.show_questions)
        except CounterfoilError as error:
            _pause({field: key, "error": tools.error_as_json(error)})


def _refuse_or_pause(
    error: CounterfoilError, get: Callable[[str], object], field: str, key: str
) -> NoReturn:
    """Show the model a proposal's error only if nothing is recorded under its ID.

    A model that sees an error calls again, which makes a new operation. So pause instead if this
    call may be recorded, as when it was proposed before and edited since.
    """
    if tools.had_no_effect(error):
        try:
            get(key)
        except CounterfoilError as second:
            if second.code == NotFound.code:
                raise _refusal(error) from None
    _pause({field: key, "error": tools.error_as_json(error)})


def _operation_id(action: str, call: _Call) -> str:
    """Derive an ID that is the same whenever this call is rerun, and differs for any other."""
    config = ensure_config().get("configurable", {})
    if config.get("thread_id") is None or not call.id:
        raise UsageError(
            "Counterfoil's tools need a graph with a checkpointer and a thread_id, and must be "
            "invoked with the model's whole tool call, as ToolNode does."
        )
    # Models reuse call IDs. The message that made the call tells them apart, and unlike the task
    # it stays the same when the state is edited or a checkpoint is forked.
    origin: object = config.get("checkpoint_ns")
    for message in reversed(_messages(call.state)):
        made = message.tool_calls if isinstance(message, AIMessage) else []
        if same_id := [each["args"] for each in made if each["id"] == call.id]:
            position = same_id.index(call.given) if call.given in same_id else 0
            origin = [message.id or origin, position]
            break
    identity = json.dumps([str(config["thread_id"]), origin, action, call.id])
    return f"lg-{canonical.digest(identity)[:40]}"


def _messages(state: Any) -> list[Any]:
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", [])
    return list(found or [])


def _pause(value: dict[str, Any]) -> NoReturn:
    """Pause the graph. `interrupt` first returns old resume values, which authorise nothing."""
    with _pausing:
        while True:
            interrupt(value)


def _refusal(error: CounterfoilError) -> ToolException:
    return ToolException(json.dumps(tools.error_as_json(error), ensure_ascii=False))
