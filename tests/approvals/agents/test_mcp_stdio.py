import json
import subprocess
import threading

from approvals.models import Plan
from tests.approvals.agents.hosts import message
from tests.approvals.api.conftest import ORDER
from tests.servers import DEADLINE_SECONDS, PRODUCTION

CALL = ORDER | {"operation_id": "one"}


def test_a_lost_answer_tells_the_model_to_keep_its_id(stdio_host, proxy):
    proxy.inject("after-commit-before-ack")

    refusal = stdio_host.call("transfer", CALL)

    assert refusal["code"] == "no_answer" and "same operation ID" in refusal["detail"]
    assert stdio_host.call("transfer", CALL)["replayed"]


def test_a_recorded_proposal_is_not_reported_as_failed_when_the_wait_fails(stdio_host, proxy):
    proxy.inject("before-commit", method="GET", path="/api/v1/operations/*")
    stdio_host.wait_seconds = 1

    assert stdio_host.call("transfer", CALL)["status"] == "awaiting_approval"


def test_waiting_does_not_hide_that_a_call_was_a_replay(stdio_host):
    stdio_host.wait_seconds = 0.01

    assert [stdio_host.call("transfer", CALL)["replayed"] for _ in range(2)] == [False, True]


def test_a_slow_call_holds_up_no_other_and_cancelling_it_withdraws_nothing(stdio_host, gateway):
    released, read = threading.Event(), gateway.transfer.read
    gateway.transfer.read = lambda arguments: released.wait(DEADLINE_SECONDS) and read(arguments)

    def messages():
        yield message("tools/call", {"name": "transfer", "arguments": CALL}, id=1)
        yield message("ping", id=2)
        yield {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        released.set()

    assert list(stdio_host.send(messages())) == [2]
    assert Plan.objects.get().status == "awaiting_approval"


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
