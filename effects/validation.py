"""Turn a pydantic error into an `InvalidInput` that names the field. Pure."""

from typing import TYPE_CHECKING

from effects.errors import InvalidInput
from effects.text import visible

if TYPE_CHECKING:  # `import effects` loads this module, and pydantic is slow to import.
    from pydantic import ValidationError


def first_fault(error: "ValidationError", root: str = "", **wording: str) -> InvalidInput:
    """Describe one fault. `wording` replaces the message for a type of pydantic error."""
    # An unknown field is often a misspelling of the one that is then missing.
    fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    fallback = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = {"missing": "is required", **wording}.get(fault["type"], fallback)
    return InvalidInput(message, field_path(root, *fault["loc"]))


def field_path(root: str, *steps: str | int) -> str:
    """Join keys and indexes with dots. The keys are untrusted, so each is cut and escaped."""
    names = [visible(str(step)[:80]) for step in steps]
    return ".".join([root, *names] if root else names)
