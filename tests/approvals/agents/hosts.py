"""An MCP host on either transport, which holds each result to the official SDK's schemas."""

import io
import json

from django.test import Client as Browser
from mcp.types import methods

from approvals.agents.mcp_server import stdio
from approvals.agents.mcp_server.server import Server

LATEST = "2026-07-28"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", LATEST]


def message(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def envelope(revision=LATEST, extensions=()):
    return {
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {e: {} for e in extensions}},
    }


class Host:
    revision = LATEST
    extensions = ()

    def ask(self, method, /, **params):
        """Return the whole reply."""
        if self.revision == LATEST:
            params["_meta"] = envelope(extensions=self.extensions)
        return self.exchange(message(method, params))

    def result(self, method, /, **params):
        result = self.ask(method, **params)["result"]
        if method in methods.SPEC_CLIENT_METHODS and not {"task", "taskId"} & result.keys():
            methods.validate_server_result(method, self.revision, result)
        return result

    def use(self, tool, arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def call(self, tool, arguments):
        """Return what a model reads of one of Counterfoil's own results."""
        result = self.use(tool, arguments)
        value = json.loads(result["content"][0]["text"])
        assert result["isError"] == ("code" in value)
        assert result["isError"] or result["structuredContent"] == value
        return value


class HttpHost(Host):
    def __init__(self, token):
        self.http = Browser(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def post(self, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body)
        return self.http.post("/mcp", body, "application/json", headers=headers)

    def exchange(self, sent):
        headers = {"MCP-Protocol-Version": self.revision}
        if self.revision == LATEST:
            name = sent["params"].get("name") or sent["params"].get("taskId") or ""
            headers |= {"Mcp-Method": sent["method"], "Mcp-Name": name}
        return self.post(sent, **headers).json()


class StdioHost(Host):
    """Starts afresh for each request, as a host may."""

    def __init__(self, client):
        self.client, self.wait_seconds = client, 0

    def send(self, messages):
        output = io.BytesIO()
        lines = (json.dumps(each).encode() for each in messages)
        stdio.Connection(Server(self.client, self.wait_seconds), output).serve(lines)
        return {reply["id"]: reply for reply in map(json.loads, output.getvalue().splitlines())}

    def exchange(self, sent):
        hello = message("initialize", {"protocolVersion": self.revision}, id="hello")
        return self.send([sent] if self.revision == LATEST else [hello, sent])[sent["id"]]
