"""JSON that comes from outside: reading it, and comparing it. Pure."""

import json
import math
from typing import Any

from approvals.pointers import ABSENT
from effects import canonical


def parse(body: bytes) -> Any:
    """Parse JSON into a value that the ledger can store, or raise `ValueError`."""
    try:
        value = cleaned(json.loads(body.decode("utf-8-sig", "replace")))
    except RecursionError:
        raise ValueError("The JSON is nested too deeply.") from None
    canonical.encode(value)
    return value


def parse_loosely(text: str) -> Any:
    """Parse JSON in order to judge it. A part that `parse` would refuse, or other text, is None."""
    try:
        return _pruned(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _pruned(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict | list) and depth >= canonical.MAX_NESTING:
        return None
    if isinstance(value, dict):
        return {cleaned(key): _pruned(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_pruned(item, depth + 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else cleaned(value)


def cleaned(value: Any) -> Any:
    """Replace NULs and lone surrogates, which would keep a known outcome from being stored."""
    if isinstance(value, str):
        return canonical.storable(value)
    if isinstance(value, list):
        return [cleaned(item) for item in value]
    if isinstance(value, dict):
        return {cleaned(key): cleaned(item) for key, item in value.items()}
    return value


def same(first: object, second: object) -> bool:
    """Compare values and types: `1`, `1.0`, `"1"` and `true` all differ."""
    if first is ABSENT:
        return False
    return canonical.encode_trusted(first) == canonical.encode_trusted(second)
