"""Read the TOML files that people write: the policy and actions.toml. Pure."""

import difflib
import re
from collections.abc import Collection
from typing import Any, Self

import pydantic
import webencodings

from effects import validation
from effects.canonical import storable
from effects.errors import InvalidInput
from effects.text import visible

# None of these repeats the value, which could be a pasted secret.
_WORDING = {
    "bool_type": "must be true or false, without quotes",
    "dict_type": "must be a table",
    "float_type": "must be a number, without quotes",
    "int_type": "must be a whole number, without quotes",
    "list_type": "must be a list in square brackets",
    "model_type": "must be a table",
    "string_type": "must be text in quotes",
}


class Table(pydantic.BaseModel):
    """Base for a TOML table: no unknown key, and no value of a merely similar type."""

    model_config = pydantic.ConfigDict(strict=True, extra="forbid", frozen=True)

    @classmethod
    def read(cls, values: dict[str, Any]) -> Self:
        """Check the values, or raise an `InvalidInput` that names the key."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            fault = validation.first_fault(error, **_WORDING)
        raise InvalidInput(re.sub("^should", "must", fault.message), fault.field)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: object) -> object:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            require_known("key", key, known)
        return values

    def content(self, *without: str) -> dict[str, Any]:
        """Dump the table for a version digest. Without defaults, a new option changes no digest."""
        return self.model_dump(by_alias=True, exclude_defaults=True, exclude=set(without))


def require_known(kind: str, name: str, known: Collection[str], where: str | None = None) -> None:
    """Refuse a name that is not among the known ones, and suggest the nearest."""
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known) or 'none'}."
        raise InvalidInput(visible(f'unknown {kind} "{name}". {hint}'), where)


def longest_file(max_bytes: int) -> int:
    """Return the size of the longest allowed text if saved in UTF-16, with CRLF and a BOM."""
    return 4 * max_bytes + 2


def normalise(source: str | bytes, what: str, max_bytes: int) -> str:
    """Return the same text whichever editor saved it. `what` names the file in an error."""
    too_long = InvalidInput(f"{what} is longer than {max_bytes:,} bytes.")
    if len(source) > longest_file(max_bytes):
        raise too_long
    if isinstance(source, bytes):
        try:
            source = str(webencodings.decode(source, "utf-8", "strict")[0])
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InvalidInput(f"Line {line} is not UTF-8. Save the file as UTF-8.") from None
    if storable(source) != source:
        raise InvalidInput(f"{what} holds a NUL or a broken character. Save it as UTF-8.")
    # Text that was pasted into a form can begin with a BOM too.
    text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\n") + "\n"
    if len(text.encode()) > max_bytes:
        raise too_long
    return text
