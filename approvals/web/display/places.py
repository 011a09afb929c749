"""A value at its place in a plan, and what that place says about it: money, or a language."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from approvals import hints, pointers, references, totals, traits
from approvals.actions import Action
from approvals.plans import PlanDocument
from approvals.pointers import ABSENT
from approvals.references import Reference
from approvals.web.display import languages
from approvals.web.display.shapes import Shape
from effects.errors import InvalidInput
from effects.money import format_money, is_currency

_OLD_AND_NEW = {"old": "new", "before": "after", "original": "modified", "search": "replace"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


@dataclass(frozen=True)
class Context:
    """What the values of one plan share."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    amount_minor: int | None = None
    currency: str | None = None
    minor_per_unit: Fraction | None = None
    is_background: bool = False  # These values are not what is asked for.


@dataclass(frozen=True)
class Taken:
    """Stands in the arguments for a value that comes from an earlier step's result."""

    reference: Reference
    passed: Any  # ABSENT until the plan is admitted with it.


@dataclass(frozen=True, slots=True)
class Place:
    name: str  # An item has the name of its list.
    value: Any  # With the provider's defaults.
    given: Any  # As the plan has it, or ABSENT.
    shape: Shape
    context: Context
    parent: "Place | None" = None
    index: int | None = None

    @classmethod
    def of_arguments(
        cls, plan: PlanDocument, action: Action | None, passed: Mapping[str, Any] | None = None
    ) -> "Place":
        context = Context(plan.arguments, plan.facts)
        with suppress(InvalidInput):  # An earlier plan may not suit this version of the action.
            complete = dict(traits.of(action).with_defaults(plan.arguments))
            context = Context(complete, plan.facts)
            if action and (amount := action.amount_of(complete)):
                scale = totals.minor_per_unit(action, complete)
                context = Context(complete, plan.facts, *amount, scale)
        taken = {r.at: Taken(r, (passed or {}).get(r.at, ABSENT)) for r in plan.references}
        arguments = references.filled(context.arguments, taken) if taken else context.arguments
        return cls("", arguments, plan.arguments, Shape.of(action), context)

    @classmethod
    def of_values(cls, values: Mapping[str, Any], action: Action | None) -> "Place":
        """Take values that no schema describes, such as facts or a provider's result."""
        return cls("", dict(values), values, Shape.bare(action), Context(is_background=True))

    def member(self, name: str) -> "Place":
        given = self.given.get(name, ABSENT) if isinstance(self.given, Mapping) else ABSENT
        value = self.value.get(name, ABSENT)
        return Place(name, value, given, self.shape.member(name), self.context, self)

    def members(self) -> list["Place"]:
        return [self.member(name) for name in self.shape.ordered(self.value)]

    def item(self, index: int) -> "Place":
        given = self.given[index] if isinstance(self.given, list) else ABSENT
        shape = self.shape.item(index)
        return Place(self.name, self.value[index], given, shape, self.context, self, index)

    def children(self) -> list["Place"]:
        if isinstance(self.value, list):
            return [self.item(index) for index in range(len(self.value))]
        return self.members() if isinstance(self.value, dict) else []

    @property
    def number(self) -> int:
        """An item's place in its list, counted from 1."""
        return (self.index or 0) + 1

    @property
    def is_default(self) -> bool:
        """Whether the plan leaves it out, and the provider will assume it."""
        left_out = self.given is ABSENT and self.value is not ABSENT
        return left_out and self.parent is not None and self.parent.given is not ABSENT

    def money(self) -> str | None:
        """Write the value as an amount, if it is known to be one and comes to whole minor units."""
        shape, context = self.shape, self.context
        if not (shape.money or shape.in_the_amounts_units) or not (currency := self._currency()):
            return None
        if self.in_minor_units:
            return format_money(self.value, currency) if type(self.value) is int else None
        number, scale = hints.number(self.value), context.minor_per_unit
        if number is not None and scale and shape.in_the_amounts_units:
            minor = number * scale
            if currency == context.currency and minor.denominator == 1:
                return format_money(int(minor), currency)
        return None

    @property
    def in_minor_units(self) -> bool:
        return self.shape.money and self.context.minor_per_unit in (None, 1)

    def language(self) -> str | None:
        """Name a text's language: by a hint, by the file that it is for, or by its SQL."""
        if declared := self.shape.display.code:
            return declared
        if self.shape.schema.get("contentMediaType") == "application/sql":
            return "sql"
        found = (each.get(name) for each in self._objects_around() for name in languages.FILE_NAMES)
        path = next((each for each in found if isinstance(each, str)), "")
        is_a_block = "\n" in self.value or self.replaces() is not None
        return languages.guess(self.value, self.name, path, is_a_block=is_a_block)

    def replaces(self) -> tuple[str, str] | None:
        """Return the name and the text of what this text takes the place of, if anything."""
        if not isinstance(self.value, str):
            return None
        if target := self.shape.display.diff:
            if target.startswith(hints.FACT):
                old = self.context.facts.get(target.removeprefix(hints.FACT))
            else:
                old = pointers.at(self.context.arguments, self._with_own_indexes(target))
            return (target, old) if isinstance(old, str) else None
        sibling = self.old_sibling()
        return (sibling.name, sibling.value) if sibling else None

    def old_sibling(self) -> "Place | None":
        """Find the member of the same object that this text replaces: `oldText` for `newText`."""
        parent, target = self.parent, self.shape.display.diff
        if not (isinstance(self.value, str) and parent and isinstance(parent.value, dict)):
            return None
        if self.money():
            return None
        # On one line, `before` and `after` are more often the ends of a range.
        names = _older_names(self.name, _OLD_AND_NEW if "\n" in self.value else {"old": "new"})
        if target:
            steps = [] if target.startswith(hints.FACT) else pointers.steps(target)
            names = steps[-1:] if steps and parent.shape.is_at(steps[:-1]) else []
        found = (name for name in names if isinstance(parent.value.get(name), str))
        return next((parent.member(name) for name in found if name != self.name), None)

    def _with_own_indexes(self, pointer: str) -> str:
        """Replace each `*` by the step that leads to this value."""
        own: list[str] = []
        place = self
        while place.parent:
            own.insert(0, place.name if place.index is None else str(place.index))
            place = place.parent
        steps = pointers.steps(pointer)
        pairs = zip(steps, [*own, *steps], strict=False)
        return pointers.to(*(taken if step == hints.ANY else step for step, taken in pairs))

    def _currency(self) -> str | None:
        """Find the currency that a hint or the nearest field states, or else the plan's."""
        declared, found = self.shape.display.money, self.context.currency
        if isinstance(declared, str):
            at = None if is_currency(declared) else self._with_own_indexes(declared)
            found = pointers.at(self.context.arguments, at) if at else declared
        else:
            found = next(self._currencies_around(), found)
        return found.upper() if isinstance(found, str) and is_currency(found.upper()) else None

    def _currencies_around(self) -> Iterator[Any]:
        stem, names = self.name.removesuffix("_minor"), self.shape.currency_names(self.name)
        for members in self._objects_around():
            if f"{stem}_major" in members:  # A version number.
                yield None
            yield from (members[name] for name in names if name in members)

    def _objects_around(self) -> Iterator[dict[str, Any]]:
        """Yield each object that holds this value, the nearest first."""
        place = self.parent
        while place:
            if isinstance(place.value, dict):
                yield place.value
            place = place.parent


def _older_names(name: str, pairs: Mapping[str, str]) -> list[str]:
    """Spell the names that an old value would have beside a new one of this name."""
    return [
        name[: word.start()] + _in_case_of(word[0], old) + name[word.end() :]
        for word in _WORD.finditer(name[:80])
        for old, new in pairs.items()
        if word[0].lower() == new
    ]


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.capitalize() if model.istitle() else word
