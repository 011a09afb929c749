"""The ERP on a real socket.

It is not a WSGI application, because WSGI cannot hang up without answering.
"""

import hmac
import json
import logging
import re
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connections

from erp_mock import deliveries, routes
from erp_mock.errors import ErpError

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
MAX_BODY_BYTES = 1024 * 1024
POLL_SECONDS = 0.05  # How soon the server notices a stop, or a delayed write that is due.
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


class Handler(BaseHTTPRequestHandler):
    server: "Server"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        reply = self.answer()
        if reply is routes.SILENCE:
            self.rfile.read(1)
        if reply is None or reply is routes.SILENCE:
            self.close_connection = True
            return
        body = json.dumps(reply.body).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def answer(self) -> routes.Reply | None:
        length = self.headers.get("Content-Length", "0")
        # These two leave the body unread, so the connection cannot carry another request.
        closing = {"Connection": "close"}
        if "Transfer-Encoding" in self.headers or not re.fullmatch(r"[0-9]{1,18}", length):
            return routes.problem(411, "length_required", "Send a Content-Length.", closing)
        if int(length) > MAX_BODY_BYTES:
            return routes.problem(413, "too_large", "A body is at most 1 MiB.", closing)
        body = self.rfile.read(int(length))
        credential = self.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(credential, self.server.credential):
            challenge = {"WWW-Authenticate": "Bearer"}
            return routes.problem(401, "unauthorized", "Send the ERP's bearer token.", challenge)
        key = self.headers.get("Idempotency-Key", "")
        with self.server.turn:
            return routes.respond(self.command, self.path, key, body)

    def log_message(self, format: str, *args: Any) -> None:
        logger.debug("%r", format % args)


class Server(ThreadingTCPServer):
    """A thread for each connection. Closing it ends them all."""

    allow_reuse_address = True  # So that a restart after SIGKILL gets its port back.
    request_queue_size = socket.SOMAXCONN

    def __init__(self, port: int) -> None:
        if not getattr(settings, "ERP_TOKEN", ""):
            raise ErpError("The ERP will not start without the setting ERP_TOKEN.")
        self.credential = f"Bearer {settings.ERP_TOKEN}".encode()
        # SQLite has one writer. Queuing here is faster than its own way of waiting, by sleeps.
        self.turn = threading.Lock()
        self.clients: set[socket.socket] = set()
        try:
            super().__init__((HOST, port), Handler)
        except (OSError, OverflowError) as error:
            raise ErpError(f"The ERP cannot listen on port {port}: {error}") from None

    def run(self) -> None:
        try:
            self.serve_forever(POLL_SECONDS)
        finally:
            connections.close_all()

    def service_actions(self) -> None:
        try:
            with self.turn:
                deliveries.release_due()
        except DatabaseError:
            logger.exception("Could not run the delayed writes; they stay due.")

    def process_request(self, request: Any, client_address: Any) -> None:
        self.clients.add(request)
        super().process_request(request, client_address)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self.clients.discard(request)
            connections.close_all()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # Clients may die at any time.
            logger.exception("A request failed, and got no reply.")

    def server_close(self) -> None:
        # Wake the threads that wait on kept-alive connections, or joining them would never end.
        for client in self.clients.copy():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
        super().server_close()


@contextmanager
def running(port: int = 0) -> Iterator[str]:
    """Serve from a thread of this process, and yield the address. Port 0 picks a free one."""
    with Server(port) as server:
        thread = threading.Thread(target=server.run, name="erp", daemon=True)
        thread.start()
        try:
            yield f"http://{HOST}:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()


def serve(port: int, on_listening: Callable[[str], object]) -> None:
    """Serve until SIGTERM or Ctrl-C, with the address in the home folder's `erp.url`."""
    # Blocked before any thread starts, so that all inherit it and only `sigwait` sees a stop.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with running(port) as address:
        # Renamed into place, so that nobody reads half an address.
        draft = Path(settings.COUNTERFOIL_HOME) / "erp.url.new"
        draft.write_text(address)
        draft.replace(draft.with_suffix(""))
        on_listening(address)
        signal.sigwait(STOP_SIGNALS)
