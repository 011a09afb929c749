"""Lifts pauses and ends rests for the desk and the `ledger` command, and says what came of it."""

from effects import canonical, registry, seam
from effects.desk import narration, unsent
from effects.ledger import holdups, pauses, rests


def resume(contract_name: str, *, actor: str) -> tuple[str, bool]:
    """Return what to tell the operator, and whether it is a warning."""
    # PostgreSQL raises for a NUL, and `pauses.resume` has the better error.
    lifted = pauses.named(canonical.storable(contract_name))
    changed = pauses.resume(contract_name, actor=actor)
    expired = narration.expired(unsent.behind_pauses(lifted))
    said = narration.resumed(contract_name, changed, pauses.pauses_in_force())
    return f"{said} {expired}".strip(), bool(expired) or pauses.is_paused(contract_name)


def end_rest(destination: str, *, actor: str) -> str:
    """End the destination's rest. Returns what to tell the operator, or "" if it had none."""
    rest = rests.find(destination)
    if rest is None or not rests.end(destination, actor=actor):
        return ""
    said = f"The rest of {destination} has ended. If it goes on failing, it will rest again."
    return f"{said} {narration.expired(unsent.behind_rest(rest))}".strip()


def destinations_of(contract_name: str) -> list[str]:
    found = registry.registrations.items()
    destinations = {each.destination for (name, _), each in found if name == contract_name}
    return sorted(filter(None, destinations))


def rests_in_words() -> list[str]:
    now, in_force = seam.now(), rests.in_force()
    return [narration.resting(each.destination, holdups.until(each, now)) for each in in_force]
