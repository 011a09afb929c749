"""JSON pointers (RFC 6901). Pure."""

import re
from typing import Any, Final

#: What a pointer finds where there is nothing. It differs from JSON's null.
ABSENT: Final[Any] = object()

_POINTER = re.compile(r"(/([^/~]|~[01])*)*")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


def is_pointer(text: str) -> bool:
    return _POINTER.fullmatch(text) is not None


def steps(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def at(value: Any, pointer: str) -> Any:
    """Return what a pointer points to, or `ABSENT`."""
    for step in steps(pointer):
        if isinstance(value, dict):
            value = value.get(step, ABSENT)
        elif isinstance(value, list) and _INDEX.fullmatch(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return ABSENT
    return value


def to(*names: str) -> str:
    """Build the pointer that has these steps."""
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)
