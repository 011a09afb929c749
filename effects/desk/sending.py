"""Resumes sending for the desk and the `ledger` command, and says what came of it."""

from effects import canonical
from effects.desk import narration, unsent
from effects.ledger import pauses


def resume(contract_name: str, *, actor: str) -> tuple[str, bool]:
    """Return what to tell the operator, and whether it is a warning."""
    # PostgreSQL raises for a NUL, and `pauses.resume` has the better error.
    lifted = pauses.named(canonical.storable(contract_name))
    changed = pauses.resume(contract_name, actor=actor)
    expired = narration.expired(unsent.behind_pauses(lifted))
    said = narration.resumed(contract_name, changed, pauses.pauses_in_force())
    return f"{said} {expired}".strip(), bool(expired) or pauses.is_paused(contract_name)
