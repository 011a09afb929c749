"""Serves the gateway's API on loopback from a scenario's own process, and so on its clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler, make_server

from django.core.handlers.wsgi import WSGIHandler
from django.db import connections

from approvals.administration import agents
from approvals.agents import Client
from erp_mock.demo import seed

POLL_SECONDS = 0.02  # How soon the server notices that it should stop.


class _Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Print no line for a request."""


@contextmanager
def client() -> Iterator[Client]:
    """Yield a client with the token of the demo's agent."""
    token = agents.rotate(seed.AGENT, actor=seed.ACTOR)
    with make_server("127.0.0.1", 0, WSGIHandler(), handler_class=_Quiet) as server:

        def serve() -> None:
            server.serve_forever(POLL_SECONDS)
            connections.close_all()

        (thread := Thread(target=serve)).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", token, retry_seconds=0) as agent:
                yield agent
        finally:
            server.shutdown()
            thread.join()
