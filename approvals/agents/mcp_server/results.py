"""What a tool call returns: an answer, a refusal, or an upstream's result as it was given."""

import json
from typing import Any

from approvals.agents import tools
from approvals.agents.mcp_server.messages import HANDSHAKE_REVISIONS, RESERVED, Json
from approvals.agents.schemas import Answer, SequenceAnswer
from effects.errors import CounterfoilError

#: The first revision that has each kind of content. A host refuses a result with a later kind.
_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


def of_value(value: Json) -> Json:
    return {"content": [_text(value)], "structuredContent": value, "isError": False}


def of_answer(answer: Answer | SequenceAnswer) -> Json:
    return of_value(answer.model_dump(mode="json"))


def of_error(error: CounterfoilError) -> Json:
    return {"content": [_text(refusal(error))], "isError": True}


def refusal(error: CounterfoilError) -> Json:
    described = tools.error_as_json(error)
    if not tools.had_no_effect(error):
        described["next"] = (
            "This says nothing of an earlier call: if you repeat one, keep its "
            f"operation_id or sequence_id, or ask {tools.STATUS_TOOL} about it."
        )
    return described


def is_tool_result(value: Any) -> bool:
    """Whether it has MCP's form. A result that a probe or an operator supplied may not."""
    blocks = value.get("content") if isinstance(value, dict) else None
    return isinstance(blocks, list) and all(
        isinstance(block, dict) and isinstance(block.get("type"), str) for block in blocks
    )


def of_upstream(given: Json, revision: str) -> Json:
    """Pass a result on. What the host's revision has no form for becomes text."""
    content = [
        block if _SINCE.get(block["type"], "") <= revision else _text(block)
        for block in given["content"]
    ]
    result = {"content": content, "isError": given.get("isError") is True}
    if "structuredContent" in given:
        structured = given["structuredContent"]
        if isinstance(structured, dict) or revision not in HANDSHAKE_REVISIONS:
            result["structuredContent"] = structured
        elif structured is not None:
            content.append(_text(structured))
    # The protocol's own keys describe the upstream's connection, not this one.
    meta = given["_meta"] if isinstance(given.get("_meta"), dict) else {}
    if kept := {key: value for key, value in meta.items() if not key.startswith(RESERVED)}:
        result["_meta"] = kept
    return result


def of_upstream_write(answer: Answer, revision: str) -> Json:
    """Put the answer before an upstream's content, so that no upstream can word a plan's status."""
    passed = of_upstream(answer.result, revision)
    value = answer.model_dump(mode="json")
    words = [block for block in answer.result["content"] if block["type"] == "text"]
    brief = value | {"result": answer.result | {"content": words}}
    content = [_text(brief), *passed["content"]]
    return passed | {"content": content, "structuredContent": value, "isError": False}


def _text(value: object) -> Json:
    return {"type": "text", "text": json.dumps(value, ensure_ascii=False)}
