"""A small HTTP server on loopback that, unlike a web framework, can leave a request unanswered."""

import json
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

# How soon the server notices that it should stop, or that a held request is due.
POLL_SECONDS = 0.02
# A client that stalls in the middle of its request must not keep a thread for ever.
READ_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # The path and the query.
    headers: Message = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def key(self) -> str | None:
        """The value of `Idempotency-Key`, or of whatever header the provider has in its place."""
        keys = (value for name, value in self.headers.items() if "idempoten" in name.lower())
        return next(keys, None)

    @property
    def json(self) -> Any:
        """The parsed body, or None if it is not JSON."""
        return parsed(self.body)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, status: int, value: object, *headers: tuple[str, str]) -> "Reply":
        body = json.dumps(value).encode()
        return cls(status, body, (("Content-Type", "application/json"), *headers))


@dataclass(frozen=True)
class Silence:
    """No reply. The connection is closed when the client gives up, or after `seconds`."""

    seconds: float = 0


def parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


@contextmanager
def serving(
    answer: Callable[[Request], Reply | Silence], tick: Callable[[], None], *, port: int = 0
) -> Iterator[str]:
    """Yield a server's URL. Port 0 is any free one. `tick` is called many times a second."""
    with _Server(answer, tick, port) as server:
        thread = threading.Thread(target=server.serve_forever, args=[POLL_SECONDS], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.stopping = True
            server.shutdown()
            thread.join()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(
        self, answer: Callable[[Request], Reply | Silence], tick: Callable[[], None], port: int
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer = answer
        self.tick = tick
        self.stopping = False

    def service_actions(self) -> None:
        self.tick()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = READ_TIMEOUT_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # One request to a connection: some clients silently resend when a reused one is dropped.
        with suppress(ConnectionError):
            self.handle_one_request()

    def exchange(self) -> None:
        try:
            request = self._read()
        except ValueError as error:
            self._write(Reply.of(400, {"error": {"message": f"Unreadable request: {error}"}}))
            return
        reply = self.server.answer(request)
        if isinstance(reply, Silence):
            self._keep_silent(reply.seconds)
        else:
            self._write(reply)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = exchange

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because URLs may hold secrets."""

    def _read(self) -> Request:
        if not self.path.startswith("/") or urlsplit(self.path).netloc:
            raise ValueError("ask for a path, not for another host.")
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            body = b"".join(self._chunks())
        else:
            body = self._exactly(int(self.headers.get("Content-Length", 0)))
        return Request(self.command, self.path, self.headers, body)

    def _chunks(self) -> Iterator[bytes]:
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            yield self._exactly(size)
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass

    def _exactly(self, size: int) -> bytes:
        if size < 0 or len(data := self.rfile.read(size)) < size:
            raise ValueError("the body is not as long as stated.")
        return data

    def _write(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def _keep_silent(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        hangups = select.poll()
        hangups.register(self.connection, select.POLLIN)
        while time.monotonic() < deadline and not self.server.stopping:
            if hangups.poll(POLL_SECONDS * 1000):
                return
