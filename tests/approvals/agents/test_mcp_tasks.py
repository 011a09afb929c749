import pytest
from mcp import types

from approvals.administration import agents
from approvals.agents.mcp_server import tasks
from approvals.lifecycle import decide
from approvals.models import Plan
from effects import EffectPending
from tests.approvals.agents.hosts import HttpHost
from tests.approvals.api.conftest import ORDER

CALL = ORDER | {"operation_id": "one"}
INVALID_PARAMS = -32602


@pytest.fixture
def core(host):
    host.revision = "2025-11-25"
    return host


@pytest.fixture
def extended(host):
    host.extensions = [tasks.EXTENSION]
    return host


def start(host, tool="transfer", given=CALL):
    return host.ask("tools/call", name=tool, arguments=given, task={"ttl": 1})


def poll(host):
    return host.result("tasks/get", taskId="one")


def send_without_outcome(gateway):
    gateway.transfer.faults = [EffectPending()]
    gateway.approve(Plan.objects.get())
    gateway.work()


def test_a_task_that_a_host_asks_for_lasts_until_its_plan_is_final(core, gateway, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_WAIT_SECONDS", 0.01)
    modes = {tool["name"]: tool.get("execution") for tool in core.result("tools/list")["tools"]}
    assert (modes["transfer"], modes["balance"]) == ({"taskSupport": "optional"}, None)

    task = types.CreateTaskResult.model_validate(start(core)["result"]).task
    assert (task.status, task.ttl) == ("working", None)
    assert Plan.objects.get().url in task.status_message
    assert start(core)["result"]["task"] == poll(core)
    assert "still working" in core.ask("tasks/result", taskId="one")["error"]["message"]

    gateway.approve(Plan.objects.get())
    gateway.work()
    ended, result = poll(core), core.result("tasks/result", taskId="one")
    assert ended["status"] == "completed" and ended["lastUpdatedAt"] > ended["createdAt"]
    assert result["structuredContent"]["result"] == {"transfer_number": "T-1"}
    assert result["_meta"] == {"io.modelcontextprotocol/related-task": {"taskId": "one"}}
    assert gateway.transfer.sends == 1


def test_a_refused_call_makes_no_task(core):
    refusal = start(core, given=CALL | {"amount_minor": "5"})["error"]

    assert (refusal["code"], refusal["data"]["field"]) == (INVALID_PARAMS, "arguments.amount_minor")
    assert core.ask("tasks/get", taskId="one")["error"]["code"] == INVALID_PARAMS
    assert start(core, "balance", {"account": "main"})["error"]["code"] == -32601


def test_cancelling_withdraws_the_plan_once(core):
    start(core)

    assert core.result("tasks/cancel", taskId="one")["status"] == "cancelled"
    assert Plan.objects.get().status == "withdrawn"
    assert core.ask("tasks/cancel", taskId="one")["error"]["code"] == INVALID_PARAMS


def test_what_may_have_been_applied_is_never_called_cancelled_or_ended(core, gateway):
    start(core)
    send_without_outcome(gateway)

    assert "too late" in core.ask("tasks/cancel", taskId="one")["error"]["message"]
    assert poll(core)["status"] == "working"
    assert "may already have been applied" in poll(core)["statusMessage"]


def test_a_waiting_plan_is_a_task_for_a_host_with_the_extension(extended, gateway):
    assert extended.use("balance", {"account": "main"})["resultType"] == "complete"
    task = extended.use("transfer", CALL)
    assert (task["resultType"], task["status"], task["ttlMs"]) == ("task", "working", None)

    consent = {"approve": {"action": "accept"}}
    extended.result("tasks/update", taskId=task["taskId"], inputResponses=consent)
    gateway.work()
    assert (poll(extended)["status"], gateway.transfer.sends) == ("working", 0)

    gateway.approve(Plan.objects.get())
    gateway.work()
    assert poll(extended)["status"] == "completed"
    assert poll(extended)["result"]["structuredContent"]["status"] == "applied"
    assert extended.call("transfer", CALL)["replayed"]
    assert gateway.transfer.sends == 1


def test_a_declined_plan_completes_its_task_and_says_so(extended, gateway):
    extended.use("transfer", CALL)
    plan = Plan.objects.get()
    decide.decline(plan.id, gateway.approver, plan.digest, reason="Not this month.")

    assert poll(extended)["result"]["structuredContent"]["status"] == "declined"


@pytest.mark.parametrize(("sent", "status"), [(False, "cancelled"), (True, "working")])
def test_the_extension_cancels_only_what_is_unsent(extended, gateway, sent, status):
    extended.use("transfer", CALL)
    if sent:
        send_without_outcome(gateway)

    extended.result("tasks/cancel", taskId="one")

    assert poll(extended)["status"] == status


def test_a_host_without_tasks_is_given_none(http_host):
    for http_host.revision, code in [("2025-06-18", -32601), ("2026-07-28", -32021)]:
        assert start(http_host)["result"]["structuredContent"]["status"] == "awaiting_approval"
        assert http_host.ask("tasks/cancel", taskId="one")["error"]["code"] == code


def test_a_task_is_its_own_agents_alone(http_host, gateway):
    http_host.call("transfer", CALL)
    other = HttpHost(agents.add("other", gateway.subject, actor="test"))
    other.revision = "2025-11-25"

    for method in ("tasks/get", "tasks/result", "tasks/cancel"):
        assert other.ask(method, taskId="one")["error"]["code"] == INVALID_PARAMS
    assert Plan.objects.get().status == "awaiting_approval"
