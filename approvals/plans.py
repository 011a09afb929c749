"""Freeze every input of a write into a plan's canonical bytes, and read them back. Pure."""

import json
from dataclasses import dataclass
from typing import Any

from approvals.errors import PlanAltered, TooLarge
from effects import canonical

SCHEMA = 1
MAX_PLAN_BYTES = 256 * 1024


@dataclass(frozen=True)
class PlanDocument:
    action: str
    version: str
    arguments: dict[str, Any]
    expected: dict[str, Any]  # Revisions that must still hold at the destination.
    facts: dict[str, Any]  # What a person needs in order to judge.

    @classmethod
    def from_value(cls, value: Any) -> "PlanDocument":
        return cls(*(value[name] for name in cls.__dataclass_fields__))


def freeze(document: PlanDocument) -> str:
    text = canonical.encode({**vars(document), "schema": SCHEMA})
    if (size := len(text.encode())) > MAX_PLAN_BYTES:
        raise TooLarge(f"The plan would be {size:,} bytes. The limit is {MAX_PLAN_BYTES:,}.")
    return text


def thaw(text: str, digest: str) -> PlanDocument:
    """Read stored bytes. They are checked as they are, and never serialised again."""
    if canonical.digest(text) == digest:
        try:
            return PlanDocument.from_value(json.loads(text))
        except (ValueError, KeyError, TypeError):
            pass
    raise PlanAltered("The stored plan no longer matches its digest.")
