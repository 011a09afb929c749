"""Digest the value of a business key. The digests are stored, so they must never change. Pure."""

from collections.abc import Iterable, Mapping

from approvals.policy.rules import plain_spelling
from effects import canonical


def by_name(action: str, parts: Mapping[str, object], *, exact: bool) -> str:
    """Digest named parts, in any order. `5`, `5.0` and `"5"` are the same part."""
    spelled = {name: _spelled(part, exact) for name, part in parts.items()}
    return canonical.digest(canonical.encode({"action": action, "exact": exact, "key": spelled}))


def by_place(action: str, parts: Iterable[object]) -> str:
    """Digest parts without their names, as `Plan.business_key` has since the first release."""
    spelled = [plain_spelling(part) if isinstance(part, str | int) else part for part in parts]
    return canonical.digest(canonical.encode({"action": action, "arguments": spelled}))


def _spelled(part: object, exact: bool) -> object:
    if isinstance(part, float) and part.is_integer():
        part = int(part)
    if not isinstance(part, str | int | float):
        return part
    # A provider may take `inv-42` for `INV-42`, so another spelling is the same key.
    return str(part) if exact else plain_spelling(str(part))
