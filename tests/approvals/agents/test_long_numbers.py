"""A number with more digits than a float keeps, which the first release rounded."""

import io
import json

import pytest

import approvals
from approvals.administration import agents
from approvals.agents.mcp_server import stdio
from approvals.agents.mcp_server.server import Server
from approvals.lifecycle import propose
from approvals.models import Plan
from tests.approvals.agents.hosts import message

LONG = "52.520008000000004123"
PLACE = {"at": [float(LONG)]}


def written_in_full(value):
    return json.dumps(value).replace(repr(float(LONG)), LONG).encode()


@pytest.fixture(params=["api", "mcp", "stdio"])
def call(request, gateway, http_host, stdio_host):
    """Call a write, or with no ID a read, and return the answer or the problem."""

    class Pin(approvals.Action):
        name = "pin"

        class Arguments(approvals.Arguments):
            at: list[float]
            label: str = ""

        def send(self, plan, idempotency_key):
            return {}

    class Near(Pin):
        name, read_only = "near", True

        def query(self, arguments):
            return arguments["at"]

    approvals.register(Pin)
    approvals.register(Near)
    agents.delegate("bot", agents.Grant(["pin", "near"]), actor="test")

    def by_api(name, arguments, operation_id=None):
        method, path, body = "POST", f"reads/{name}", {"arguments": arguments}
        if operation_id:
            method, path, body = "PUT", f"operations/{operation_id}", body | {"action": name}
        return http_host.http.generic(method, f"/api/v1/{path}", written_in_full(body)).json()

    def by_mcp(name, arguments, operation_id=None):
        own = {"operation_id": operation_id} if operation_id else {}
        line = written_in_full(message("tools/call", {"name": name, "arguments": arguments | own}))
        if request.param == "mcp":
            reply = http_host.post(line).content
        else:
            output = io.BytesIO()
            stdio.Connection(Server(stdio_host.client, 0), output).serve([line])
            reply = output.getvalue()
        return json.loads(json.loads(reply)["result"]["content"][0]["text"])

    return by_api if request.param == "api" else by_mcp


def test_only_a_new_proposal_is_refused(gateway, call):
    propose.propose(gateway.agent, "recorded", "pin", PLACE)

    refusal = call("pin", PLACE, "new")

    assert (refusal["code"], refusal["field"]) == ("invalid", "arguments.at[0]")
    assert call("pin", PLACE, "recorded")["replayed"]
    assert call("pin", PLACE | {"label": ""}, "recorded")["replayed"]
    assert call("near", PLACE)["result"] == PLACE["at"]
    assert Plan.objects.count() == 1
