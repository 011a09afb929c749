"""Reads what holds back a contract's sends now: a pause, or the rest of its destination."""

from dataclasses import dataclass
from datetime import datetime

from effects import registry, seam, sql
from effects.ledger import rests
from effects.models import Rest

# One statement, because every claim needs it, and every answer about an approved plan.
_STATEMENT = (
    "SELECT EXISTS (SELECT 1 FROM effects_pause WHERE contract_name IN ('', %s)), "
    "EXISTS (SELECT 1 FROM effects_rest WHERE destination = %s AND since IS NOT NULL)"
)


@dataclass(frozen=True)
class Holdup:
    paused: bool = False
    resting: bool = False
    until: datetime | None = None  # When the rest ends. None while a call tries the destination.


def read(name: str, destination: str | None) -> tuple[bool, Rest | None]:
    """Return whether the contract is paused, and the rest that no send has yet ended, if any."""
    [(paused, has_rest)] = sql.query(_STATEMENT, [name, destination])
    return bool(paused), rests.find(destination) if has_rest else None


def of(name: str, version: str) -> Holdup:
    registration = registry.find(name, version)
    if registration and not registration.pausable:
        return Holdup()
    paused, rest = read(name, registration.destination if registration else None)
    if rest is None:
        return Holdup(paused)
    now = seam.now()
    return Holdup(paused, rest.holds_at(now), until(rest, now))


def until(rest: Rest, now: datetime) -> datetime | None:
    return rest.until if now < rest.until else None


def actions_at(destination: str) -> list[str]:
    """Name the registered contracts that call the destination."""
    found = registry.registrations.items()
    return sorted({name for (name, _), each in found if each.destination == destination})
