"""The loop of an in-process agent: ask the model, check the call, run it, report the result."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from effects import canonical, redaction, standalone
from effects.contracts import FINAL, Arguments, EffectStatus, check_name
from effects.errors import (
    EffectRejected,
    InvalidInput,
    NotFound,
    OperationConflictError,
    Refused,
    UsageError,
)
from effects.executor import EffectExecutor
from effects.running import async_bridge
from effects.tools.definitions import ToolDefinition
from effects.tools.states import (
    ActionKind,
    AgentAction,
    AgentState,
    Observation,
    RunStatus,
    ToolResult,
)

if TYPE_CHECKING:
    from effects.tools.journal import Journal

Model = Callable[[AgentState], AgentAction | Awaitable[AgentAction]]
Policy = Callable[[ToolDefinition, Arguments], bool | Awaitable[bool]]

NOT_PERMITTED = "The permission policy does not allow this call."

logger = logging.getLogger(__name__)


class AgentRuntime:
    """Runs an agent. Every step is kept in the ledger, so any process can resume the run."""

    def __init__(
        self,
        *,
        model: Model,
        tools: Iterable[ToolDefinition],
        policy: Policy,
        executor: EffectExecutor | None = None,
        max_steps: int = 50,
    ) -> None:
        if not (callable(model) and callable(policy)):
            raise UsageError("The model and the policy must be callable.")
        if type(max_steps) is not int or max_steps < 1:
            raise InvalidInput("must be a whole number from 1", "max_steps")
        self.model, self.policy, self.max_steps = model, policy, max_steps
        self.executor = executor or EffectExecutor()
        self.tools: dict[str, ToolDefinition] = {}
        for tool in tools:
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise UsageError(f"Two tools are named {tool.name}.")

    def run(self, run_id: str, objective: str | None = None) -> AgentState:
        """Start the run or resume it, until it ends or must wait. Resuming needs no objective."""
        standalone.require_ledger()
        check_name(run_id, "run_id")
        return async_bridge.blocking(lambda: self._run(run_id, objective))

    async def arun(self, run_id: str, objective: str | None = None) -> AgentState:
        """Run without blocking the event loop. Async functions run on the caller's loop."""
        return await async_bridge.off_the_loop(lambda: self.run(run_id, objective))

    def _run(self, run_id: str, objective: str | None) -> AgentState:
        # These modules use the models, which cannot be imported before Django is set up.
        from effects.running import calls
        from effects.tools.journal import Journal

        calls.refuse_open_transaction()
        journal = Journal(run_id)
        if objective is not None:
            stored = _storable(objective, "objective")
            if not journal.events:
                journal.start(stored)
            if journal.state().objective != stored:
                raise Refused("conflict", f"Run {run_id} exists and has another objective.")
        elif not journal.events:
            raise NotFound(f"There is no run {run_id}. Give an objective to start it.")

        just_permitted = False
        while (state := journal.state()).status is RunStatus.RUNNING:
            if (request := journal.request) is None:
                just_permitted = self._ask_the_model(journal, state)
                continue
            seen = self._execute(request, just_permitted)
            if seen.result.effect_status not in (None, *FINAL):
                return replace(state, status=RunStatus.WAITING, waiting_on=seen)
            journal.record_result(seen)
            just_permitted = False
        return state

    def _ask_the_model(self, journal: "Journal", state: AgentState) -> bool:
        """Take one step. True if that recorded an effect, which the policy has just allowed."""
        action = async_bridge.call(self.model, state)
        if not isinstance(action, AgentAction) or action.kind not in tuple(ActionKind):
            raise UsageError("The model must return an AgentAction.")
        if action.kind == ActionKind.FINISH:
            reason = redaction.masked(canonical.storable(str(action.reason)))
            journal.end(RunStatus.COMPLETED, reason)
            return False
        if len(state.observations) >= self.max_steps:
            reason = f"The model had not finished after {self.max_steps} steps."
            journal.end(RunStatus.FAILED, reason)
            return False

        name, arguments = redaction.clean(str(action.tool_name)), {}
        try:
            arguments = _arguments(action.arguments)
            if (tool := self.tools.get(name)) is None:
                raise InvalidInput(f"must be one of: {', '.join(self.tools)}", "tool_name")
            tool.validate(arguments)
            if not self._permits(tool, arguments):
                raise Refused("not_permitted", NOT_PERMITTED)
            identity = _identity(tool, arguments)
        except (InvalidInput, Refused) as refusal:
            result = ToolResult(False, error=redaction.clean(str(refusal)))
        else:
            if identity:
                # Committed before the send, so a restart resumes this same call. Asked again,
                # a model might word it differently and so make a second operation of it.
                return journal.record_request(name, arguments, identity)
            result = _read(tool, arguments)
        journal.record_result(Observation(name, arguments, result))
        return False

    def _execute(self, request: Mapping[str, Any], just_permitted: bool) -> Observation:
        name, arguments = request["tool_name"], request["arguments"]
        tool, operation_id = self.tools.get(name), request["operation_id"]
        identity = tool and _identity(tool, arguments)
        if not (tool and tool.effect_contract and identity and identity.items() <= request.items()):
            raise UsageError(
                f"The run waits on operation {operation_id}, which needs the tool {name} with "
                f"version {request['version']} of contract {request['contract']}, unchanged."
            )
        # Without permission the operation is still probed; only a send is refused.
        permitted = just_permitted or self._permits(tool, arguments)
        try:
            effect = self.executor.execute(
                contract=tool.effect_contract,
                arguments=arguments,
                handler=tool.handler if permitted else _refuse,
                handler_timeout_seconds=tool.handler_timeout_seconds,
            )
        except OperationConflictError as conflict:
            result = ToolResult(False, error=str(conflict), operation_id=operation_id)
        else:
            applied = effect.status is EffectStatus.CONFIRMED
            result = ToolResult(applied, effect.output, effect.error, operation_id, effect.status)
        return Observation(name, arguments, result)

    def _permits(self, tool: ToolDefinition, arguments: Arguments) -> bool:
        try:
            return async_bridge.call(self.policy, tool, deepcopy(arguments)) is True
        except Exception as error:
            logger.error("The policy failed on %s: %s", tool.name, redaction.trace(error))
            return False


def _identity(tool: ToolDefinition, arguments: Arguments) -> dict[str, str | None] | None:
    from effects.ledger.values import Request

    if (contract := tool.effect_contract) is None:
        return None
    request = Request.of(contract, deepcopy(arguments))
    return {
        "operation_id": request.operation_id,
        "provider_key": request.provider_key,
        "contract": contract.name,
        "version": contract.version,
    }


def _arguments(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidInput("must be an object", "arguments")
    arguments: dict[str, Any] = json.loads(canonical.encode(given, "arguments"))
    if redaction.masked(arguments) != arguments:
        raise InvalidInput("hold a secret, which may not be recorded", "arguments")
    return arguments


def _storable(value: object, name: str) -> Any:
    return redaction.masked(json.loads(canonical.encode(value, name)))


def _read(tool: ToolDefinition, arguments: Arguments) -> ToolResult:
    try:
        output = async_bridge.call(tool.handler, deepcopy(arguments))
        return ToolResult(True, _storable(output, "result"))
    except Exception as error:
        return ToolResult(False, error=redaction.describe(error))


def _refuse(arguments: Arguments, idempotency_key: str | None) -> NoReturn:
    raise EffectRejected(NOT_PERMITTED, reason="not_permitted")
