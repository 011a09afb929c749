"""Following a stream's hash chain, and holding rows against what its events say. Pure."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from approvals.audit.records import Record
from approvals.audit.report import Discrepancy, reading
from effects import canonical

MAX_QUOTED_CHARACTERS = 80


@dataclass(frozen=True)
class Link:
    """An event that has been seen to follow the one before it."""

    stream: str
    sequence: int
    digest: str
    type: str
    at: str  # Always UTC to the microsecond, so times compare as text.
    actor: str | None
    data: Record

    def __str__(self) -> str:
        return f"{self.stream}, event {self.sequence} ({self.type})"


def follow(stream: str, rows: Iterable[Record], last: Link | None = None) -> list[Link]:
    links = []
    for row in rows:
        sequence = last.sequence + 1 if last else 1
        name = f"{stream}, event {sequence}"
        with reading(name):
            if row["sequence"] != sequence:
                raise Discrepancy(
                    name, f"It is missing. Event {_quoted(row['sequence'])} is in its place."
                )
            if canonical.digest(row["body"]) != row["digest"]:
                raise Discrepancy(name, "Its text does not match its digest.")
            body = json.loads(row["body"])
            if canonical.encode_trusted(body) != row["body"]:
                raise Discrepancy(name, "Its text is not canonical.")
            agree(name, {**row, "stream": stream}, _indexed(body), "its text says")
            if body["previous"] != (last and last.digest):
                raise Discrepancy(
                    name, f"It does not follow event {sequence - 1}. One was rewritten."
                )
            last = Link(
                stream,
                sequence,
                row["digest"],
                body["type"],
                body["at"],
                body["actor"],
                body["data"],
            )
        links.append(last)
    return links


def agree(name: str, row: Record, told: Mapping[str, Any], source: str = "events say") -> None:
    for column, value in told.items():
        # `==` would take 1 for true.
        if type(row[column]) is not type(value) or row[column] != value:
            raise Discrepancy(
                name, f"Its {column} is {_quoted(row[column])}, but {source} {_quoted(value)}."
            )


def match(
    name: str, rows: Iterable[Record], told: Mapping[Any, Record], key: str | None = None
) -> None:
    """Each row is told of by events, and each that they tell of has its row.

    With no `key` there is at most one, which `told` holds under None.
    """
    unmatched = dict(told)
    for row in rows:
        identity = row[key] if key else None
        label = f"{name} {identity}" if key else name
        if identity not in unmatched:
            raise Discrepancy(label, "No event tells of it.")
        with reading(label):
            agree(label, row, unmatched.pop(identity))
    for identity in unmatched:
        raise Discrepancy(
            f"{name} {identity}" if key else name, "Events tell of it, but it is missing."
        )


def _indexed(body: Record) -> Record:
    return {column: body[column] for column in ("stream", "sequence", "type", "at")}


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}..."
