"""The tools of an MCP server as actions.

They are built from a snapshot of its tool list, so loading starts nothing and every process has
the same versions. The live list is compared with the snapshot before each call.
"""

import json
import os
import re
import threading
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from approvals.conf import home
from approvals.connectors.base import GRACE_SECONDS, DefinedAction
from approvals.connectors.definitions import ToolDefinition, UpstreamDefinition
from approvals.connectors.schemas import Schema
from approvals.connectors.templates import Headers, Template, Url
from approvals.connectors.variables import Place, Variables
from approvals.outbound import json_values
from approvals.plans import PlanDocument
from effects import redaction
from effects.errors import EffectRejected, InvalidInput

if TYPE_CHECKING:
    from approvals.connectors.sessions import SessionPool

# Without these, a launcher such as npx finds neither its interpreter nor its cache.
INHERITED_VARIABLES = ("HOME", "PATH")


class ToolError(Exception):
    """The tool reported an error. It may still have had an effect."""


class Upstream:
    def __init__(self, name: str, definition: UpstreamDefinition, folder: Path) -> None:
        self.name, self.definition, self.folder = name, definition, folder
        self.where = where = f"upstreams.{name}"
        self.snapshot = folder / f"upstream-{name}.json"
        self.variables = variables = Variables()
        self._sessions: SessionPool | None = None
        self._lock = threading.Lock()
        self._check_keys()

        self.command = [
            Template(word, f"{where}.command", variables, Place.COMMAND)
            for word in definition.command
        ]
        self.env = {
            name: Template(text, f"{where}.env.{name}", variables)
            for name, text in definition.env.items()
        }
        self.url = Url(definition.url, f"{where}.url", variables) if definition.url else None
        self.headers = Headers(definition.headers, f"{where}.headers", variables)
        in_url = self.url.templates if self.url else []
        for template in (*self.command, *self.env.values(), *self.headers.templates, *in_url):
            if template.arguments:
                message = "cannot take an argument. Write a variable as ${NAME}, and { as {{"
                raise InvalidInput(message, template.where)
        if find_spec("mcp") is None:
            variables.faults.append(f"{where}: needs the mcp extra. Install counterfoil[mcp]")

    def _check_keys(self) -> None:
        definition, where = self.definition, self.where
        if bool(definition.command) == bool(definition.url):
            raise InvalidInput("needs either a command or a url", where)
        if definition.url and definition.env:
            raise InvalidInput("has no effect without a command", f"{where}.env")
        if definition.command and definition.headers:
            raise InvalidInput("has no effect without a url", f"{where}.headers")
        for name in definition.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise InvalidInput("is not the name of a variable", f"{where}.env.{name}")
        for name, tool in definition.tools.items():
            if name in definition.reads and tool.content("title", "description"):
                message = "is among the reads, so it takes only a title and a description"
                raise InvalidInput(message, f"{where}.tools.{name}")

    @property
    def sessions(self) -> "SessionPool":
        self.variables.require()
        from approvals.connectors.sessions import SessionPool

        with self._lock:
            self._sessions = self._sessions or SessionPool(
                self._transport, self.definition.timeout_seconds
            )
            return self._sessions

    def _transport(self) -> Any:
        from approvals.connectors import transports

        if self.url:
            return transports.http(self.url.fill({}), self.headers.fill({}))
        environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        environment |= {name: template.fill({}) for name, template in self.env.items()}
        words = [word.fill({}) for word in self.command]
        return transports.command(self.name, words, environment, self.folder)

    def close(self) -> None:
        if self._sessions:
            self._sessions.close()

    def refresh(self) -> None:
        """Save the server's tool list as the snapshot, or raise `NotSent`."""
        try:
            with self.sessions.borrow() as (_, tools):
                listed = {name: _kept_fields(tool) for name, tool in tools.items()}
        finally:
            self.close()
        home.write(self.snapshot, json.dumps(listed, indent=2, sort_keys=True))

    def read_snapshot(self) -> dict[str, dict[str, Any]] | None:
        """Return the saved tool list, or None if it is missing or unreadable."""
        try:
            listed = json.loads(self.snapshot.read_bytes())
            return {name: _kept_fields(tool) for name, tool in listed.items()}
        except (OSError, ValueError, AttributeError, KeyError, TypeError):
            return None


class Tool(DefinedAction):
    source = "mcp"

    def __init__(self, upstream: Upstream, tool: str, listed: Mapping[str, Any]) -> None:
        self.upstream, self.tool = upstream, tool
        self.definition = upstream.definition.tools.get(tool, ToolDefinition())
        where = f"{upstream.where}.tools.{tool}"
        schema = Schema(listed["inputSchema"], f"{where}.schema")
        name = f"{upstream.name}_{tool}"
        super().__init__(name, self.definition, schema, upstream.variables, where)
        # The approver reads the title, so the server does not get to choose it.
        self.title = self.title or f"{tool.replace('_', ' ').capitalize()} ({upstream.name})"
        self.description = self.description or listed["description"]
        self.read_only = tool in upstream.definition.reads
        # One period to connect, and one for the call.
        self.timeout_seconds = 2 * upstream.definition.timeout_seconds + GRACE_SECONDS
        server = upstream.definition.content("reads", "tools")
        self.set_version([server, tool, self.definition.content(), schema.document])

    def send(self, plan: PlanDocument, idempotency_key: str) -> Any:
        result = self.query(plan.arguments)
        if not result.pop("isError"):
            return result
        text = " ".join(part["text"] for part in result["content"] if part["type"] == "text")
        if text.startswith(tuple(self.definition.rejected_on)):
            raise EffectRejected(text or "The tool reported an error.")
        raise ToolError(text)

    def query(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        with self.upstream.sessions.borrow() as (session, tools):
            live = _kept_fields(tools[self.tool])["inputSchema"] if self.tool in tools else None
            if not json_values.same(live, self.arguments.document):
                raise EffectRejected(
                    f"Upstream {self.upstream.name} has changed or dropped {self.tool}, so nothing "
                    "was sent. Run `actions check` and restart, then propose it again.",
                    reason="tool_changed",
                )
            seconds = self.upstream.definition.timeout_seconds
            result = session.call(self.tool, dict(arguments), seconds)
        kept = ("content", "structuredContent", "isError")
        return {"isError": False} | {key: result[key] for key in kept if key in result}


def _kept_fields(tool: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a tool's description and schema. Drop its hints, which nobody has checked."""
    description = redaction.masked(str(tool.get("description", "")))
    return {"description": description, "inputSchema": dict(tool["inputSchema"])}
