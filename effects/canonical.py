"""Canonical bytes: UTF-8 JSON with sorted keys, no spaces and no ASCII escapes.

Integers are exact at any size, so this is not RFC 8785.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from effects.errors import InvalidInput
from effects.text import visible

MAX_NESTING = 32
# Python refuses to print an integer of over 4,300 digits; this stays well clear of that.
MAX_INTEGER_BITS = 4096

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ENCODER = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
)


class NotJSON(InvalidInput):
    """The bytes are not JSON at all."""

    code = "not_json"


class Rounded(float):
    """The float nearest to a number that was written with more digits than a float keeps."""

    text: str  # The number as it was written.


def encode(value: object, name: str = "") -> str:
    """Encode `value` canonically. Refuse what JSON cannot hold exactly, naming its path."""
    return _ENCODER.encode(_checked(value, name, 0))


def encode_trusted(value: object) -> str:
    """Encode a value whose every part has been checked already."""
    return _ENCODER.encode(value)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def parse(body: bytes) -> Any:
    """Read untrusted JSON, refusing whatever two parsers could read differently."""
    try:
        value = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_object, parse_float=_float)
    except UnicodeDecodeError as error:
        raise NotJSON(f"The text is not UTF-8 (at byte {error.start}).") from None
    except json.JSONDecodeError as error:
        raise NotJSON(
            f"The text is not JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        ) from None
    except RecursionError:
        raise InvalidInput(f"The JSON is nested deeper than {MAX_NESTING} levels.") from None
    except (ValueError, ArithmeticError):
        raise InvalidInput("The JSON holds a number with too many digits.") from None
    return _checked(value, "", 0)


def refuse_rounded(value: object, path: str = "") -> None:
    """Refuse a value in which `parse` had to change a number, naming its path."""
    if isinstance(value, Rounded):
        raise InvalidInput(f"has more digits than can be kept: it would become {value!r}", path)
    if isinstance(value, Mapping):
        for key, item in value.items():
            refuse_rounded(item, _child(path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            refuse_rounded(item, f"{path}[{index}]")


def storable(text: str) -> str:
    """Replace the characters that a database would refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


def differences(first: object, second: object, path: str) -> Iterator[str]:
    """Yield the paths at which two JSON values differ. `1`, `1.0` and `true` all differ."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in sorted(first.keys() | second.keys()):
            if key in first and key in second:
                yield from differences(first[key], second[key], _child(path, key))
            else:
                yield _child(path, key)
    elif _ENCODER.encode(first) != _ENCODER.encode(second):
        yield path


class _Repeated:
    """Stands in for the values of a repeated key until its path is known."""


def _float(text: str) -> float:
    number = float(text)
    # Languages print a float in the fewest digits that identify it, or else in 17.
    if Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
        return number
    rounded = Rounded(number)
    rounded.text = text
    return rounded


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = _Repeated() if key in result else value
    return result


def _child(path: str, key: str) -> str:
    if not key.isidentifier() or len(key) > 80 or not key.isascii():
        key = visible(storable(key[:80]))
    return f"{path}.{key}" if path else key


def _checked(value: object, path: str, depth: int) -> object:
    if isinstance(value, str):
        if found := _UNSTORABLE.search(value):
            what = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
            raise InvalidInput(f"contains {what}", path)
        return value
    if value is None:
        return value
    if isinstance(value, int):
        if value.bit_length() > MAX_INTEGER_BITS:
            raise InvalidInput("has too many digits", path)
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidInput("must be a finite number, not NaN or infinity", path)
        return value
    if isinstance(value, _Repeated):
        raise InvalidInput("is given more than once", path)
    if not isinstance(value, dict | list | tuple | Mapping):
        raise InvalidInput(f"is a {type(value).__name__}, which JSON cannot hold", path)
    if depth >= MAX_NESTING:
        raise InvalidInput(f"is nested deeper than {MAX_NESTING} levels", path)
    if isinstance(value, list | tuple):
        return [_checked(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    result = {}
    for key, item in value.items():
        if not isinstance(key, str):
            raise InvalidInput(f"has a key that is not text ({key!r})", path)
        child = _child(path, key)
        _checked(key, child, depth)
        result[key] = _checked(item, child, depth + 1)
    return result
