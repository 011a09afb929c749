"""`counterfoil mcp`: the agent's actions as MCP tools, on stdio. No tool can approve."""

import json
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from approvals.agents import tools
from approvals.agents.client import AsyncClient
from approvals.agents.schemas import MAX_WAIT_SECONDS, Answer
from approvals.agents.tools import STATUS_TOOL, ActionTool
from effects import canonical
from effects.errors import CounterfoilError, InvalidInput, NotFound
from effects.text import visible

WITHDRAW_TOOL = "counterfoil_withdraw"
# Short, so that the model learns of an outage from us, and not from its host's timeout.
RETRY_SECONDS = 2

INSTRUCTIONS = (
    "These tools write to real systems, and a person may have to approve a write first. "
    "A write is done only when its status is `applied`. Always follow `next` in the answer. "
    "If a call fails or times out, repeat it with the same operation_id, never with a new one."
)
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
_OWN_TOOLS = [
    types.Tool(
        name=STATUS_TOOL,
        title="Check an operation",
        description="Find out what has become of an earlier call. Follow `next` in the answer.",
        input_schema=tools.object_schema(
            {"operation_id": tools.KNOWN_ID, "wait_seconds": _WAIT}, "operation_id"
        ),
        output_schema=Answer.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name=WITHDRAW_TOOL,
        title="Withdraw an operation",
        description="Take back an earlier call that has not been sent yet.",
        input_schema=tools.object_schema({"operation_id": tools.KNOWN_ID}, "operation_id"),
        output_schema=Answer.model_json_schema(),
        annotations=types.ToolAnnotations(destructive_hint=False, idempotent_hint=True),
    ),
]


class Bridge:
    """Forwards MCP calls to the gateway. It stores no operation, so a host may restart it."""

    def __init__(self, client: AsyncClient, wait_seconds: float) -> None:
        self.client, self.wait_seconds = client, wait_seconds
        self.faults: dict[object, InvalidInput] = {}  # By the ID of the request.
        self.server: Server[Any] = Server(
            "counterfoil",
            version=version("counterfoil"),
            instructions=INSTRUCTIONS,
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
        )

    async def checked_lines(self) -> AsyncIterator[str]:
        """Yield stdin's lines, noting any repeated key or bad byte, which the SDK lets pass."""
        async for line in anyio.wrap_file(sys.stdin.buffer):
            text = line.decode("utf-8-sig", "replace")
            with suppress(ValueError, RecursionError, LookupError, TypeError):
                request_id = json.loads(text)["id"]
                self.faults.pop(request_id, None)
                try:
                    canonical.parse(line)
                except InvalidInput as fault:
                    self.faults[request_id] = fault
            yield text

    async def list_tools(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        try:
            offered = await self._action_tools()
        except CounterfoilError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[*map(_mcp_tool, offered.values()), *_OWN_TOOLS])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            if fault := self.faults.pop(context.request_id, None):
                raise fault
            value = await self._call(params.name, params.arguments or {})
        except CounterfoilError as error:
            refusal = tools.error_as_json(error)
            if not tools.had_no_effect(error):
                refusal["next"] = (
                    "This says nothing of an earlier call: if you repeat one, keep its "
                    f"operation_id, or ask {STATUS_TOOL} about it."
                )
            return types.CallToolResult(content=_text(refusal), is_error=True)
        return types.CallToolResult(content=_text(value), structured_content=value)

    async def _call(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        if name == STATUS_TOOL:
            tools.refuse_unknown(given, "operation_id", "wait_seconds")
            seconds = given.get("wait_seconds", self.wait_seconds)
            if type(seconds) not in (int, float) or not 0 <= seconds <= MAX_WAIT_SECONDS:
                raise InvalidInput(f"must be a number from 0 to {MAX_WAIT_SECONDS}", "wait_seconds")
            answer = await self.client.wait(_operation_id(given), timeout_seconds=seconds)
        elif name == WITHDRAW_TOOL:
            tools.refuse_unknown(given, "operation_id")
            answer = await self.client.withdraw(_operation_id(given))
        elif tool := (await self._action_tools()).get(name):
            arguments, own = tool.split(given)
            if tool.action.read_only:
                return {"action": name, "result": await self.client.read(name, arguments)}
            answer = await self._propose(name, arguments, own)
        else:
            raise NotFound(f"This agent has no tool named {visible(name[:80])}.")
        return answer.model_dump(mode="json")

    async def _propose(self, action: str, arguments: Any, own: Mapping[str, Any]) -> Answer:
        operation_id, note = _operation_id(own), own.get("note", "")
        first = await self.client.propose(operation_id, action, arguments, note=note)
        if first.at_rest or not self.wait_seconds:
            return first
        try:
            later = await self.client.wait(operation_id, timeout_seconds=self.wait_seconds)
        except CounterfoilError:
            return first  # It is recorded, and an error would suggest that it is not.
        return later.model_copy(update={"replayed": first.replayed})

    async def _action_tools(self) -> dict[str, ActionTool]:
        """Fetch the tools each time, since a delegation can change while a host is connected."""
        return {
            action.name: ActionTool(action, {"operation_id": NEW_ID, "note": tools.NOTE})
            for action in await self.client.actions()
            if action.name not in (STATUS_TOOL, WITHDRAW_TOOL)
        }


def serve(wait_seconds: float) -> None:
    """Serve until the host closes standard input."""
    client = AsyncClient(retry_seconds=RETRY_SECONDS)

    async def run() -> None:
        bridge = Bridge(client, wait_seconds)
        lines: Any = bridge.checked_lines()  # The SDK only iterates over it.
        async with client, stdio_server(stdin=lines) as (incoming, outgoing):
            options = bridge.server.create_initialization_options()
            await bridge.server.run(incoming, outgoing, options)

    anyio.run(run)


def _mcp_tool(tool: ActionTool) -> types.Tool:
    reads = tool.action.read_only
    return types.Tool(
        name=tool.action.name,
        title=tool.action.title,
        description=tool.description,
        input_schema=tool.schema,
        output_schema=None if reads else Answer.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=reads, idempotent_hint=True),
    )


def _operation_id(given: Mapping[str, Any]) -> Any:
    if "operation_id" not in given:
        raise InvalidInput("is required", "operation_id")
    return given["operation_id"]


def _text(value: object) -> list[types.ContentBlock]:
    return [types.TextContent(text=json.dumps(value, ensure_ascii=False))]
