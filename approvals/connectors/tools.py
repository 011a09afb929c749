"""A call to one tool of an MCP server."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from approvals import pointers
from approvals.connectors import failures
from approvals.connectors.calls import Call, Form, ProtocolError, Reply, form_of_error
from approvals.connectors.definitions import TOOL_REPLY_NAMES
from approvals.connectors.masks import Mask
from approvals.connectors.placeholders import Inputs
from approvals.connectors.templates import Structure, Template
from approvals.connectors.upstreams import Upstream
from approvals.outbound import json_values
from effects import redaction
from effects.errors import EffectRejected, InvalidInput

INVALID_PARAMS = -32602
_KEPT = ("structuredContent", "_meta")
_MISSING = re.compile(
    r"(?i)ENOENT|no such (?!host)|(?<!host )(?<!method )(?<!command )not[ _]found|does not exist"
)


@dataclass
class ToolCall(Call):
    NAMES = TOOL_REPLY_NAMES
    STATUS = "is_error"

    upstream: Upstream
    tool: str
    mask: Mask
    #: The arguments that the definition fills in.
    arguments: Structure
    #: Whether the agent's arguments are sent too.
    forwards: bool = False
    #: How long a write's result is waited for. Only a read is cancelled at its timeout.
    patience_seconds: float | None = None
    rejected_on: Sequence[str] = ()

    @property
    def templates(self) -> list[Template]:
        return self.arguments.templates

    @property
    def destination(self) -> str:
        return f"upstream {self.upstream.name}"

    @property
    def seconds(self) -> float:
        """One timeout to connect, one for the call, and one for a token."""
        return (3 if self.upstream.token else 2) * self.upstream.definition.timeout_seconds

    def payload(self, inputs: Inputs) -> dict[str, Any]:
        return {**(inputs.arguments if self.forwards else {}), **self.arguments.fill(inputs.values)}

    def check(self, inputs: Inputs) -> None:
        self.payload(inputs)

    def text(self, inputs: Inputs) -> str:
        arguments = json.dumps(self.payload(inputs), ensure_ascii=False)
        return f"tools/call {self.tool} (upstream {self.upstream.name})\n\n{arguments}"

    def make(self, inputs: Inputs) -> Reply:
        sent, seconds = self.payload(inputs), self.upstream.definition.timeout_seconds
        with self.upstream.borrow() as (session, tools):
            if self.upstream.has_changed(self.tool, tools):
                raise EffectRejected(
                    f"Upstream {self.upstream.name} has changed or dropped {self.tool}, so nothing "
                    "was sent. Run `actions check` and restart, then propose it again.",
                    reason="tool_changed",
                )
            cancel = self.patience_seconds is None
            try:
                result = session.call(self.tool, sent, self.patience_seconds or seconds, cancel)
            except ProtocolError as error:
                return self._read_error(error)
        return self._read(result, sent)

    def ask(self, inputs: Inputs) -> Reply:
        return Call.ask(replace(self, patience_seconds=None), inputs)

    def pasted(self, text: bytes) -> Reply:
        """Read a JSON-RPC reply, or its result alone, or just the tool's text."""
        message = json_values.parse_loosely(text.decode())
        if isinstance(code := pointers.at(message, "/error/code"), int):
            return self._read_error(ProtocolError(code, str(message["error"].get("message"))))
        for result in (pointers.at(message, "/result"), message):
            if isinstance(pointers.at(result, "/content"), list):
                return self._read(result, {})
        return self._read({"content": [{"type": "text", "text": text.decode().strip()}]}, {})

    def answer(self, reply: Reply) -> Any:
        if reply.data["code"] == INVALID_PARAMS:
            raise InvalidInput(reply.summary, "arguments")
        if reply.data["code"] is not None:
            raise ProtocolError(reply.data["code"], reply.summary)
        return {**reply.result, "isError": reply.data["is_error"]}

    def _read(self, result: Mapping[str, Any], sent: Mapping[str, Any]) -> Reply:
        is_error = result.get("isError") is True
        text = "\n".join(block["text"] for block in result["content"] if _is_text(block))
        body = result.get("structuredContent", json_values.parse_loosely(text))
        kept = {name: self.mask.value(result[name], body) for name in _KEPT if name in result}
        kept["content"] = [self._masked(block, body) for block in result["content"]]

        reads_as_an_error = failures.begins_as_an_error(text, sent)
        listed = self._lists(text, allowing_all=is_error)
        warning = "its text begins as an error does" if reads_as_an_error else None
        if listed and not (is_error or reads_as_an_error):
            # A success can begin with any words, such as those of a note that it repeats.
            listed, warning = False, "its text begins as one in rejected_on does"
        shown = redaction.clean(self.mask.value(text, body))
        return Reply(
            Form.ERROR if is_error else Form.SUCCESS,
            {"is_error": is_error, "code": None, "status": None, "body": body, "text": text},
            kept,
            shown or f"The tool gave {'an error' if is_error else 'a result'} with no text.",
            listed=listed,
            warning=warning,
            answers=not is_error,
            missing=is_error and _MISSING.search(text) is not None,
        )

    def _read_error(self, error: ProtocolError) -> Reply:
        text, form = str(error), form_of_error(error.status) if error.status else Form.ERROR
        return Reply(
            Form.TOKEN_REFUSED if error.status == 401 and self.upstream.token else form,
            {"is_error": True, "code": error.code, "status": error.status}
            | {"body": error.data, "text": text},
            {"content": [{"type": "text", "text": redaction.clean(self.mask.value(text))}]},
            redaction.clean(f"The upstream answered {error.code}: {self.mask.value(text)}"),
            listed=self._lists(text, allowing_all=False),
            retry_after=error.retry_after,
        )

    def _masked(self, block: Any, body: Any) -> Any:
        """Mask the text of a block, or of the resource in it. A picture stays as it is."""
        if not isinstance(block, dict):
            return block
        text = {"text": self.mask.value(block["text"], body)} if "text" in block else {}
        inner = {"resource": self._masked(block["resource"], body)} if "resource" in block else {}
        return block | text | inner

    def _lists(self, text: str, *, allowing_all: bool) -> bool:
        """Whether `rejected_on` lists the text. An empty prefix is for a tool's own errors."""
        return any(text.startswith(each) for each in self.rejected_on if each or allowing_all)


def _is_text(block: Any) -> bool:
    return isinstance(pointers.at(block, "/text"), str) and block.get("type") == "text"
