"""Say in words how two sets of values, such as a plan's facts, differ. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from approvals import recheck
from approvals.pointers import ABSENT
from effects import canonical


@dataclass(frozen=True)
class Change:
    name: str
    before: Any  # Either side may be ABSENT.
    after: Any

    @property
    def sentence(self) -> str:
        return f"{self.name} was {_quoted(self.before)} and is now {_quoted(self.after)}."


def between(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    pairs = (
        Change(name, before.get(name, ABSENT), after.get(name, ABSENT))
        for name in sorted({*before, *after})
    )
    # Compared as JSON, because to Python 1, 1.0 and true are equal.
    return [each for each in pairs if not recheck.same(each.before, each.after)]


def _quoted(value: Any) -> str:
    return "absent" if value is ABSENT else canonical.encode(value)
