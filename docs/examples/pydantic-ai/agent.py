"""A Pydantic AI agent that outlives its process: python agent.py CONVERSATION"""

import hashlib
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ExternalToolset

from approvals.agents import Client, GatewayError

conversation = sys.argv[1]
history = Path(f"{conversation}.json")


def model(messages, info):
    """Stands in for a real model."""
    last = messages[-1].parts[-1]
    if last.part_kind != "user-prompt":
        return ModelResponse([TextPart(last.content)])
    order = {"supplier_id": "SUP-42", "amount_minor": 1_250_000, "currency": "EUR"}
    return ModelResponse([ToolCallPart("purchase_order", order)])


def outcome(client, response, call):
    """The stored response fixes the ID, so a second process replays what the first proposed."""
    identity = f"{conversation} {response.timestamp.isoformat()} {call.tool_call_id}"
    operation_id = hashlib.sha256(identity.encode()).hexdigest()
    try:
        answer = client.propose(operation_id, call.tool_name, call.args_as_dict())
    except GatewayError as error:
        if error.code not in ("invalid", "duplicate"):
            raise  # The model would call again, under a new ID.
        return ModelRetry(error.detail)
    print(f"{answer.status}: {answer.url}", flush=True)
    answer = client.wait(operation_id)
    while answer.successor:  # An approver amended it.
        answer = client.wait(answer.successor)
    return answer.model_dump_json()


def save(result):
    unfinished = history.with_suffix(".part")
    unfinished.write_bytes(result.all_messages_json())
    unfinished.replace(history)
    return result.all_messages()


with Client() as client:
    writes = [
        ToolDefinition(
            name=each.name,
            description=each.description,
            parameters_json_schema=each.arguments_schema,
        )
        for each in client.actions()
        if not each.read_only
    ]
    # A run ends at each call of an external tool, so the call is saved before it is proposed.
    agent = Agent(
        FunctionModel(model),
        toolsets=[ExternalToolset(writes)],
        output_type=[str, DeferredToolRequests],
    )
    if history.exists():
        messages = ModelMessagesTypeAdapter.validate_json(history.read_bytes())
    else:
        messages = save(agent.run_sync("Order steel for EUR 12,500.00."))

    while calls := messages[-1].tool_calls:
        outcomes = {call.tool_call_id: outcome(client, messages[-1], call) for call in calls}
        results = DeferredToolResults(calls=outcomes)
        messages = save(agent.run_sync(message_history=messages, deferred_tool_results=results))

print(messages[-1].text)
