"""`counterfoil mcp`: a message on each line of standard input, and replies on standard output."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from approvals.agents.mcp_server import messages
from approvals.agents.mcp_server.messages import Reply, Request, RpcError
from approvals.agents.mcp_server.server import Server, agreed_revision

# Short, so that the model learns of an outage from us, and not from its host's timeout.
RETRY_SECONDS = 2
# As many as the client has connections. Further calls wait their turn.
CALLS_AT_ONCE = 100


class Connection:
    """One host. It stores no operation, so the host may restart it."""

    def __init__(self, server: Server, output: BinaryIO) -> None:
        self._server, self._output = server, output
        self._revision = messages.DEFAULT_REVISION
        self._cancelled: dict[str | int | None, bool] = {}  # For each request under way.
        self._lock = threading.Lock()

    def serve(self, lines: Iterable[bytes]) -> None:
        """Serve until the input ends and every call has been answered."""
        with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
            for line in filter(bytes.strip, lines):
                try:
                    message = messages.read(line, self._revision)
                except RpcError as error:
                    self._write(error.reply())
                    continue
                if isinstance(message, Request):
                    self._note(message)
                threads.submit(self._answer, message)

    def _note(self, request: Request) -> None:
        with self._lock:
            match request.method, request.params:
                case "initialize", _:
                    self._revision = agreed_revision(request)
                case "notifications/cancelled", {"requestId": str() | int() as request_id}:
                    if request_id in self._cancelled:
                        self._cancelled[request_id] = True
                case _:
                    self._cancelled[request.id] = False

    def _answer(self, message: Request | list[Request]) -> None:
        """Cancelling a request only drops its reply. A proposal stands until it is withdrawn."""
        reply = self._server.reply(message)
        with self._lock:
            cancelled = isinstance(message, Request) and self._cancelled.pop(message.id, False)
        if reply and not cancelled:
            self._write(reply)

    def _write(self, reply: Reply) -> None:
        with self._lock:
            self._output.write(f"{reply.text}\n".encode())
            self._output.flush()
