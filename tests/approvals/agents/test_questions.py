"""An approver's question, as each kind of client meets it."""

import asyncio

import httpx
import pytest

import approvals
from approvals.administration import agents
from approvals.agents import AsyncClient, langgraph
from approvals.agents.mcp_server import tasks
from approvals.agents.protocol import Calls, Request
from approvals.lifecycle import questions
from approvals.models import Plan
from tests.approvals.agents import test_langgraph as graphs
from tests.approvals.api.conftest import ORDER, Api
from tests.fixtures.gateway import Transfer

ONE = {"operation_id": "one"}


def ask(gateway, text="Why?"):
    questions.ask(Plan.objects.get().id, gateway.approver, text)


def replies():
    return [each.reply for each in questions.about(Plan.objects.get())]


@pytest.fixture
def namesake(url):
    """An action that has the reply tool's name."""
    action = approvals.register(type("Namesake", (Transfer,), {"name": "counterfoil_reply"})())
    agents.delegate("bot", agents.Grant(["transfer", action.name]), actor="test")


def test_a_client_waits_for_a_question_and_its_lost_reply_is_recorded_once(agent, proxy, gateway):
    agent.propose("one", "transfer", ORDER)
    ask(gateway)
    ask(gateway, "When?")
    assert [each.id for each in agent.wait("one", until_question=True).open_questions] == [1, 2]

    proxy.inject("after-commit-before-ack")
    assert agent.reply("one", "Stock is low.").replayed
    assert replies() == ["Stock is low.", None]


def test_the_async_client_does_the_same(url, gateway):
    async def converse():
        async with AsyncClient(url, gateway.token) as client:
            (question,) = (await client.wait("one", until_question=True)).open_questions
            await client.reply("one", "Stock is low.", question=question.id)

    gateway.propose()
    ask(gateway)
    asyncio.run(converse())
    assert replies() == ["Stock is low."]


def test_a_plain_wait_pauses_and_goes_on_when_it_meets_a_question(gateway):
    gateway.propose()
    ask(gateway)
    call = Calls(retry_seconds=0).wait("one", None)
    next(call)

    assert call.send(httpx.Response(200, content=Api(gateway.token).get().content)) > 0
    assert isinstance(next(call), Request)


def test_a_model_reads_a_question_and_replies_over_mcp(host, gateway):
    host.call("transfer", ORDER | ONE)
    ask(gateway)

    answer = host.call("counterfoil_status", ONE | {"wait_seconds": 25})
    assert answer["questions"][0]["text"] == "Why?"
    for wrong, field in [({}, "text"), ({"text": 1}, "text"), ({"text": "x", "to": 1}, "to")]:
        assert host.call("counterfoil_reply", ONE | wrong)["field"] == field
    host.call("counterfoil_reply", ONE | {"text": "Stock is low.", "question": 1})
    assert replies() == ["Stock is low."]


def test_a_task_shows_a_question_until_it_has_a_reply(host, gateway):
    host.extensions = [tasks.EXTENSION]
    started = host.result("tools/call", name="transfer", arguments=ORDER | ONE)
    ask(gateway)

    task = host.result("tasks/get", taskId="one")
    assert task["status"] == "working" and task["lastUpdatedAt"] > started["lastUpdatedAt"]
    assert task["statusMessage"].endswith('Question 1, from approver: "Why?"')
    host.call("counterfoil_reply", ONE | {"text": "Stock is low."})
    assert "Why?" not in host.result("tasks/get", taskId="one")["statusMessage"]


def test_an_action_keeps_the_name_of_the_reply_tool(host, namesake, agent, gateway):
    names = {"counterfoil_reply", "counterfoil_reply_"}
    assert names < {tool["name"] for tool in host.result("tools/list")["tools"]}
    assert names < {tool.name for tool in langgraph.gateway_tools(agent)}
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"')

    assert host.call("counterfoil_reply", ORDER | ONE)["action"] == "counterfoil_reply"
    ask(gateway)
    host.call("counterfoil_reply_", ONE | {"text": "Stock is low."})
    assert replies() == ["Stock is low."]


def test_a_graph_that_knows_nothing_of_questions_stays_paused(agent, gateway):
    graph = graphs.build(agent)
    graph.invoke(graphs.calling(), graphs.THREAD)
    ask(gateway)

    assert graphs.paused(graph.invoke(None, graphs.THREAD))["questions"][0]["text"] == "Why?"


def test_a_graph_may_show_its_model_a_question_and_pause_on_the_reply(agent, gateway):
    graph = graphs.build(agent, show_questions=True)
    graph.invoke(graphs.calling(), graphs.THREAD)
    ask(gateway)

    answer = graphs.told(graph.invoke(None, graphs.THREAD))
    assert answer["questions"][0]["text"] == "Why?"
    given = {"operation_id": answer["operation_id"], "text": "Stock is low."}
    state = graph.invoke(graphs.calling(given, name="counterfoil_reply"), graphs.THREAD)
    assert graphs.paused(state)["status"] == "awaiting_approval"
    gateway.approve(Plan.objects.get())
    gateway.work()

    assert graphs.told(graph.invoke(None, graphs.THREAD))["status"] == "applied"
    assert (replies(), gateway.transfer.sends) == (["Stock is low."], 1)
