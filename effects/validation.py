"""Turn a pydantic error into an `InvalidInput` that names the field. Pure."""

from typing import TYPE_CHECKING, Any

from effects.errors import InvalidInput
from effects.text import visible

if TYPE_CHECKING:  # `import effects` loads this module, and pydantic is slow to import.
    from pydantic import ValidationError

# The keys under which pydantic says what a rule asks for.
_DEMANDS = (
    *("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "expected"),
    *("expected_tags", "expected_schemes", "max_digits", "decimal_places", "whole_digits"),
)


class BrokenRule(InvalidInput):
    """A value breaks a rule of its schema. The message is for programs; a form words its own."""

    def __init__(
        self,
        message: str,
        field: str | None = None,
        rule: str = "",
        demand: Any = None,
        given: Any = None,
    ) -> None:
        super().__init__(message, field)
        self.rule = rule  # A keyword of JSON Schema, or a type of pydantic error.
        self.demand = demand  # What the rule asks for, such as the limit or the pattern.
        self.given = given


def first_fault(error: "ValidationError", root: str = "", **wording: str) -> InvalidInput:
    """Describe one fault. `wording` replaces the message for a type of pydantic error."""
    # An unknown field is often a misspelling of the one that is then missing.
    fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    fallback = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = {"missing": "is required", **wording}.get(fault["type"], fallback)
    context = fault.get("ctx", {})
    demand = next((context[key] for key in _DEMANDS if key in context), None)
    path = field_path(root, *fault["loc"])
    return BrokenRule(message, path, fault["type"], demand, fault["input"])


def field_path(root: str, *steps: str | int) -> str:
    """Join keys and indexes with dots. The keys are untrusted, so each is cut and escaped."""
    names = [visible(str(step)[:80]) for step in steps]
    return ".".join([root, *names] if root else names)
