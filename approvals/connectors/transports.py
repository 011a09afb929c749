"""The stdio and HTTP transports to an MCP server. Imported late, as `mcp` is an extra."""

import asyncio
import json
import logging
import os
import re
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage
from mcp.types import INTERNAL_ERROR, jsonrpc_message_adapter

from approvals import pointers
from approvals.connectors.calls import ProtocolError
from approvals.outbound import json_values
from approvals.outbound.http import NoAnswer, Reply, TooLong
from effects import redaction
from effects.errors import NotSent
from effects.text import visible

if TYPE_CHECKING:
    from approvals.connectors.oauth import Token

logger = logging.getLogger(__name__)

# Below the size of the largest result that the ledger stores.
MAX_MESSAGE_BYTES = 3 * 1024 * 1024
# A server should end when its input does. It has this long to do so.
EXIT_SECONDS = 2
# Leads the server's process group. However this process ends, the kernel closes its input.
WATCHDOG = ("/bin/sh", "-c", f"read line; sleep {EXIT_SECONDS}; kill -s KILL 0")

TOO_LONG = f"The reply is longer than {MAX_MESSAGE_BYTES:,} bytes."
_FIRST_ID = re.compile(rb'\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+)')
_LAST_ID = re.compile(rb',\s*"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2.0")?\s*\}\s*$')
_LEVEL = re.compile(r"\b(?:(?P<quiet>DEBUG|INFO)|WARN(?:ING)?|ERROR|CRITICAL)\b")
_ERROR_MEMBERS = ("code", "message", "data")
# How the SDK words a reply that it cannot use. It gives these the codes that a server might.
_SDK_MESSAGES = (
    *("server answered a request with 202", "Unexpected content type", "Failed to parse"),
    "SSE stream",
)


@asynccontextmanager
async def command(
    name: str, arguments: Sequence[str], environment: Mapping[str, str], folder: Path
) -> AsyncIterator[Any]:
    """Run the server as a child. The SDK's transport adds to the environment, reads lines of
    any length, copies the server's log unmasked, and leaves it running if we are killed.
    """
    async with AsyncExitStack() as stack:
        watchdog = await asyncio.create_subprocess_exec(
            *WATCHDOG,
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            process_group=0,
        )
        processes = [watchdog]
        stack.push_async_callback(_end, processes)
        server = await asyncio.create_subprocess_exec(
            *arguments,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=environment,
            cwd=folder,
            limit=MAX_MESSAGE_BYTES,
            process_group=watchdog.pid,
        )
        processes.append(server)
        received, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()
        for stream in (received, incoming, outgoing, unsent):
            stack.enter_context(stream)

        async def read(stdout: Any) -> None:
            with received, suppress(ValueError, anyio.BrokenResourceError):
                while line := await _next_line(stdout):
                    if message := _message(line):
                        await received.send(SessionMessage(message))

        async def write(stdin: Any) -> None:
            with unsent, suppress(ConnectionError):
                async for each in unsent:
                    line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                    stdin.write(f"{line}\n".encode())
                    await stdin.drain()

        tasks = await stack.enter_async_context(anyio.create_task_group())
        stack.callback(tasks.cancel_scope.cancel)
        tasks.start_soon(read, server.stdout)
        tasks.start_soon(write, server.stdin)
        tasks.start_soon(_relay_log, name, server.stderr)
        yield incoming, outgoing


async def _next_line(stdout: asyncio.StreamReader) -> bytes:
    """Read a message. In place of one that is too long, return an error for its call alone."""
    ends: list[bytes] = []
    while True:
        try:
            line = await stdout.readuntil()
            break
        except asyncio.IncompleteReadError as error:
            return error.partial
        except asyncio.LimitOverrunError as error:
            part = await stdout.readexactly(error.consumed)
            ends = [ends[0] if ends else part[:100], part[-100:]]
    if not ends:
        return line
    if not (found := _FIRST_ID.match(ends[0]) or _LAST_ID.search(ends[1] + line[-100:])):
        raise ValueError(TOO_LONG)
    failure = {"code": INTERNAL_ERROR, "message": TOO_LONG}
    return json.dumps({"jsonrpc": "2.0", "id": int(found[1]), "error": failure}).encode()


def _message(line: bytes) -> Any:
    try:
        message = json_values.cleaned(json.loads(line.decode(errors="replace")))
        return jsonrpc_message_adapter.validate_python(message, by_name=False)
    except (ValueError, RecursionError):
        return None  # Some servers print a greeting among their messages.


