"""What is known of a place in a plan's arguments, from the action's schema and its hints."""

from collections.abc import Iterable
from functools import cached_property

from approvals import hints, pointers, traits
from approvals.actions import Action
from approvals.hints import Display, Hints, Lines
from approvals.schema_parts import Schema, SchemaPart

_NO_DISPLAY = Display()


class Shape:
    """One place in the arguments. All items of a list share a shape, unless a hint names one."""

    def __init__(
        self, action: Action | None, part: SchemaPart, path: tuple[str, ...], declared: Hints
    ) -> None:
        self.action, self.path, self._part, self._hints = action, path, part, declared
        self._children: dict[tuple[str, bool], Shape] = {}

    @classmethod
    def of(cls, action: Action | None) -> "Shape":
        """Return the shape of an action's arguments. With no action, nothing is known of them."""
        return cls(action, SchemaPart.root(action.schema() if action else {}), (), hints.of(action))

    @classmethod
    def bare(cls, action: Action | None) -> "Shape":
        """Return a shape with no schema and no hints, for facts and results."""
        return cls(action, SchemaPart.root({}), (), Hints())

    @property
    def schema(self) -> Schema:
        return self._part.schema

    @property
    def title(self) -> str:
        return self._part.title

    @property
    def nullable(self) -> bool:
        return self._part.nullable

    def ordered(self, names: Iterable[str]) -> list[str]:
        return self._part.ordered(names)

    def member(self, name: str) -> "Shape":
        return self._child(name, is_item=False)

    def item(self, index: int | None = None) -> "Shape":
        return self._child(str(index) if str(index) in self._named else hints.ANY, is_item=True)

    @cached_property
    def display(self) -> Display:
        found = (each for at, each in self._hints.display.items() if self._is_at(at))
        return next(found, _NO_DISPLAY)

    @cached_property
    def lines(self) -> Lines | None:
        """The action's lines, if this is their list."""
        lines = self._hints.lines
        return lines if lines and self._is_at(lines.at) else None

    @property
    def is_the_amount(self) -> bool:
        return bool(self.action and self.action.money and self.path == self.action.money[:1])

    def currency_names(self, name: str) -> tuple[str, ...]:
        """Name the fields, beside or above a value of this name, that may state its currency."""
        if self.is_the_amount:  # Its action says which.
            return ()
        stem = name.removesuffix("_minor")
        own = (f"{stem}_currency", f"{stem.removesuffix('amount')}currency")
        return (*own, *hints.CURRENCY_NAMES)

    @cached_property
    def in_the_amounts_units(self) -> bool:
        """Whether this is the action's amount, a line's price, or hinted to be money like them."""
        lines = self._hints.lines
        is_price = bool(lines and self._is_at(f"{lines.at}/*{pointers.to(lines.price)}"))
        return is_price or self.display.money is True or self.is_the_amount

    @cached_property
    def money(self) -> bool:
        """Whether this is money in ISO minor units, by a hint or by a name that ends in _minor."""
        if self.action is None or not traits.of(self.action).money_is_minor:
            return False
        by_name = bool(self.path) and self.path[-1].endswith("_minor")
        return by_name or self.in_the_amounts_units or bool(self.display.money)

    @cached_property
    def _named(self) -> set[str]:
        """The keys and indexes that hints name one level below this place."""
        targets = [*self._hints.display, *([self._hints.lines.at] if self._hints.lines else [])]
        depth = len(self.path)
        return {steps[depth] for steps in map(pointers.steps, targets) if len(steps) > depth}

    def _child(self, step: str, *, is_item: bool) -> "Shape":
        if (step, is_item) not in self._children:
            part = self._part.item() if is_item else self._part.member(step)
            self._children[step, is_item] = Shape(
                self.action, part, (*self.path, step), self._hints
            )
        return self._children[step, is_item]

    def _is_at(self, pointer: str) -> bool:
        return self.is_at(pointers.steps(pointer))

    def is_at(self, steps: list[str]) -> bool:
        return len(steps) == len(self.path) and all(
            step in (hints.ANY, own) for step, own in zip(steps, self.path, strict=True)
        )
