"""Freeze every input of a write into a plan's canonical bytes, and read them back. Pure."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from approvals import pointers, references
from approvals.errors import PlanAltered, TooLarge, UnknownSchema
from effects import canonical

MAX_PLAN_BYTES = 256 * 1024
MAX_STEPS = 20
MAX_ATTACHMENTS = 20
SCHEMAS = (1, 2)
#: What a plan in a sequence, or else one with attachments, adds to its action's version. Releases
#: that know no such plans have no action of that version, so their workers leave the plan alone.
IN_A_SEQUENCE, WITH_ATTACHMENTS = VERSION_MARKS = ("+sequence", "+attachments")
#: The agent and the action of a change that admins must agree to. No other can have this name.
ADMINISTRATION = "_administration"
_MEMBERS = ("action", "version", "arguments", "expected", "facts")
_OF_SCHEMA_2 = ("order", "attachments")


class Role(StrEnum):
    STEP = "step"
    UNDO = "undo"


@dataclass(frozen=True)
class Place:
    """Where a plan stands in its sequence."""

    digest: str  # The sequence's.
    position: int
    role: Role

    @property
    def is_first(self) -> bool:
        return (self.position, self.role) == (0, Role.STEP)


@dataclass(frozen=True)
class PlanDocument:
    action: str
    version: str
    arguments: dict[str, Any]
    expected: dict[str, Any]  # Revisions that must still hold at the destination.
    facts: dict[str, Any]  # What a person needs in order to judge.
    # By JSON pointer into the arguments, the keys of each map that is not sent in sorted order.
    order: dict[str, list[str]] = field(default_factory=dict)
    # The agent's files for the approver, each a `name` and a `sha256`.
    attachments: list[dict[str, str]] = field(default_factory=list)
    sequence: Place | None = None

    @classmethod
    def from_value(cls, value: Any) -> "PlanDocument":
        """Read a parsed plan, or what `as_sent` made of one. Its arguments come back in order."""
        passed, value = (value["passed"], value["plan"]) if "plan" in value else ({}, value)
        schema = value["schema"]
        if type(schema) is not int or schema not in SCHEMAS:
            raise UnknownSchema(f"The plan has schema {schema!r}, which this release cannot read.")
        members = {name: value[name] for name in _MEMBERS}
        if order := value.get("order", {}):
            members["arguments"] = in_order(members["arguments"], order)
        if passed:
            members["arguments"] = references.filled(members["arguments"], passed)
        attachments, place = value.get("attachments", []), value.get("sequence")
        if attachments or place:
            members["version"] = own_version(members["version"])
        if place:
            members["sequence"] = Place(place["digest"], place["position"], Role(place["role"]))
        if not all(type(each["name"]) is type(each["sha256"]) is str for each in attachments):
            raise TypeError("An attachment's name and digest are text.")
        return cls(**members, order=order, attachments=attachments)

    @property
    def references(self) -> list[references.Reference]:
        """What it takes from earlier results. Outside a sequence, `$from` is ordinary data."""
        return references.find(self.arguments) if self.sequence else []


def with_values(document: PlanDocument, values: Mapping[str, Any]) -> PlanDocument:
    """Copy a plan, putting each value in its arguments at the pointer that is its key."""
    if not values:
        return document
    return replace(document, arguments=references.filled(document.arguments, values))


def in_words(document: PlanDocument) -> PlanDocument:
    """Copy a plan for a line of text, with words in place of each reference."""
    return with_values(document, {each.at: each.words for each in document.references})


def stored_version(document: PlanDocument) -> str:
    """Return the version as the plan's bytes, its row and its operation have it."""
    if document.sequence:
        return document.version + IN_A_SEQUENCE
    return document.version + (WITH_ATTACHMENTS if document.attachments else "")


def own_version(stored: str) -> str:
    """Return the version as the action has it."""
    marks = (mark for mark in VERSION_MARKS if stored.endswith(mark))
    return stored.removesuffix(next(marks, ""))


def as_sent(text: str, passed: str | None) -> str:
    """Return the bytes of a plan's operation: the plan's own, with any values that were passed."""
    return text if passed is None else f'{{"passed":{passed},"plan":{text}}}'


def sequence_digest(
    agent: str, sequence_id: str, steps: Sequence[tuple[str, str, str | None]]
) -> str:
    return canonical.digest(sequence_text(agent, sequence_id, steps))


def sequence_text(
    agent: str, sequence_id: str, steps: Sequence[tuple[str, str, str | None]]
) -> str:
    """Write a sequence's bytes, given each step's ID, its plan's bytes, and its undo's if any."""

    def unplaced(text: str | None) -> dict[str, Any] | None:
        return (
            None if text is None else {k: v for k, v in json.loads(text).items() if k != "sequence"}
        )

    listed = [
        {"id": name, "plan": unplaced(step), "undo": unplaced(undo)} for name, step, undo in steps
    ]
    return canonical.encode_trusted({"agent": agent, "id": sequence_id, "steps": listed})


def in_order(value: Any, order: Mapping[str, Sequence[str]], pointer: str = "") -> Any:
    """Copy a JSON value. In each object, the keys that `order` lists come first, then the rest."""
    if isinstance(value, list):
        return [in_order(item, order, f"{pointer}/{index}") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    listed = [key for key in order.get(pointer, ()) if key in value]
    return {
        key: in_order(value[key], order, pointer + pointers.to(key))
        for key in dict.fromkeys([*listed, *sorted(value)])
    }


def freeze(document: PlanDocument) -> str:
    """Write the canonical bytes. A plan that needs nothing of schema 2 is schema 1."""
    members = {name: getattr(document, name) for name in _MEMBERS}
    later = {name: value for name in _OF_SCHEMA_2 if (value := getattr(document, name))}
    if place := document.sequence:
        later["sequence"] = asdict(place) | {"role": place.role.value}
    marks = {"version": stored_version(document), "schema": 2 if later else 1}
    text = canonical.encode(members | later | marks)
    if (size := len(text.encode())) > MAX_PLAN_BYTES:
        raise TooLarge(f"The plan would be {size:,} bytes. The limit is {MAX_PLAN_BYTES:,}.")
    return text


def thaw(text: str, digest: str) -> PlanDocument:
    """Read stored bytes. They are checked as they are, and never serialised again."""
    if canonical.digest(text) == digest:
        try:
            if "plan" not in (value := json.loads(text)):  # Only a permit can pass values.
                return PlanDocument.from_value(value)
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
    raise PlanAltered("The stored plan no longer matches its digest.")
