import asyncio
import json

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send

import approvals
from approvals.administration import agents
from approvals.agents import Client
from approvals.agents.langgraph import gateway_tools
from approvals.lifecycle import amendments
from approvals.models import Plan
from effects import UsageError
from tests.approvals.api.conftest import ORDER

THREAD = {"configurable": {"thread_id": "one"}}
RESUME = Command(resume=True)


@pytest.fixture
def client(proxy, gateway):
    with Client(proxy.url, gateway.token, retry_seconds=0) as client:
        yield client


def in_tool_node(tools):
    return ToolNode(tools, handle_tool_errors=True)


def by_hand(tools):
    named = {tool.name: tool for tool in tools}
    return lambda state: {
        "messages": [named[call["name"]].invoke(call) for call in state["messages"][-1].tool_calls]
    }


def build(client, node=in_tool_node, checkpointer=InMemorySaver, **options):
    builder = StateGraph(MessagesState)
    builder.add_node("tools", node(gateway_tools(client, wait_seconds=0, **options)))
    builder.add_edge(START, "tools")
    return builder.compile(checkpointer=checkpointer())


def calling(*arguments, name="transfer"):
    """A model that gives every call the same ID, as some do."""
    calls = [{"name": name, "args": each, "id": "call_0"} for each in arguments or [ORDER]]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def paused(state):
    return state["__interrupt__"][0].value


def told(state):
    return json.loads(state["messages"][-1].content)


@pytest.mark.parametrize("node", [in_tool_node, by_hand])
def test_a_graph_pauses_for_approval_and_resumes_to_the_result(client, gateway, node):
    graph = build(client, node)

    assert paused(graph.invoke(calling(), THREAD))["url"] == Plan.objects.get().url
    for value in (True, "approve", {"status": "applied"}):
        assert paused(graph.invoke(Command(resume=value), THREAD))["status"] == "awaiting_approval"
    gateway.approve(Plan.objects.get())
    assert paused(graph.invoke(RESUME, THREAD))["status"] == "approved"
    gateway.work()

    assert told(graph.invoke(RESUME, THREAD))["result"] == {"transfer_number": "T-1"}
    assert gateway.transfer.sends == 1


def test_a_tool_beside_ours_runs_once_if_each_call_is_sent_alone(client, gateway):
    mails = []

    @tool
    def mail() -> str:
        """Write to the supplier."""
        mails.append("sent")
        return "sent"

    def each_call_alone(state):
        return [Send("tools", [call]) for call in state["messages"][-1].tool_calls]

    builder = StateGraph(MessagesState)
    builder.add_node("tools", ToolNode([mail, *gateway_tools(client, wait_seconds=0)]))
    builder.add_conditional_edges(START, each_call_alone)
    graph = builder.compile(checkpointer=InMemorySaver())
    request = calling(ORDER, ORDER | {"amount_minor": 900_000})
    request["messages"][0].tool_calls.append(
        {"type": "tool_call", "name": "mail", "args": {}, "id": "call_1"}
    )

    assert len(graph.invoke(request, THREAD)["__interrupt__"]) == 2
    graph.invoke(None, THREAD)
    for plan in Plan.objects.all():
        gateway.approve(plan)
    gateway.work()
    state = graph.invoke(None, THREAD)

    assert [json.loads(each.content)["status"] for each in state["messages"][1:3]] == [
        "applied"
    ] * 2
    assert (mails, gateway.transfer.sends) == (["sent"], 2)


def test_an_async_graph_pauses_too(client):
    state = asyncio.run(build(client).ainvoke(calling(), THREAD))

    assert paused(state)["status"] == "awaiting_approval"


@pytest.mark.parametrize("node", [in_tool_node, by_hand])
def test_threads_and_turns_that_reuse_a_call_id_are_separate_operations(client, node):
    graph = build(client, node)

    for thread in ("one", "one", "two"):
        graph.invoke(calling(), {"configurable": {"thread_id": thread}})

    assert Plan.objects.count() == 3


