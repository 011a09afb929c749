"""A refund provider with an HTTP API and an MCP tool, which keeps its records in one folder.

Run as a program, with that folder as its argument, it is the MCP server on stdio.
"""

import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

LOSE_REQUEST = "lose the request"
LOSE_REPLY = "lose the reply"


class Provider:
    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "requests.jsonl"
        self.faults = folder / "faults.json"
        self.log.touch()

    def set_faults(self, faults):
        """Say, by refund ID, what is lost. The HTTP API answers no lookup of those refunds."""
        self.faults.write_text(json.dumps(faults))

    def fault(self, refund_id):
        return json.loads(self.faults.read_text()).get(refund_id)

    def requests(self, refund_id=None):
        """Every write that has arrived, or those for one refund."""
        arrived = map(json.loads, self.log.read_text().splitlines())
        return [each for each in arrived if refund_id in (None, each["arguments"]["refund_id"])]

    def effects(self, refund_id=None):
        """The arguments of each refund that was made."""
        return [each["arguments"] for each in self.requests(refund_id) if each["applied"]]

    def refund(self, arguments, key=None, *, honour_key=False):
        """Take a write. Returns the reply, or None if there is to be none."""
        fault = self.fault(arguments["refund_id"])
        repeated = honour_key and any(each["key"] == key for each in self.requests())
        applied = fault != LOSE_REQUEST and not repeated
        request = {"arguments": arguments, "key": key, "applied": applied, "answered": not fault}
        with self.log.open("a") as log:
            log.write(json.dumps(request) + "\n")
        return None if fault else arguments


class Api(BaseHTTPRequestHandler):
    """`POST /keyed` honours the idempotency key, and any other path refunds every time."""

    def do_POST(self):
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key, honour_key = self.headers["Idempotency-Key"], self.path == "/keyed"
        if reply := self.server.provider.refund(arguments, key, honour_key=honour_key):
            self.answer(201, reply)

    def do_GET(self):
        provider, refund_id = self.server.provider, self.path.rpartition("/")[2]
        if provider.fault(refund_id):
            self.answer(503, {})
        elif made := provider.effects(refund_id):
            self.answer(200, made[0])
        else:
            self.answer(404, {})

    def answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_http(provider):
    """Yield the address of the HTTP API."""
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.provider = provider
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serve_mcp(provider):
    from mcp.server import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def refund(refund_id: str, amount_minor: int, currency: str, comment: str) -> str:
        arguments = {
            "refund_id": refund_id,
            "amount_minor": amount_minor,
            "currency": currency,
            "comment": comment,
        }
        if not provider.refund(arguments):
            os._exit(1)  # An exception would be sent as a reply.
        return "Refunded."

    server.run()


if __name__ == "__main__":
    serve_mcp(Provider(Path(sys.argv[1])))
