"""A sequence through the clients, MCP and LangGraph."""

import asyncio
import json

import mcp
import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from mcp.client.stdio import StdioServerParameters

import approvals
from approvals.administration import agents
from approvals.agents import AsyncClient, Outcome
from approvals.agents.langgraph import gateway_tools
from approvals.agents.sequence_tools import PROPOSE, STATUS, WITHDRAW
from approvals.lifecycle import questions
from approvals.models import Plan, Sequence
from effects.errors import EffectRejected
from tests.approvals.agents.test_langgraph import THREAD, build, calling, paused, told
from tests.approvals.api.conftest import ORDER
from tests.fixtures.gateway import Transfer
from tests.fixtures.sequences import NUMBER, as_json, order, pay
from tests.servers import PRODUCTION

BUY = {"sequence_id": "buy"}
LARGE = {"steps": as_json(order(), pay(9_000_00))}


@pytest.fixture(autouse=True)
def _delegated(url, shop):
    agents.delegate("bot", agents.Grant(list(shop.actions)), actor="test")


def test_the_client_repeats_a_lost_proposal_and_follows_it_to_its_end(agent, proxy, shop, gateway):
    proxy.inject("after-commit-before-ack")
    shop.faults["pay"] = EffectRejected("No funds.")

    assert agent.propose_sequence("buy", as_json()).replayed
    gateway.work()

    answer = agent.wait_sequence("buy")
    assert (answer.status, answer.reason) == (Outcome.UNDONE, "refused")
    assert answer.steps[0].undo == agent.get("buy@order.undo")
    assert shop.done == ["order", "cancel"]


def test_the_async_client_has_the_same_calls(url, gateway):
    async def run():
        async with AsyncClient(url, gateway.token) as client:
            return [
                await client.propose_sequence("buy", as_json(), note="For the lab."),
                await client.wait_sequence("buy", timeout_seconds=0),
                await client.withdraw_sequence("buy"),
                await client.get_sequence("buy"),
            ]

    assert [each.status for each in asyncio.run(run())] == ["approved"] * 2 + ["withdrawn"] * 2


def test_a_host_proposes_replies_and_withdraws(host, gateway):
    first, second = LARGE["steps"]
    steps = [first, second | {"attachments": [{"name": "quote.txt", "text": "9,000 euros"}]}]

    assert host.call(PROPOSE, BUY | {"steps": steps})["status"] == "awaiting_approval"
    assert host.call(PROPOSE, BUY | {"steps": steps})["replayed"]
    assert Plan.objects.get(id="bot/buy@pay").document.attachments[0]["name"] == "quote.txt"
    assert "A sequence has" in host.call("counterfoil_status", {"operation_id": "buy"})["detail"]
    questions.ask("bot/buy@pay", gateway.approver, "Why?")
    host.call("counterfoil_reply", {"operation_id": "buy@pay", "text": "Stock is low."})
    assert host.call(STATUS, BUY)["steps"][1]["questions"][0]["reply"] == "Stock is low."
    assert host.call(WITHDRAW, BUY)["status"] == "withdrawn"


def test_a_host_is_told_which_field_is_wrong(host):
    calls = [
        ("sequence_id", PROPOSE, LARGE),
        ("steps", PROPOSE, BUY),
        ("steps", PROPOSE, BUY | {"steps": "order"}),
        ("steps.0.attachments", PROPOSE, BUY | {"steps": [{"attachments": "quote.txt"}]}),
        ("steps.1.arguments.amount_minor", PROPOSE, BUY | {"steps": as_json(order(), pay(NUMBER))}),
        ("wait_seconds", STATUS, BUY | {"wait_seconds": 99}),
        ("operation_id", WITHDRAW, {"operation_id": "buy"}),
    ]
    for field, tool, given in calls:
        assert host.call(tool, given)["field"] == field
    assert not Sequence.objects.exists()


def test_an_action_keeps_the_name_of_a_sequence_tool(http_host, agent, shop):
    approvals.register(type("Namesake", (Transfer,), {"name": PROPOSE})())
    agents.delegate("bot", agents.Grant([PROPOSE, *shop.actions]), actor="test")

    assert http_host.call(PROPOSE, ORDER | {"operation_id": "one"})["action"] == PROPOSE
    assert http_host.call(f"{PROPOSE}_", BUY | LARGE)["status"] == "awaiting_approval"
    assert {PROPOSE, f"{PROPOSE}_"} <= {tool.name for tool in gateway_tools(agent)}


@pytest.mark.slow
def test_the_official_client_follows_a_sequence_through_the_command(url, gateway, shop):
    environment = {"COUNTERFOIL_URL": url, "COUNTERFOIL_TOKEN": gateway.token}
    server = StdioServerParameters(
        command=str(PRODUCTION), args=["mcp", "--wait=0.01"], env=environment
    )

    async def run():
        async with mcp.Client(server) as client:
            listed = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert "`order` of pay" in listed[PROPOSE].description
            await client.call_tool(PROPOSE, BUY | {"steps": as_json()})
            await asyncio.to_thread(gateway.work)
            return await client.call_tool(STATUS, BUY)  # The client checks the output's schema.

    assert asyncio.run(run()).structured_content["status"] == "applied"
    assert shop.done == ["order", "pay", "mail"]


def test_a_graph_pauses_for_a_sequence_answers_a_question_and_resumes(agent, gateway, shop):
    graph = build(agent, show_questions=True)
    waiting = paused(graph.invoke(calling(LARGE, name=PROPOSE), THREAD))
    step = waiting["steps"][1]["operation_id"]

    questions.ask(f"bot/{step}", gateway.approver, "Why?")
    assert step in told(graph.invoke(None, THREAD))["next"]
    reply = calling({"operation_id": step, "text": "Stock is low."}, name="counterfoil_reply")
    assert paused(graph.invoke(reply, THREAD))["url"] == waiting["url"]
    shop.approve(Sequence.objects.get())
    gateway.work()

    answer = told(graph.invoke(None, THREAD))
    assert (answer["status"], len(answer["steps"]), shop.done) == ("applied", 2, ["order", "pay"])
    assert "replayed" not in json.dumps(answer)


def test_a_graph_checks_and_withdraws_a_sequence_and_sees_a_refusal(agent):
    graph = build(agent)
    agent.propose_sequence("buy", **LARGE)

    assert paused(graph.invoke(calling(BUY, name=STATUS), THREAD))["status"] == "awaiting_approval"
    assert told(graph.invoke(calling(BUY, name=WITHDRAW), THREAD))["status"] == "withdrawn"
    wrong = calling({"steps": as_json(pay())}, name=PROPOSE)
    assert told(graph.invoke(wrong, THREAD))["field"] == "steps.0.arguments.order"
    (tool,) = (each for each in gateway_tools(agent) if each.name == PROPOSE)
    assert convert_to_openai_tool(tool)["function"]["parameters"]["required"] == ["steps"]
