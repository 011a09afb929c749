"""Reads what holds back a contract's sends now: a pause, or the rest of its destination.

This is for pages and answers. No decision of the ledger reads it.
"""

from dataclasses import dataclass
from datetime import datetime

from effects import registry, seam, sql
from effects.models import Rest

# One statement, because every answer about an approved plan needs it.
_STATEMENT = (
    "SELECT EXISTS (SELECT 1 FROM effects_pause WHERE contract_name IN ('', %s)), "
    "since, safe_at, risky_at, trial_until "
    "FROM (SELECT 1) AS one LEFT JOIN effects_rest ON destination = %s"
)
_TIMES = ("since", "safe_at", "risky_at", "trial_until")


@dataclass(frozen=True)
class Holdup:
    paused: bool = False
    resting: bool = False
    until: datetime | None = None  # When the rest ends. None while a call tries the destination.


def of(name: str, version: str) -> Holdup:
    registration = registry.find(name, version)
    [(paused, *times)] = sql.query(_STATEMENT, [name, registration and registration.destination])
    if times[0] is None:
        return Holdup(bool(paused))
    rest = Rest(**{key: time and sql.aware(time) for key, time in zip(_TIMES, times, strict=True)})
    now = seam.now()
    return Holdup(bool(paused), rest.holds_at(now), until(rest, now))


def until(rest: Rest, now: datetime) -> datetime | None:
    return rest.until if now < rest.until else None


def actions_at(destination: str) -> list[str]:
    """Name the registered contracts that call the destination."""
    found = registry.registrations.items()
    return sorted({name for (name, _), each in found if each.destination == destination})
