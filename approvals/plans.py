"""Freeze every input of a write into a plan's canonical bytes, and read them back. Pure."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from approvals.errors import PlanAltered, TooLarge, UnknownSchema
from effects import canonical

MAX_PLAN_BYTES = 256 * 1024
SCHEMAS = (1, 2)
_MEMBERS = ("action", "version", "arguments", "expected", "facts")


@dataclass(frozen=True)
class PlanDocument:
    action: str
    version: str
    arguments: dict[str, Any]
    expected: dict[str, Any]  # Revisions that must still hold at the destination.
    facts: dict[str, Any]  # What a person needs in order to judge.
    # By JSON pointer into the arguments, the keys of each map that is not sent in sorted order.
    order: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_value(cls, value: Any) -> "PlanDocument":
        """Read a parsed plan. Its arguments come back in the order that it records."""
        schema = value["schema"]
        if type(schema) is not int or schema not in SCHEMAS:
            raise UnknownSchema(f"The plan has schema {schema!r}, which this release cannot read.")
        members = {name: value[name] for name in _MEMBERS}
        if order := value.get("order", {}):
            members["arguments"] = in_order(members["arguments"], order)
        return cls(**members, order=order)


def in_order(value: Any, order: Mapping[str, Sequence[str]], pointer: str = "") -> Any:
    """Copy a JSON value. In each object, the keys that `order` lists come first, then the rest."""
    if isinstance(value, list):
        return [in_order(item, order, f"{pointer}/{index}") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    listed = [key for key in order.get(pointer, ()) if key in value]
    return {
        key: in_order(value[key], order, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
        for key in dict.fromkeys([*listed, *sorted(value)])
    }


def freeze(document: PlanDocument) -> str:
    """Write the canonical bytes. A plan that needs nothing of schema 2 is schema 1."""
    later = {"order": document.order, "schema": 2} if document.order else {"schema": 1}
    text = canonical.encode({name: getattr(document, name) for name in _MEMBERS} | later)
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