def test_two_calls_with_one_id_in_one_message_are_separate_operations(client, gateway):
    graph = build(client)
    state = graph.invoke(calling(*(ORDER | {"amount_minor": n} for n in (1, 2))), THREAD)

    for _ in range(2):
        gateway.work()
        state = graph.invoke(RESUME, THREAD) if "__interrupt__" in state else state

    assert [json.loads(each.content)["status"] for each in state["messages"][1:]] == ["applied"] * 2
    assert gateway.transfer.sends == 2


def test_editing_the_state_of_a_paused_graph_proposes_nothing_new(client):
    graph = build(client)
    first = paused(graph.invoke(calling(), THREAD))
    message = graph.get_state(THREAD).values["messages"][-1]

    graph.update_state(THREAD, {"messages": [message]}, as_node=START)
    assert paused(graph.invoke(None, THREAD))["operation_id"] == first["operation_id"]

    message.tool_calls[0]["args"] = ORDER | {"amount_minor": 1}
    graph.update_state(THREAD, {"messages": [message]}, as_node=START)
    assert paused(graph.invoke(None, THREAD))["error"]["code"] == "conflict"

    message.tool_calls[0]["args"] = ORDER | {"amount_minor": "1"}
    graph.update_state(THREAD, {"messages": [message]}, as_node=START)
    assert paused(graph.invoke(None, THREAD))["error"]["code"] == "invalid"
    assert Plan.objects.count() == 1


def test_a_lost_answer_pauses_the_graph_so_that_the_model_cannot_call_again(client, proxy):
    graph = build(client)
    proxy.inject("after-commit-before-ack")

    assert paused(graph.invoke(calling(), THREAD))["error"]["code"] == "no_answer"
    assert paused(graph.invoke(RESUME, THREAD))["operation_id"] == Plan.objects.get().operation_id


def test_the_model_hears_of_bad_arguments(client):
    state = build(client).invoke(calling(ORDER | {"amount_minor": "5"}), THREAD)

    assert state["messages"][-1].status == "error"
    assert told(state)["field"] == "arguments.amount_minor"


def test_an_amended_plan_is_followed_through_the_status_tool(client, gateway):
    graph = build(client)
    graph.invoke(calling(), THREAD)
    plan = Plan.objects.get()
    amendments.amend(plan.id, gateway.approver, plan.digest, ORDER | {"amount_minor": 900_000})

    successor = {"operation_id": told(graph.invoke(RESUME, THREAD))["successor"]}
    state = graph.invoke(calling(successor, name="counterfoil_status"), THREAD)

    assert paused(state)["status"] == "awaiting_approval"


def test_a_read_answers_at_once(client):
    state = build(client).invoke(calling({"account": "main"}, name="balance"), THREAD)

    assert told(state) == {"amount_minor": 2**63 - 1}


def test_arguments_may_have_the_names_that_langchain_keeps_for_itself(client):
    @approvals.register
    class Echo(approvals.Action):
        name = "site.echo"
        read_only = True

        class Arguments(approvals.Arguments):
            config: str
            runtime: str

        def query(self, arguments):
            return arguments

    agents.delegate("bot", agents.Grant(["site.echo"]), actor="test")
    given = {"config": "a", "runtime": "b"}

    assert told(build(client).invoke(calling(given, name="site_echo"), THREAD)) == given


def test_the_model_is_shown_the_arguments_and_cannot_choose_the_id(client):
    shown = {tool.name: convert_to_openai_tool(tool)["function"] for tool in gateway_tools(client)}

    assert list(shown["transfer"]["parameters"]["properties"]) == [*ORDER, "currency", "note"]


def test_a_graph_that_could_not_be_resumed_proposes_nothing(client):
    with pytest.raises(UsageError, match="checkpointer"):
        build(client, by_hand, checkpointer=lambda: None).invoke(calling())
    assert not Plan.objects.exists()
