"""Verifying a stream's hash chain, and comparing rows with what its events say. Pure."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from approvals.audit.report import Discrepancy, reading
from approvals.audit.tables import Record
from effects import canonical

MAX_QUOTED_CHARACTERS = 80


@dataclass(frozen=True)
class Link:
    """An event whose place in its stream's hash chain has been verified."""

    stream: str
    sequence: int
    digest: str
    type: str
    at: str  # Always UTC to the microsecond, so times compare as text.
    actor: str | None
    data: Record

    def __str__(self) -> str:
        return f"{self.stream}, event {self.sequence} ({self.type})"


def verify(stream: str, rows: Iterable[Record], last: Link | None = None) -> list[Link]:
    links = []
    for row in rows:
        before = last.sequence if last else 0
        sequence = before + 1
        name = f"{stream}, event {sequence}"
        with reading(name):
            if row["sequence"] != sequence:
                found = _quoted(row["sequence"])
                raise Discrepancy(name, f"It is missing. Event {found} is in its place.")
            if canonical.digest(row["body"]) != row["digest"]:
                raise Discrepancy(name, "Its text does not match its digest.")
            body = json.loads(row["body"])
            if canonical.encode_trusted(body) != row["body"]:
                raise Discrepancy(name, "Its text is not canonical.")
            indexed = {key: body[key] for key in ("stream", "sequence", "type", "at")}
            compare(name, {**row, "stream": stream}, indexed, "its text says")
            if body["previous"] != (last and last.digest):
                raise Discrepancy(name, f"It does not follow event {before}. One was rewritten.")
            content = {key: body[key] for key in ("type", "at", "actor", "data")}
            last = Link(stream, sequence, row["digest"], **content)
        links.append(last)
    return links


def compare(
    name: str, row: Record, expected: Mapping[str, Any], source: str = "events say"
) -> None:
    for column, value in expected.items():
        # The types are compared too, because 1 == True.
        if type(row[column]) is not type(value) or row[column] != value:
            raise Discrepancy(
                name, f"Its {column} is {_quoted(row[column])}, but {source} {_quoted(value)}."
            )


def compare_rows(
    name: str, rows: Iterable[Record], expected: Mapping[Any, Record], key: str | None = None
) -> None:
    """Check that the rows are exactly those that the events describe, paired by `key`.

    With no `key` there is at most one row, which `expected` holds under None.
    """
    unmatched = dict(expected)
    for row in rows:
        identity = row[key] if key else None
        label = f"{name} {identity}" if key else name
        if identity not in unmatched:
            raise Discrepancy(label, "No event tells of it.")
        with reading(label):
            compare(label, row, unmatched.pop(identity))
    for identity in unmatched:
        label = f"{name} {identity}" if key else name
        raise Discrepancy(label, "Events tell of it, but it is missing.")


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}..."
