"""Freeze every input of a write into a plan's canonical bytes, and read them back. Pure."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from approvals import pointers
from approvals.errors import PlanAltered, TooLarge, UnknownSchema
from effects import canonical

MAX_PLAN_BYTES = 256 * 1024
MAX_ATTACHMENTS = 20
SCHEMAS = (1, 2)
#: What a plan with attachments adds to its action's version. Releases that know no attachments
#: have no action of that version, so their workers leave the plan alone.
WITH_ATTACHMENTS = "+attachments"
#: The agent and the action of a change that admins must agree to. No other can have this name.
ADMINISTRATION = "_administration"
_MEMBERS = ("action", "version", "arguments", "expected", "facts")
_OF_SCHEMA_2 = ("order", "attachments")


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

    @classmethod
    def from_value(cls, value: Any) -> "PlanDocument":
        """Read a parsed plan. Its arguments come back in the order that it records."""
        schema = value["schema"]
        if type(schema) is not int or schema not in SCHEMAS:
            raise UnknownSchema(f"The plan has schema {schema!r}, which this release cannot read.")
        members = {name: value[name] for name in _MEMBERS}
        if order := value.get("order", {}):
            members["arguments"] = in_order(members["arguments"], order)
        attachments = value.get("attachments", [])
        if attachments:
            members["version"] = members["version"].removesuffix(WITH_ATTACHMENTS)
        if not all(type(each["name"]) is type(each["sha256"]) is str for each in attachments):
            raise TypeError("An attachment's name and digest are text.")
        return cls(**members, order=order, attachments=attachments)


def stored_version(document: PlanDocument) -> str:
    """Return the version as the plan's bytes, its row and its operation have it."""
    return document.version + (WITH_ATTACHMENTS if document.attachments else "")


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
    marks = {"version": stored_version(document), "schema": 2 if later else 1}
    text = canonical.encode(members | later | marks)
    if (size := len(text.encode())) > MAX_PLAN_BYTES:
        raise TooLarge(f"The plan would be {size:,} bytes. The limit is {MAX_PLAN_BYTES:,}.")
    return text


def thaw(text: str, digest: str) -> PlanDocument:
    """Read stored bytes. They are checked as they are, and never serialised again."""
    if canonical.digest(text) == digest:
        try:
            return PlanDocument.from_value(json.loads(text))
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
    raise PlanAltered("The stored plan no longer matches its digest.")
