"""An MCP server that actions.toml names: how to reach it, and which tools it has.

Actions are built from a snapshot of its tool list, so loading starts nothing and every process
has the same versions. The live list is compared with the snapshot before each call.
"""

import json
import os
import re
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from approvals.conf import home
from approvals.connectors import oauth
from approvals.connectors.definitions import UpstreamDefinition
from approvals.connectors.schemas import Schema
from approvals.connectors.templates import Headers, Template, Url, refuse_placeholders
from approvals.connectors.variables import Place, Variables, hide_if_named
from approvals.outbound import json_values
from effects import redaction
from effects.errors import InvalidInput

if TYPE_CHECKING:
    from approvals.connectors.sessions import Session, SessionPool, Tools

# Without these, a launcher such as npx finds neither its interpreter nor its cache.
INHERITED_VARIABLES = ("HOME", "PATH")


class Upstream:
    def __init__(
        self,
        name: str,
        definition: UpstreamDefinition,
        tokens: Mapping[str, oauth.Token],
        folder: Path,
    ) -> None:
        self.name, self.definition, self.folder = name, definition, folder
        self.where = where = f"upstreams.{name}"
        self.snapshot = folder / f"upstream-{name}.json"
        #: The tools in the snapshot. None if it is missing or unreadable.
        self.listed = self._read_snapshot()
        self.variables = variables = Variables()
        self._sessions: SessionPool | None = None
        self._lock = threading.Lock()
        self._check_keys()

        self.command = [
            Template(word, f"{where}.command", variables, Place.COMMAND)
            for word in definition.command
        ]
        _hide_credentials([word.fill({}) if word.is_literal else "" for word in self.command])
        self.env = {
            name: Template.member(name, text, f"{where}.env.{name}", variables)
            for name, text in definition.env.items()
        }
        self.url = Url(definition.url, f"{where}.url", variables) if definition.url else None
        self.headers = Headers(definition.headers, f"{where}.headers", variables)
        self.token = oauth.named(tokens, definition.auth, self.headers, variables, f"{where}.auth")
        in_url = self.url.templates if self.url else []
        refuse_placeholders([*self.command, *self.env.values(), *self.headers.templates, *in_url])
        if find_spec("mcp") is None:
            variables.faults.append(f"{where}: needs the mcp extra. Install counterfoil[mcp]")

    def _check_keys(self) -> None:
        definition, where = self.definition, self.where
        if bool(definition.command) == bool(definition.url):
            raise InvalidInput("needs either a command or a url", where)
        if definition.url and definition.env:
            raise InvalidInput("has no effect without a command", f"{where}.env")
        for key in ("headers", "auth"):
            if definition.command and getattr(definition, key):
                raise InvalidInput("has no effect without a url", f"{where}.{key}")
        for name in definition.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise InvalidInput("is not the name of a variable", f"{where}.env.{name}")

    @property
    def tools(self) -> "Tools":
        return self.listed or {}

    def borrow(self) -> AbstractContextManager[tuple["Session", "Tools"]]:
        """Lend a working session and the server's current tools, or raise `NotSent`."""
        self.variables.require()
        from approvals.connectors.sessions import SessionPool

        seconds = self.definition.timeout_seconds
        if self.token:
            self.token.get(seconds)
        with self._lock:
            self._sessions = self._sessions or SessionPool(self._transport, seconds)
            return self._sessions.borrow()

    def has_changed(self, tool: str, live: "Tools") -> bool:
        """Whether the tool is gone, or its schema no longer means what the snapshot's does."""
        if tool not in live:
            return True
        schemas = [_kept_fields(tools[tool])["inputSchema"] for tools in (self.tools, live)]
        if json_values.same(*schemas):
            return False
        try:
            return len({Schema(each, "", whole_floats=True).meaning for each in schemas}) > 1
        except InvalidInput:
            return True

    def _transport(self) -> Any:
        from approvals.connectors import transports

        if self.url:
            if self.token:  # The last session may have ended because its token did.
                self.token.get(self.definition.timeout_seconds)
            return transports.http(self.url.fill({}), self.headers.fill({}), self.token)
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
            with self.borrow() as (_, tools):
                listed = {name: _kept_fields(tool) for name, tool in tools.items()}
        finally:
            self.close()
        home.write(self.snapshot, json.dumps(listed, indent=2))

    def _read_snapshot(self) -> "Tools | None":
        try:
            listed = json.loads(self.snapshot.read_bytes())
            return {name: _kept_fields(tool) for name, tool in listed.items()}
        except (OSError, ValueError, AttributeError, KeyError, TypeError):
            return None


def _hide_credentials(words: list[str]) -> None:
    """Hide what a command gives as `--token VALUE` or `--token=VALUE`, or within a URL."""
    for before, word in zip(["", *words], words, strict=False):
        hide_if_named(before if before.startswith("-") and "=" not in before else "", word)
        hide_if_named(*word.partition("=")[::2])


def _kept_fields(tool: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a tool's description and schema. Drop its hints, which nobody has checked."""
    description = redaction.masked(str(tool.get("description", "")))
    return {"description": description, "inputSchema": dict(tool["inputSchema"])}
