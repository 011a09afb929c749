"""What an action may declare about how its plans are shown and warned about. Pure.

No hint changes what is sent, so none is part of an action's version. `Action` has no defaults for
them, because a subclass may use one of these names for a member of its own.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, Self, TypeVar

import pydantic
from pygments.lexers import find_lexer_class_by_name
from pygments.util import ClassNotFound

from approvals import pointers
from approvals.plans import PlanDocument
from approvals.schema_parts import SchemaPart
from approvals.tomlfiles import Table, require_known
from effects import redaction
from effects.errors import InvalidInput
from effects.money import is_currency

#: In a pointer, it stands for every item of a list and every member of an object.
ANY = "*"
#: Begins the name of a fact, where a hint may name either an argument or a fact.
FACT = "facts."
CURRENCY_NAMES = ("currency", "currency_code", "currencyCode")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_DECIMAL = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_WARNS = "counterfoil_warning"

logger = logging.getLogger(__name__)
M = TypeVar("M", bound=Callable[..., Any])


def _pointer(text: str) -> str:
    if not (text and pointers.is_pointer(text)):
        raise ValueError('must be a JSON pointer into the arguments, such as "/lines"')
    return text


Pointer = Annotated[str, pydantic.AfterValidator(_pointer)]


class Display(Table):
    """How one value is shown."""

    #: True for the action's currency. Or else an ISO code, or a pointer to one.
    money: bool | str = False
    #: A language, by one of the names that Pygments has for it.
    code: str | None = None
    #: What the value replaces: a pointer to another argument, or `facts.NAME`.
    diff: str | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.money, str) and not is_currency(self.money):
            _pointer(self.money)
        if self.diff is not None and not self.diff.startswith(FACT):
            _pointer(self.diff)
        if self.code is not None and self.code != "sqlite":  # Pygments has no lexer of its own.
            try:
                find_lexer_class_by_name(self.code)
            except ClassNotFound:
                raise ValueError("names no language that Pygments knows, such as sql") from None
        if self.money and (self.code or self.diff):
            raise ValueError("cannot be money, and code or a diff too")
        return self


class Lines(Table):
    """A list whose items add up to the plan's amount. Prices are in the amount's units."""

    at: Pointer
    price: str
    quantity: str | None = None

    def value_of(self, line: object, currency: str | None) -> Fraction | None:
        """Multiply a line's quantity and price, if both are numbers and it is in this currency."""
        if not isinstance(line, dict):
            return None
        if any(str(line.get(name) or currency).upper() != currency for name in CURRENCY_NAMES):
            return None
        quantity = 1 if self.quantity is None else number(line.get(self.quantity))
        price = number(line.get(self.price))
        return None if quantity is None or price is None else quantity * price

    def sum_of(self, arguments: Mapping[str, Any], currency: str | None) -> Fraction | None:
        """Add up the lines exactly. Return None if there are none, or one cannot be read."""
        lines = pointers.at(arguments, self.at)
        values = (
            [self.value_of(line, currency) for line in lines] if isinstance(lines, list) else []
        )
        known = [value for value in values if value is not None]
        return sum(known, Fraction()) if known and len(known) == len(values) else None


class Hints(Table):
    headline: str | None = None
    display: dict[Pointer, Display] = {}
    lines: Lines | None = None
    #: The facts that hold the payee's name and account.
    payee_name: str | None = None
    payee_account: str | None = None
    #: The argument that holds the payee's own number, such as an invoice's.
    reference: str | None = None

    def targets(self) -> Iterator[str]:
        """Yield each pointer and `facts.NAME` that the hints rely on."""
        for name in PLACEHOLDER.findall(self.headline or ""):
            yield target_of(name)
        for pointer, display in self.display.items():
            others = [each for each in (display.diff, display.money) if isinstance(each, str)]
            for each in (pointer, *others):
                if not is_currency(each):
                    yield each
        if lines := self.lines:
            for name in filter(None, (lines.price, lines.quantity)):
                yield f"{lines.at}/{ANY}{pointers.to(name)}"
        for name in filter(None, (self.payee_name, self.payee_account)):
            yield FACT + name
        if self.reference:
            yield pointers.to(self.reference)


_NONE = Hints()


def declared_by(action: object) -> dict[str, Any]:
    """Return the action's members that have a hint's name, other than methods and properties."""
    members = {
        name: vars(action).get(name, getattr(type(action), name, None))
        for name in Hints.model_fields
    }
    return {name: each for name, each in members.items() if isinstance(each, str | dict | Lines)}


def of(action: object) -> Hints:
    """Read an action's hints. A member of another shape is the action's own, and is left out."""
    usable = {}
    for name, value in declared_by(action).items() if action else ():
        with suppress(InvalidInput):
            usable[name] = getattr(Hints.read({name: value}), name)
    return Hints.model_construct(**usable) if usable else _NONE


def warning(method: M) -> M:
    """Mark an action's method as a warning: it takes a plan, and returns or yields sentences."""
    setattr(method, _WARNS, True)
    return method


def own_warnings(action: object, plan: PlanDocument) -> list[str]:
    """Ask the action for its warnings. One that fails is a warning too."""
    members = {k: v for owner in reversed(type(action).__mro__) for k, v in vars(owner).items()}
    found: list[str] = []
    for name, member in members.items():
        if getattr(member, _WARNS, None) is True:
            try:
                said = member(action, plan) or ()
                found += [said] if isinstance(said, str) else map(str, said)
            except Exception as error:
                logger.error("%s of %s failed: %s", name, plan.action, redaction.describe(error))
                found.append(f"The action's check {name} failed, so it may have missed something.")
    return found


def require_target(
    target: str, schema: Mapping[str, Any], facts: Collection[str] | None, where: str
) -> None:
    """Refuse a pointer that leaves the schema, or a fact that is not among `facts`, if known."""
    if target.startswith(FACT):
        if facts is not None:
            require_known("fact", target.removeprefix(FACT), facts, where)
        return
    part = SchemaPart.root(schema)
    for step in pointers.steps(target):
        if step != ANY and (part.names or part.is_root):
            require_known("argument", step, part.names, where)
        part = part.item() if part.is_list else part.member(step)


def target_of(placeholder: str) -> str:
    """Turn `name` or `arguments.name` into a pointer. `facts.NAME` stays as it is."""
    if placeholder.startswith(FACT):
        return placeholder
    return pointers.to(placeholder.removeprefix("arguments."))


def number(value: object) -> Fraction | None:
    """Read a JSON number, or a plain decimal in text, as it is written."""
    if type(value) is int:
        return Fraction(value)
    if isinstance(value, float) or (isinstance(value, str) and _DECIMAL.fullmatch(value)):
        return Fraction(str(value))
    return None