async def _relay_log(name: str, stderr: Any) -> None:
    """Log what the server says. What it calls INFO, with the lines that continue it, is DEBUG."""
    level = logging.WARNING
    while not stderr.at_eof():
        with suppress(ValueError):
            line = (await stderr.readline()).decode(errors="replace")
            if (named := _LEVEL.search(line[:80])) or not line[:1].isspace():
                level = logging.DEBUG if named and named["quiet"] else logging.WARNING
            if text := line.strip():
                logger.log(level, "Upstream %s says: %s", name, visible(redaction.clean(text)))


async def _end(processes: list[Any]) -> None:
    watchdog, *servers = processes
    with anyio.CancelScope(shield=True):
        with anyio.move_on_after(EXIT_SECONDS):
            for server in servers:
                server.stdin.close()
                await server.wait()
        if watchdog.returncode is None:  # While the leader lives, no other group can have this id.
            with suppress(ProcessLookupError):
                os.killpg(watchdog.pid, signal.SIGKILL)
        watchdog.stdin.close()
        with anyio.move_on_after(EXIT_SECONDS):
            for process in processes:
                await process.communicate()


class _ErrorStatus(httpx2.RequestError):
    """Carries an error status to the call that met it. The SDK would drop the status."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(f"HTTP {reply.status}")
        self.reply = reply


def meaning_of(error: MCPError) -> Exception:
    """Tell a server's answer to a call from the errors that the SDK makes up for a lost one."""
    cause = error.__cause__
    if isinstance(cause, _ErrorStatus):
        reply = cause.reply
        body = json_values.parse_loosely(reply.decoded)
        code, message, data = (pointers.at(body, f"/error/{key}") for key in _ERROR_MEMBERS)
        if not (type(code) is int and isinstance(message, str) and "jsonrpc" in body):
            code, message, data = reply.status, f"HTTP {reply.status} {reply.text}".strip(), body
        data = None if data is pointers.ABSENT else data
        return ProtocolError(code, message, data, reply.status, reply.retry_after)
    if TOO_LONG in (error.message, str(cause)):
        return TooLong(TOO_LONG)
    if isinstance(cause, _NeverSent):
        return NotSent(f"No connection was opened: {cause}")
    if isinstance(error, ConnectionClosedError) or error.message.startswith(_SDK_MESSAGES):
        return NoAnswer(f"No reply came: {error.message.splitlines()[0]}")
    return ProtocolError(error.code, *json_values.cleaned([error.message, error.data]))


class _NeverSent(httpx2.RequestError):
    """A POST found no connection. The SDK's own later requests can fail in the same way."""


class _Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            if _is_a_call(request):
                raise _NeverSent(redaction.describe(error)) from None
            raise


@asynccontextmanager
async def http(url: str, headers: Mapping[str, str], token: "Token | None") -> AsyncIterator[Any]:
    async def sign_in(request: httpx2.Request) -> None:
        if token:
            request.headers["authorization"] = f"Bearer {token.value}"

    async def note_status(response: httpx2.Response) -> None:
        status, request = response.status_code, response.request
        if token and status == 401 and request.method == "POST":
            token.expire(request.headers["authorization"].removeprefix("Bearer "))
        if status >= 400 and _is_a_call(request):
            raise _ErrorStatus(Reply(status, dict(response.headers), await response.aread()))

    async with (
        _Client(
            headers={**headers, "accept-encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=30),  # Each call has a deadline of its own.
            limits=httpx2.Limits(max_keepalive_connections=0),
            event_hooks={"request": [sign_in], "response": [_limit_response, note_status]},
        ) as client,
        streamable_http_client(
            url,
            http_client=client,
            terminate_on_close=False,  # That request would have no deadline.
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def _is_a_call(request: httpx2.Request) -> bool:
    return request.method == "POST" and json.loads(request.content).get("method") == "tools/call"


async def _limit_response(response: httpx2.Response) -> None:
    """Refuse a redirect and bound the reply. The SDK would resend, and read any size."""
    if response.has_redirect_location:
        raise httpx2.RemoteProtocolError("The server redirects, and redirects are not followed.")
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise httpx2.RemoteProtocolError("The server compressed its reply unasked.")
    if response.request.method == "POST":
        response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.chunks = aiter(stream)
        self.size = 0

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk: bytes = await anext(self.chunks)
        self.size += len(chunk)
        if self.size > MAX_MESSAGE_BYTES:
            raise httpx2.ReadError(TOO_LONG)
        return chunk

    async def aclose(self) -> None:
        await self.chunks.aclose()
        await self.stream.aclose()
