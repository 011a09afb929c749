import asyncio
import json
import subprocess

import mcp
import pytest

from approvals.administration import agents
from approvals.agents import AsyncClient
from approvals.agents.mcp_server import Bridge
from approvals.models import Plan
from tests.approvals.api.conftest import ORDER
from tests.servers import DEADLINE_SECONDS, PRODUCTION

CALL = ORDER | {"operation_id": "one"}


@pytest.fixture
def host(proxy, gateway):
    """Does one thing through the official client, with a fresh server each time."""

    def host(method, *arguments, wait_seconds=0):
        async def connect():
            async with (
                AsyncClient(proxy.url, gateway.token, retry_seconds=0) as client,
                mcp.Client(Bridge(client, wait_seconds).server) as session,
            ):
                return await getattr(session, method)(*arguments)

        return asyncio.run(connect())

    return host


@pytest.fixture
def call(host):
    def call(tool, arguments, **options):
        result = host("call_tool", tool, arguments, **options)
        value = json.loads(result.content[0].text)
        assert result.is_error == ("code" in value)
        assert result.is_error or result.structured_content == value
        return value

    return call


def test_each_delegated_action_is_a_tool_and_none_approves(host):
    listed = {tool.name: tool for tool in host("list_tools").tools}

    assert list(listed) == ["balance", "transfer", "counterfoil_status", "counterfoil_withdraw"]
    assert "operation_id" in listed["transfer"].input_schema["required"]
    assert list(listed["balance"].input_schema["properties"]) == ["account"]
    assert not listed["transfer"].annotations.read_only_hint


def test_a_call_answers_with_the_link_and_the_status_tool_with_the_result(call, gateway):
    answer = call("transfer", CALL | {"note": "Stock is low."}, wait_seconds=0.05)

    plan = Plan.objects.get()
    assert (answer["status"], answer["url"]) == ("awaiting_approval", plan.url)
    assert plan.note == "Stock is low."
    gateway.approve(plan)
    gateway.work()
    answer = call("counterfoil_status", {"operation_id": "one"})
    assert (answer["status"], answer["result"]) == ("applied", {"transfer_number": "T-1"})


def test_a_resent_call_is_one_effect_and_a_second_id_is_a_second(call, gateway):
    small = CALL | {"amount_minor": 100}

    replayed = [call("transfer", small, wait_seconds=0.01)["replayed"] for _ in range(2)]
    gateway.work()
    assert (replayed, gateway.transfer.sends) == ([False, True], 1)

    call("transfer", small | {"operation_id": "two"})
    gateway.work()
    assert len(gateway.transfer.effects) == 2


def test_a_lost_answer_tells_the_model_to_keep_its_id(call, proxy):
    proxy.inject("after-commit-before-ack")

    refusal = call("transfer", CALL)

    assert refusal["code"] == "no_answer" and "same operation ID" in refusal["detail"]
    assert call("transfer", CALL)["replayed"]


def test_a_recorded_proposal_is_not_reported_as_failed_when_the_wait_fails(call, proxy):
    proxy.inject("before-commit", method="GET", path="/api/v1/operations/*")

    assert call("transfer", CALL, wait_seconds=1)["status"] == "awaiting_approval"


def test_reading_and_withdrawing(call):
    call("transfer", CALL)

    assert call("balance", {"account": "main"})["result"] == {"amount_minor": 2**63 - 1}
    assert call("counterfoil_withdraw", {"operation_id": "one"})["status"] == "withdrawn"


@pytest.mark.parametrize(
    ("tool", "given", "field"),
    [
        ("transfer", CALL | {"amount_minor": True}, "arguments.amount_minor"),
        ("transfer", CALL | {"amount_minor": "5"}, "arguments.amount_minor"),
        ("transfer", CALL | {"amount_minor": 5.0}, "arguments.amount_minor"),
        ("transfer", CALL | {"approved": True}, "arguments.approved"),
        ("transfer", CALL | {"operation_id": 7}, "operation_id"),
        ("transfer", CALL | {"operation_id": "../actions"}, "operation_id"),
        ("transfer", CALL | {"note": 7}, "note"),
        ("transfer", ORDER, "operation_id"),
        ("counterfoil_status", {"operation_id": "one", "wait_seconds": True}, "wait_seconds"),
        ("counterfoil_status", {"operation_id": "one", "approve": True}, "approve"),
    ],
)
def test_bad_input_is_refused_by_its_field(call, tool, given, field):
    refusal = call(tool, given)

    assert (refusal["code"], refusal["field"]) == ("invalid", field)
    assert not Plan.objects.exists()


def test_a_tool_is_gone_with_its_delegation(call):
    agents.delegate("bot", agents.Grant(["balance"]), actor="test")

    assert call("transfer", CALL)["code"] == "not_found"


def test_the_command_speaks_only_protocol_strictly_and_creates_nothing(url, gateway, tmp_path):
    def request(number, method, params):
        return b'{"jsonrpc":"2.0","id":%d,"method":"%s","params":%s}' % (number, method, params)

    def transfer(number, fields):
        arguments = b'{"operation_id":"n%d","payee":"SUP-42",%s}' % (number, fields)
        return request(number, b"tools/call", b'{"name":"transfer","arguments":%s}' % arguments)

    hello = b'{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":%s}'
    with subprocess.Popen(
        [PRODUCTION, "mcp", "--wait=0"],
        cwd=tmp_path,
        env={"COUNTERFOIL_URL": url, "COUNTERFOIL_TOKEN": gateway.token},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as server:

        def ask(line):
            server.stdin.write(line + b"\r\n")
            return json.loads(server.stdout.readline())["result"]

        ask(request(0, b"initialize", hello % b'{"name":"test","version":"1"}'))
        server.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        repeated = ask(transfer(1, b'"amount_minor":1,"amount_minor":2'))
        not_utf8 = ask(transfer(2, b'"amount_minor":1,"note":"caf\xe9"'))
        exact = ask(transfer(3, b'"amount_minor":9223372036854775807'))
        server.stdin.close()
        assert (server.stdout.read(), server.wait(DEADLINE_SECONDS)) == (b"", 0)

    assert repeated["isError"] and "more than once" in repeated["content"][0]["text"]
    assert not_utf8["isError"] and "UTF-8" in not_utf8["content"][0]["text"]
    assert exact["structuredContent"]["status"] == "awaiting_approval"
    assert Plan.objects.get().amount_minor == 2**63 - 1
    assert not list(tmp_path.iterdir())


def test_the_command_names_the_variable_that_is_missing(tmp_path):
    result = subprocess.run(
        [PRODUCTION, "mcp"],
        cwd=tmp_path,
        env={"COUNTERFOIL_URL": "http://localhost:8000"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1 and "COUNTERFOIL_TOKEN" in result.stderr
