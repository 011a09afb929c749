"""What `/mcp` adds to the MCP server: HTTP, and the API's own limits."""

import json
from types import SimpleNamespace

import pytest
from django.db import OperationalError

from approvals.agents.mcp_server import server
from approvals.api import responses, waiting
from approvals.api.bodies import MAX_BODY_BYTES
from approvals.models import Plan
from tests.approvals.agents.hosts import LATEST, HttpHost, envelope, message
from tests.approvals.api.conftest import ORDER, problem

PING = message("ping")


@pytest.fixture
def host(gateway, settings):
    settings.COUNTERFOIL_MAX_WAITERS = 0
    return HttpHost(gateway.token)


def transfer(operation_id="one", **params):
    given = ORDER | {"operation_id": operation_id}
    return message("tools/call", {"name": "transfer", "arguments": given, **params}, operation_id)


def error(response):
    return response.status_code, response.json()["error"]["code"]


def test_a_call_needs_no_handshake_and_starts_no_session(host):
    response = host.post(transfer())

    assert response.json()["result"]["structuredContent"]["status"] == "awaiting_approval"
    assert not response.cookies and "Mcp-Session-Id" not in response
    assert "no-store" in response["Cache-Control"]


def test_a_notification_is_accepted_and_does_nothing(host):
    response = host.post({key: value for key, value in transfer().items() if key != "id"})

    assert (response.status_code, response.content, Plan.objects.count()) == (202, b"", 0)


def test_an_unknown_token_is_asked_for_another(host):
    response = HttpHost("cf_unknown").post(PING)

    assert problem(response) == (401, "unauthenticated")
    assert response["WWW-Authenticate"].startswith("Bearer")


def test_only_the_gateways_own_origin_may_call(host, settings):
    settings.COUNTERFOIL_URL = own = "https://gateway.example"

    for origin in ("null", "", "http://gateway.example", f"{own}:8443", f"{own}.other.example"):
        assert host.post(transfer(), Origin=origin).status_code == 403
    assert not Plan.objects.exists()
    assert host.post(transfer(), Origin=own).status_code == 200


@pytest.mark.parametrize(
    ("amount", "complaint"),
    [
        (b'1,"amount_minor":2', "more than once"),
        (b"NaN", "finite"),
        (b"0.10000000000000000001", "digits"),
        (b"9" * 5000, "too many digits"),
        (b'1,"note":"\\u0000"', "NUL"),
        (b'1,"note":"\\ud800"', "surrogate"),
        (b'1,"note":"caf\xe9"', "UTF-8"),
        (b"[" * 40 + b"]" * 40, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_call_is_read_as_strictly_as_the_api_reads_it(host, amount, complaint):
    body = json.dumps(transfer()).encode().replace(b"1250000", amount)

    result = host.post(body).json()["result"]

    assert result["isError"] and complaint in result["content"][0]["text"]
    assert not Plan.objects.exists()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", (400, -32700)),
        (b"[" * 100_000, (400, -32700)),
        (b"7", (400, -32600)),
        ([], (400, -32600)),
        ([PING] * 51, (400, -32600)),
        (PING | {"id": None}, (400, -32600)),
        (PING | {"id": True}, (400, -32600)),
        (PING | {"jsonrpc": "1.0"}, (400, -32600)),
        (PING | {"params": [1]}, (200, -32602)),
        (message("tools/call", {"name": 7}), (200, -32602)),
        (message("resources/list"), (200, -32601)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_message_gets_its_json_rpc_error(host, body, expected):
    assert error(host.post(body)) == expected


def test_the_latest_revision_needs_headers_that_agree_with_the_body(host):
    call = transfer(_meta=envelope())
    headers = {"MCP-Protocol-Version": LATEST, "Mcp-Method": "tools/call", "Mcp-Name": "transfer"}

    for name in headers:
        assert error(host.post(call, **headers | {name: "2025-11-25"})) == (400, -32020)
    assert error(host.post(transfer(), **headers)) == (400, -32602)
    assert error(host.post(transfer(), **{"MCP-Protocol-Version": "1999-01-01"})) == (400, -32022)
    assert not Plan.objects.exists()
    assert "result" in host.post(call, **headers | {"Mcp-Name": "=?base64?dHJhbnNmZXI=?="}).json()


def test_only_the_revision_that_has_batches_may_send_one(host):
    batch = [transfer("one"), {"jsonrpc": "2.0", "method": "notifications/x"}, transfer("two")]

    assert error(host.post(batch, **{"MCP-Protocol-Version": "2025-06-18"})) == (400, -32600)
    assert [reply["id"] for reply in host.post(batch).json()] == ["one", "two"]
    assert Plan.objects.count() == 2


def test_a_body_has_the_limit_of_the_api(host):
    body = json.dumps(transfer()).encode()

    assert problem(host.post(body.ljust(MAX_BODY_BYTES + 1))) == (413, "too_large")
    assert host.post(body.ljust(MAX_BODY_BYTES)).status_code == 200


def test_the_api_and_each_message_of_a_batch_share_one_rate_limit(host, api, settings):
    settings.COUNTERFOIL_RATE_PER_MINUTE = 4
    api.get()
    assert host.post([PING, PING]).status_code == 200

    refused = host.post([transfer("one"), transfer("two")])

    assert problem(refused) == (429, "rate_limited") and "Retry-After" in refused
    assert not Plan.objects.exists()


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (OperationalError("hunter2"), "database_unavailable"),
        (KeyError("hunter2"), "internal_error"),
    ],
)
def test_a_fault_of_the_gateway_tells_the_model_to_keep_its_id(host, monkeypatch, fault, code):
    def fail(*arguments, **options):
        raise fault

    monkeypatch.setattr(responses, "describe", fail)

    refusal = host.call("transfer", ORDER | {"operation_id": "one"})

    assert refusal["code"] == code and "same operation ID" in refusal["detail"]
    assert "hunter2" not in str(refusal)


def test_the_calls_of_a_batch_share_the_longest_wait(host, monkeypatch):
    host.post(transfer("one"))
    waited, for_operation = [], waiting.for_operation

    def wait(agent, operation_id, seconds, until_question):
        waited.append(seconds)
        return for_operation(agent, operation_id, 0)

    monkeypatch.setattr(waiting, "for_operation", wait)
    monkeypatch.setattr(server, "time", SimpleNamespace(monotonic=lambda: sum(waited)))
    status = {
        "name": "counterfoil_status",
        "arguments": {"operation_id": "one", "wait_seconds": 10},
    }

    replies = host.post([message("tools/call", status, number) for number in range(5)]).json()

    assert waited == [10, 10, 5, 0, 0]
    assert [reply["result"]["isError"] for reply in replies] == [False] * 5
