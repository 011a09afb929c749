"""Draws a plan's values for people. Every page that shows a plan uses it.

Each function returns HTML in which every value is text. A hint changes how a value is drawn, and
never whether.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.cache.backends.locmem import LocMemCache
from django.utils.safestring import SafeString, mark_safe

from approvals import action_steps, hints
from approvals.actions import Action
from approvals.lifecycle import passing
from approvals.models import Plan
from approvals.web.display import changes, sql, statements
from approvals.web.display.budget import MAX_ELEMENTS, Budget
from approvals.web.display.places import Place
from approvals.web.display.values import Drawing
from effects import canonical

_doubtful_sql = LocMemCache("counterfoil-sql", {"TIMEOUT": None, "OPTIONS": {"MAX_ENTRIES": 1000}})


@dataclass(frozen=True)
class Contents:
    """A plan's bytes, but for its place in a sequence. A part with nothing in it is empty."""

    arguments: SafeString
    facts: SafeString
    expected: SafeString
    others: SafeString  # The action, its version, and any member that this release does not know.
    unchecked: list[str]  # The facts that earlier steps of its sequence are expected to change.


def contents(plan: Plan, elements: int = MAX_ELEMENTS) -> Contents:
    """Draw a plan. Raises `PlanAltered` if its bytes do not match its digest."""
    document, action, drawing = plan.document, plan.definition, Drawing(Budget(elements))
    others = json.loads(plan.canonical)
    for name in ("arguments", "facts", "expected"):
        del others[name]
    if document.sequence:  # Each page says in words where the plan stands in it.
        del others["sequence"]
    parts = [
        Place.of_arguments(document, action, passing.pinned(plan)),
        Place.of_values(document.facts, action),
        Place.of_values(document.expected, action),
        Place.of_values(others, None),
    ]
    arguments, facts, expected, rest = (_fields(each, drawing) for each in parts)
    return Contents(arguments, facts, expected, rest, unchecked_facts(plan))


def unchecked_facts(plan: Plan) -> list[str]:
    action = plan.definition
    names = action_steps.unchecked_facts(action, plan.document) if action else ()
    return [name for name in names if name in plan.document.facts]


def values(given: Mapping[str, Any], action: Action | None) -> SafeString:
    """Draw values that are not a plan's arguments, such as a provider's result."""
    return _fields(Place.of_values(given, action), Drawing(Budget()))


def changed_arguments(old: Plan, new: Plan) -> SafeString:
    # Another version may read the same arguments in other units, so they are shown bare.
    action = new.definition if old.document.version == new.document.version else None
    was, now = (Place.of_arguments(each.document, action) for each in (old, new))
    return mark_safe(changes.draw(was, now, Drawing(Budget())))


def changed_values(
    old: Mapping[str, Any], new: Mapping[str, Any], action: Action | None
) -> SafeString:
    was, now = (Place.of_values(each, action) for each in (old, new))
    return mark_safe(changes.draw(was, now, Drawing(Budget())))


def doubtful_sql(plan: Plan) -> list[tuple[str, int, sql.Statement]]:
    """List the statements that are dangerous or unread, each with its field and its number."""

    def find() -> list[tuple[str, int, sql.Statement]]:
        found = statements.within(Place.of_arguments(plan.document, plan.definition), Budget())
        doubtful = (each for each in found if each[2].dangers or each[2].kind == sql.NOT_UNDERSTOOD)
        return [(name[:80], number, statement) for name, number, statement in doubtful]

    # An open inbox asks this for each of its rows every few seconds.
    key = canonical.digest(f"{plan.digest} {hints.of(plan.definition).display}")
    return _doubtful_sql.get_or_set(key, find) or []


def _fields(place: Place, drawing: Drawing) -> SafeString:
    return mark_safe(drawing.fields(place) if place.value else "")
