"""The check that every attachment has a `file` record with its bytes, and none is extra. Pure."""

import base64
import hashlib
from collections.abc import Iterator

from approvals.audit.records import attachments_in
from approvals.audit.report import Discrepancy
from approvals.audit.tables import Record


class Files:
    def __init__(self) -> None:
        self._expected: dict[tuple[str, str], str] = {}  # (Agent, digest): what to call it.
        self._seen: set[tuple[str, str]] = set()

    def expect(self, stream: Record) -> None:
        """Note what the stream's plan attaches. A file comes once, after the first to name it."""
        for agent, each in attachments_in(stream):
            if (key := (agent, each["sha256"])) not in self._seen:
                self._expected.setdefault(key, f'{stream["name"]}, attachment "{each["name"]}"')

    def add(self, record: Record) -> None:
        key = (record["agent"], record["sha256"])
        if (name := self._expected.pop(key, None)) is None:
            raise Discrepancy(f"file {key[1]}", "It appears twice, or no plan before it names it.")
        self._seen.add(key)
        content = base64.b64decode(record["content"], validate=True)
        if hashlib.sha256(content).hexdigest() != record["sha256"]:
            raise Discrepancy(name, "Its bytes do not match the digest that the plan names.")

    def missing(self) -> Iterator[Discrepancy]:
        return (Discrepancy(name, "The file is missing.") for name in self._expected.values())
