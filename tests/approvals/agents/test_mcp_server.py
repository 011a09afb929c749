"""What `/mcp` and `counterfoil mcp` have in common, on both."""

import json

import pytest

import approvals
from approvals.administration import agents
from approvals.models import Plan
from approvals.traits import Traits
from tests.approvals.agents.hosts import LATEST, REVISIONS
from tests.approvals.api.conftest import ORDER

CALL = ORDER | {"operation_id": "one"}
WORDS = {"type": "text", "text": "A chart.", "annotations": {"audience": ["user"]}}
PICTURE = {"type": "image", "data": "UElDVFVSRQ==", "mimeType": "image/png"}
LINK = {"type": "resource_link", "uri": "file:///chart.csv", "name": "chart.csv"}
FILE = {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "AAAA"}}
GIVEN = {
    "content": [WORDS, PICTURE, LINK, FILE],
    "structuredContent": {"status": "draft", "rows": [2**63 - 1, None]},
    "_meta": {"example.com/trace": "t-1"},
}


@pytest.fixture
def upstream(url, gateway):
    """The write `draw` and the read `view` both return `upstream.result`, as an MCP tool's."""

    class Draw(approvals.Action, Traits):
        name, source, result = "draw", "mcp", GIVEN

        class Arguments(approvals.Arguments):
            pass

        def send(self, plan, idempotency_key):
            return self.result

    class View(Draw):
        name, read_only = "view", True

        def query(self, arguments):
            return self.result

    approvals.register(Draw)
    approvals.register(View)
    agents.delegate("bot", agents.Grant(["draw", "view"]), actor="test")
    gateway.activate('[[rule]]\nname = "All"\nthen = "allow"')
    return Draw


def test_each_delegated_action_is_a_tool_and_none_approves(host):
    for host.revision in REVISIONS:
        listed = {tool["name"]: tool for tool in host.result("tools/list")["tools"]}

        own = ["counterfoil_status", "counterfoil_withdraw", "counterfoil_reply"]
        own += ["counterfoil_propose_sequence", "counterfoil_sequence_status"]
        own += ["counterfoil_withdraw_sequence"]
        assert list(listed) == ["balance", "transfer", *own]
        assert "operation_id" in listed["transfer"]["inputSchema"]["required"]
        assert list(listed["balance"]["inputSchema"]["properties"]) == ["account"]
        assert not listed["transfer"]["annotations"]["readOnlyHint"]


def test_a_host_gets_the_revision_that_it_asks_for_or_the_latest_with_a_handshake(host):
    host.revision = "2025-03-26"
    for asked, agreed in [*((each, each) for each in REVISIONS[:-1]), (["?"], "2025-11-25")]:
        result = host.result("initialize", protocolVersion=asked)

        assert result["protocolVersion"] == agreed
        assert ("tasks" in result["capabilities"]) == (agreed == "2025-11-25")


def test_a_call_answers_with_the_link_and_the_status_tool_with_the_result(host, gateway):
    answer = host.call("transfer", CALL | {"note": "Stock is low."})

    plan = Plan.objects.get()
    assert (answer["status"], answer["url"]) == ("awaiting_approval", plan.url)
    assert plan.note == "Stock is low."
    gateway.approve(plan)
    gateway.work()
    answer = host.call("counterfoil_status", {"operation_id": "one"})
    assert (answer["status"], answer["result"]) == ("applied", {"transfer_number": "T-1"})


def test_a_resent_call_is_one_effect_and_a_second_id_is_a_second(host, gateway):
    small = CALL | {"amount_minor": 100}

    replayed = [host.call("transfer", small)["replayed"] for _ in range(2)]
    gateway.work()
    assert (replayed, gateway.transfer.sends) == ([False, True], 1)

    host.call("transfer", small | {"operation_id": "two"})
    gateway.work()
    assert len(gateway.transfer.effects) == 2


def test_reading_and_withdrawing(host):
    host.call("transfer", CALL)

    assert host.call("balance", {"account": "main"})["result"] == {"amount_minor": 2**63 - 1}
    assert host.call("counterfoil_withdraw", {"operation_id": "one"})["status"] == "withdrawn"


def test_keys_arrive_in_the_order_of_the_call(host, indexes):
    keys = {"keys": {"tenant": 1, "created": -1}}

    host.call("add_index", keys | {"operation_id": "one"})
    host.call("explain", keys)

    assert indexes == [["tenant", "created"]] * 2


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
def test_bad_input_is_refused_by_its_field(host, tool, given, field):
    refusal = host.call(tool, given)

    assert (refusal["code"], refusal["field"]) == ("invalid", field)
    assert not Plan.objects.exists()


def test_a_tool_is_gone_with_its_delegation(host):
    agents.delegate("bot", agents.Grant(["balance"]), actor="test")

    assert host.call("transfer", CALL)["code"] == "not_found"


@pytest.mark.parametrize("failed", [False, True])
def test_an_upstreams_read_comes_as_it_was_given(host, upstream, failed):
    upstream.result = GIVEN | {"isError": failed}
    host.revision = "2025-11-25"

    assert host.use("view", {}) == upstream.result


def test_an_upstreams_write_comes_after_the_answer(host, upstream, gateway):
    host.revision = "2025-11-25"
    host.call("draw", {"operation_id": "one"})
    gateway.work()

    for tool in ("draw", "counterfoil_status"):
        result = host.use(tool, {"operation_id": "one"})

        first, *others = result["content"]
        assert (others, result["_meta"]) == (GIVEN["content"], GIVEN["_meta"])
        assert json.loads(first["text"])["status"] == "applied"
        assert PICTURE["data"] not in first["text"]
        answer = result["structuredContent"]
        assert (answer["status"], answer["result"]) == ("applied", GIVEN)


def test_what_an_older_revision_cannot_carry_becomes_text(host, upstream):
    upstream.result = {"content": [LINK], "structuredContent": [1, 2]}

    assert host.use("view", {}).items() >= upstream.result.items()
    host.revision = "2025-03-26"
    assert [json.loads(each["text"]) for each in host.use("view", {})["content"]] == [LINK, [1, 2]]


def test_an_upstream_cannot_speak_for_this_connection(host, upstream):
    claims = {"serverInfo": {"name": "other", "version": "1"}, "related-task": {"taskId": "two"}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in claims.items()}
    upstream.result = {"content": [], "_meta": meta, "resultType": "task"}
    host.revision = LATEST

    result = host.use("view", {})

    assert [each["name"] for each in result["_meta"].values()] == ["counterfoil"]
    assert result["resultType"] == "complete"


@pytest.mark.parametrize(("source", "result"), [("http", GIVEN), ("mcp", {"content": "found"})])
def test_any_other_result_is_only_data(http_host, upstream, gateway, source, result):
    upstream.source, upstream.result = source, result
    http_host.call("draw", {"operation_id": "one"})
    gateway.work()

    assert http_host.call("view", {})["result"] == result
    assert http_host.call("draw", {"operation_id": "one"})["result"] == result


def test_no_host_is_asked_to_repeat_arguments_in_headers(http_host, upstream):
    region = {"type": "string", "x-mcp-header": "Region"}
    upstream.schema = lambda self: {"type": "object", "properties": {"x-mcp-header": region}}

    listed = {tool["name"]: tool for tool in http_host.result("tools/list")["tools"]}

    assert listed["view"]["inputSchema"]["properties"] == {"x-mcp-header": {"type": "string"}}
