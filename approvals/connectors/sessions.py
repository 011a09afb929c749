"""A lasting connection to an MCP server, shared by the threads of one process."""

import atexit
import contextvars
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import INVALID_PARAMS, PaginatedRequestParams

from approvals.connectors import transports
from approvals.outbound import json_values
from effects import redaction
from effects.errors import NotSent

#: A tool as the server lists it, by name.
Tools = dict[str, dict[str, Any]]


class Session:
    """One connection, on an event loop of its own."""

    def __init__(self, transport: Any, seconds: float, mode: str = "legacy") -> None:
        self.users = 0
        with ExitStack() as stack:
            self.portal = stack.enter_context(start_blocking_portal())
            connected = self.portal.wrap_async_context_manager(_connected(transport, seconds, mode))
            # Not the client's own methods, which answer from a cache and repeat some calls.
            self.protocol = stack.enter_context(connected).session
            self._stack = stack.pop_all()

    def tools(self, seconds: float) -> Tools:
        async def listed() -> Tools:
            tools: Tools = {}
            params: PaginatedRequestParams | None = None
            cursors = set()
            with anyio.fail_after(seconds):
                while True:
                    try:
                        page = await self.protocol.list_tools(params=params)
                    except MCPError as error:
                        if params and not params.cursor and error.code == INVALID_PARAMS:
                            return tools
                        raise
                    tools |= {tool.name: _as_json(tool) for tool in page.tools}
                    # An empty cursor counts. A server that ends with one repeats or refuses it.
                    if page.next_cursor is None or page.next_cursor in cursors:
                        return tools
                    cursors.add(page.next_cursor)
                    params = PaginatedRequestParams(cursor=page.next_cursor)

        return self.portal.call(listed)

    def call(
        self, tool: str, arguments: dict[str, Any], seconds: float, cancel: bool
    ) -> dict[str, Any]:
        """Return the tool's result. Unless `cancel` is set, a tool that is late runs on."""
        call = self.portal.start_task_soon(self.protocol.call_tool, tool, arguments)
        try:
            return _as_json(call.result(seconds))
        except TimeoutError:
            if cancel:
                call.cancel()
            raise TimeoutError(f"No reply came within {seconds:g} seconds.") from None
        except MCPError as error:
            raise transports.meaning_of(error) from None

    def close(self) -> None:
        with suppress(Exception):  # Whatever broke it has been reported by the call that met it.
            self._stack.close()


class SessionPool:
    """Lends out one shared session, and replaces it when it stops answering."""

    def __init__(self, transport: Callable[[], Any], seconds: float) -> None:
        self.transport, self.seconds = transport, seconds
        self._session: Session | None = None
        self._lock = threading.Lock()
        self._connecting = threading.Lock()
        atexit.register(self.close)

    @contextmanager
    def borrow(self) -> Iterator[tuple[Session, Tools]]:
        """Yield a working session and the server's current tools, or raise `NotSent`."""
        deadline = time.monotonic() + self.seconds
        with ExitStack() as stack:
            try:
                session, fresh = stack.enter_context(self._acquire(deadline))
                try:
                    tools = self._tools(session, deadline)
                except Exception as error:
                    if fresh or isinstance(error, TimeoutError):
                        raise
                    # The old session died since its last use. A new one may well work.
                    session, _ = stack.enter_context(self._acquire(deadline))
                    tools = self._tools(session, deadline)
            except Exception as error:
                raise NotSent(f"The upstream cannot be reached: {self._cause(error)}") from None
            yield session, tools

    def close(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            idle = session is not None and not session.users
        if session and idle:
            session.close()

    @contextmanager
    def _acquire(self, deadline: float) -> Iterator[tuple[Session, bool]]:
        if not self._connecting.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise TimeoutError
        try:
            with self._lock:
                if session := self._session:
                    session.users += 1
            fresh = session is None
            if session is None:
                # It outlives this call, so its log lines must not carry this operation's ID.
                session = contextvars.Context().run(self._connect, deadline)
                session.users = 1
                self._session = session
        finally:
            self._connecting.release()
        try:
            yield session, fresh
        finally:
            # The last user closes a replaced session, so no call in flight is cut short.
            with self._lock:
                session.users -= 1
                abandoned = session is not self._session and not session.users
            if abandoned:
                session.close()

    def _connect(self, deadline: float) -> Session:
        """Begin with the older handshake. An older SDK answers the newer one with many warnings."""
        try:
            return Session(self.transport(), deadline - time.monotonic())
        except Exception as error:
            cause = _first(error)
            if not isinstance(cause, MCPError) or isinstance(cause, ConnectionClosedError):
                raise
        return Session(self.transport(), deadline - time.monotonic(), "auto")

    def _tools(self, session: Session, deadline: float) -> Tools:
        try:
            return session.tools(deadline - time.monotonic())
        except Exception:
            with self._lock:
                if self._session is session:
                    self._session = None
            raise

    def _cause(self, error: BaseException) -> str:
        if isinstance(error := _first(error), TimeoutError):
            return f"it did not answer within {self.seconds:g} seconds"
        return redaction.describe(error)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@asynccontextmanager
async def _connected(transport: Any, seconds: float, mode: str) -> AsyncIterator[Client]:
    with anyio.fail_after(seconds) as scope:
        # A result that breaks the tool's output schema still shows that the effect happened.
        async with Client(transport, mode=mode, cache=None, validate_tool_results=False) as client:
            scope.deadline = math.inf
            yield client


def _as_json(model: Any) -> dict[str, Any]:
    return dict(
        json_values.cleaned(model.model_dump(mode="json", by_alias=True, exclude_none=True))
    )
