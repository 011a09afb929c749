"""A purchasing graph that outlives its process: python graph.py THREAD"""

import sys

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send

from approvals.agents import Client
from approvals.agents.langgraph import gateway_tools


def model(state):
    """Stands in for `your_model.bind_tools(tools).invoke(state["messages"])`."""
    last = state["messages"][-1]
    if isinstance(last, ToolMessage):
        return {"messages": [AIMessage(last.content)]}
    order = {"supplier_id": "SUP-42", "amount_minor": 1_250_000, "currency": "EUR"}
    call = {"name": "purchase_order", "args": order, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def each_call_alone(state):
    """Give each tool call a task of its own, so that a resume reruns only those that paused."""
    return [Send("tools", [call]) for call in state["messages"][-1].tool_calls] or END


with Client() as client, SqliteSaver.from_conn_string("checkpoints.sqlite3") as checkpoints:
    builder = StateGraph(MessagesState)
    builder.add_node("model", model)
    builder.add_node("tools", ToolNode(gateway_tools(client)))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", each_call_alone)
    builder.add_edge("tools", "model")
    graph = builder.compile(checkpointer=checkpoints)

    config = {"configurable": {"thread_id": sys.argv[1]}}
    begun = graph.get_state(config).values
    request = None if begun else {"messages": [("user", "Order steel for EUR 12,500.00.")]}
    # "sync" stores the model's call before the tool runs. Without it, a crash could lose the
    # call, and the model would then make another.
    state = graph.invoke(request, config, durability="sync")

    while pauses := state.get("__interrupt__"):
        paused = pauses[0].value
        if "error" in paused:
            sys.exit(f"{paused['error']['detail']} Run this again to carry on.")
        print(f"{paused['status']}: {paused['url']}", flush=True)
        client.wait(paused["operation_id"])
        state = graph.invoke(None, config, durability="sync")

print(state["messages"][-1].content)
