"""Find out whether the people who are left can finish a chain. Pure.

Each person counts in one stage only, so this matches people to the missing approvals. Where several
stages each need several groups, it can miss a chain that nobody can finish. It never reports one
that somebody can.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from approvals.authority.chain import Chain, Need, Progress

Place = frozenset[Any]  # One missing approval, as the owners of the seats that could give it.


def find(
    chain: Chain, expires_at: datetime, *, without: Collection[Any] = (), first: int = 0
) -> tuple[Progress, Need] | None:
    """Return a stage and a need of it that cannot be met, from the `first` remaining stage on."""
    earlier: list[Place] = []
    for stage in chain.remaining[first:]:
        fallback = stage.fallback if stage.can_escalate(chain.now, expires_at) else ()
        choices = []
        for need in stage.needs:
            owners = frozenset(s.owner for s in (*need.seats, *fallback) if not s.is_of(without))
            choices.append([owners] * need.missing)
            if not _can_be_filled(earlier + choices[-1]):
                return stage, need
        earlier += min(choices, key=lambda places: len(places[0]) - len(places))
    return None


def _can_be_filled(places: Sequence[Place]) -> bool:
    """Say whether each place can have a person of its own, by Kuhn's method of matching."""
    taken: dict[Any, Place] = {}

    def fill(place: Place, tried: set[Any]) -> bool:
        for person in sorted(place, key=taken.__contains__):
            if person not in tried:
                tried.add(person)
                if person not in taken or fill(taken[person], tried):
                    taken[person] = place
                    return True
        return False

    return all(fill(place, set()) for place in places if len(place) < len(places))
