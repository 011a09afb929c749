"""Answering a request, in any revision and on either transport. Nothing is kept between two."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from approvals.agents import tools
from approvals.agents.mcp_server import messages, results
from approvals.agents.mcp_server.attachments import Attachments
from approvals.agents.mcp_server.messages import RESERVED, Code, Json, Reply, Request, RpcError
from approvals.agents.mcp_server.tasks import EXTENSION, CoreTasks, ExtensionTasks
from approvals.agents.mcp_server.toolbox import DEFAULT_WAIT_SECONDS, Gateway, Toolbox
from approvals.agents.schemas import MAX_WAIT_SECONDS
from effects import redaction
from effects.errors import CounterfoilError, InvalidInput

INSTRUCTIONS = (
    "These tools write to real systems, and a person may have to approve a write first. "
    "A write is done only when its status is `applied`. Always follow `next` in the answer. "
    "If a call fails or times out, repeat it with the same operation_id or sequence_id, "
    "never with a new one."
)
_SERVER = {"name": "counterfoil", "version": version("counterfoil")}
# The tools are one agent's, and change with its delegation.
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    gateway: Gateway
    wait_seconds: float = DEFAULT_WAIT_SECONDS
    deadline: float = math.inf  # On the monotonic clock. No call waits beyond it.
    attach_from: Path | None = None

    def reply(
        self, message: Request | list[Request], headers: Mapping[str, str] | None = None
    ) -> Reply | None:
        """Answer a request or a batch. A notification needs nothing done, and gets no reply."""
        if isinstance(message, list):
            deadline = time.monotonic() + MAX_WAIT_SECONDS
            hurried = replace(self, wait_seconds=0, deadline=deadline)
            texts = [reply.text for each in message if (reply := hurried.reply(each, headers))]
            return Reply(f"[{','.join(texts)}]") if texts else None
        if message.id is None:
            return None
        try:
            return Reply.of(message.id, {"result": self._result(message, headers)})
        except RpcError as error:
            return error.reply(message.id)
        except CounterfoilError as error:
            is_ours = not (tools.had_no_effect(error) or error.code == "not_found")
            code = Code.INTERNAL_ERROR if is_ours else Code.INVALID_PARAMS
            return RpcError(code, str(error), results.refusal(error)).reply(message.id)
        except Exception as error:
            logger.error("An MCP request failed:\n%s", redaction.trace(error))
            advice = "Something went wrong. Repeat the call with the same operation_id."
            return RpcError(Code.INTERNAL_ERROR, advice).reply(message.id)

    def _result(self, request: Request, headers: Mapping[str, str] | None) -> Json:
        request = messages.checked(request, headers)
        seconds_left = max(0, self.deadline - time.monotonic())
        files = Attachments(self.attach_from)
        toolbox = Toolbox(self.gateway, request.revision, self.wait_seconds, seconds_left, files)
        if not (method := _methods(toolbox, request).get(request.method)):
            status = 200 if request.has_handshake else 404
            raise RpcError(Code.METHOD_NOT_FOUND, "This method is not offered.", status=status)
        if request.fault and request.method != "tools/call":
            raise request.fault
        result = method()
        if request.has_handshake:
            return result
        meta = result.get("_meta", {}) | {f"{RESERVED}serverInfo": _SERVER}
        return {"resultType": "complete", **result, "_meta": meta}


def agreed_revision(initialize: Request) -> str:
    asked = initialize.params.get("protocolVersion")
    known = messages.HANDSHAKE_REVISIONS
    return asked if asked in known else known[-1]


def _methods(toolbox: Toolbox, request: Request) -> dict[str, Callable[[], Json]]:
    if not request.has_handshake:
        extension = ExtensionTasks(toolbox, request)
        start = extension.start if request.declares(EXTENSION) else toolbox.call
        return {
            "server/discover": _discover,
            "tools/list": lambda: {"tools": toolbox.listing({}), **_NOT_CACHED},
            "tools/call": lambda: _call_for_model(start, request),
            "tasks/get": extension.get,
            "tasks/update": extension.update,
            "tasks/cancel": extension.cancel,
        }
    methods: dict[str, Callable[[], Json]] = {
        "initialize": lambda: _initialize(request),
        "ping": dict,
        "tools/list": lambda: {"tools": toolbox.listing({})},
        "tools/call": lambda: _call_for_model(toolbox.call, request),
    }
    if request.revision == CoreTasks.REVISION:
        core = CoreTasks(toolbox, request)
        methods |= {
            "tools/list": lambda: {"tools": toolbox.listing(core.OF_WRITES)},
            "tasks/get": core.get,
            "tasks/result": core.result,
            "tasks/cancel": core.cancel,
        }
        if request.params.get("task") is not None:  # The host takes only a task or an error.
            methods["tools/call"] = lambda: _call(core.start, request)
    return methods


def _initialize(request: Request) -> Json:
    revision = agreed_revision(request)
    tasks = {"tasks": CoreTasks.CAPABILITY} if revision == CoreTasks.REVISION else {}
    return {
        "protocolVersion": revision,
        "capabilities": {"tools": {}, **tasks},
        "serverInfo": _SERVER,
        "instructions": INSTRUCTIONS,
    }


def _discover() -> Json:
    return {
        "supportedVersions": messages.PER_REQUEST_REVISIONS,
        "capabilities": {"tools": {}, "extensions": {EXTENSION: {}}},
        "instructions": INSTRUCTIONS,
        **_NOT_CACHED,
    }


def _call(call: Callable[[str, Json], Json], request: Request) -> Json:
    if request.fault:
        raise request.fault
    given = request.params.get("arguments")
    if not isinstance(given, dict | None):
        raise InvalidInput("must be a JSON object", "params.arguments")
    return call(request.text("name"), given or {})


def _call_for_model(call: Callable[[str, Json], Json], request: Request) -> Json:
    """Return a refusal as a result, because hosts show those to the model and errors not."""
    try:
        return _call(call, request)
    except CounterfoilError as error:
        return results.of_error(error)
