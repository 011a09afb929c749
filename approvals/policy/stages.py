"""The stages of approval: as a rule states them, and as they apply to one plan. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from approvals.expressions import Condition, EvaluationError, Expression
from effects.canonical import storable

MAX_GROUPS = 100
MAX_GROUP_CHARACTERS = 150  # As Django stores a group's name.


class Decider(StrEnum):
    """In which role a person approves a stage."""

    APPROVER = "approver"
    SUBJECT = "subject"
    ADMIN = "admin"


@dataclass(frozen=True)
class Stage:
    """A stage of one plan. The stage that a rule's own `group` and `quorum` make has no name."""

    name: str = ""
    groups: tuple[str, ...] = ()  # Each must approve. With none, anyone in the role may.
    quorum: int = 1  # For each group.
    remind_seconds: int | None = None
    fallback_group: str | None = None
    fallback_seconds: int | None = None
    role: Decider = Decider.APPROVER


CONFIRMATION = Stage("Confirmation", role=Decider.SUBJECT)


@dataclass(frozen=True)
class StageRule:
    """A `[[rule.stage]]` table."""

    name: str
    group: str | None = None
    groups: Expression | None = None
    quorum: int = 1
    when: Condition | None = None
    remind_seconds: int | None = None
    fallback_group: str | None = None
    fallback_seconds: int | None = None

    def stage_for(self, data: Mapping[str, Any]) -> Stage | None:
        """Return the stage for a plan with this data, if it applies. Raises `EvaluationError`."""
        fixed = (self.group,) if self.group else ()
        try:
            if self.when and not self.when.holds(data):
                return None
            groups = _group_names(self.groups, data) if self.groups else fixed
        except EvaluationError as error:
            raise EvaluationError(f'in the stage "{self.name}", {error}') from None
        fallback = (self.fallback_group, self.fallback_seconds)
        return Stage(self.name, groups, self.quorum, self.remind_seconds, *fallback)


def _group_names(expression: Expression, data: Mapping[str, Any]) -> tuple[str, ...]:
    names = expression.value(data)
    if not isinstance(names, list) or not all(map(_is_a_group_name, names)):
        raise EvaluationError(f"{expression.where} failed: it is not a list of names of groups")
    if not 1 <= len(set(names)) <= MAX_GROUPS:
        found = f"more than {MAX_GROUPS} groups" if names else "no group"
        raise EvaluationError(f"{expression.where} gave {found}")
    return tuple(dict.fromkeys(names))


def _is_a_group_name(name: object) -> bool:
    # A name with a colon could be a role's, and an agent's value must not widen a stage to that.
    return (
        isinstance(name, str)
        and 0 < len(name) <= MAX_GROUP_CHARACTERS
        and ":" not in name
        and storable(name) == name
    )
