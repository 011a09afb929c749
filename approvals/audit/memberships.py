"""Who was active, and in which roles and groups, according to the `people` stream. Pure."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from approvals.audit.hash_chain import Link
from approvals.event_types import GatewayEvent
from effects.web.roles import Role

#: What a person can hold and lose, worded to follow "was": `ACTIVE`, `in_role` or `in_group`.
Standing = str

ACTIVE = "active"


def in_role(name: str) -> Standing:
    return f"an {name}"


def in_group(name: str) -> Standing:
    roles = {role.group_name: role for role in Role}
    return in_role(roles[name]) if name in roles else f"in the group {name}"


@dataclass
class _Person:
    added: bool = False
    active: bool = True
    membership: frozenset[Standing] = frozenset()
    timeline: list[tuple[str, frozenset[Standing]]] = field(default_factory=list)

    @property
    def held(self) -> frozenset[Standing]:
        return self.membership | {ACTIVE} if self.active else frozenset()


class Memberships:
    def __init__(self) -> None:
        self._people: defaultdict[str, _Person] = defaultdict(_Person)

    def apply(self, link: Link) -> Collection[Standing]:
        """Apply an event that adds or changes a person, and return what they lost by it."""
        person = self._people[link.data["person"]]
        before = person.held
        if link.type in (GatewayEvent.PERSON_ADDED, GatewayEvent.MEMBERSHIP_CHANGED):
            roles, groups = map(in_role, link.data["roles"]), map(in_group, link.data["groups"])
            person.membership = frozenset([*roles, *groups])
            person.added |= link.type == GatewayEvent.PERSON_ADDED
        else:
            person.active = link.type == GatewayEvent.PERSON_REACTIVATED
        person.timeline.append((link.at, person.held))
        return before - person.held

    def is_complete(self, name: str) -> bool:
        """Say whether the stream has the person from the start. It lacks a host project's users."""
        return self._people[name].added

    def held(self, name: str, standing: Standing, since: str, until: str) -> bool:
        """Say whether the person had that standing without a break between the two times."""
        timeline = self._people[name].timeline
        before = [standing in held for at, held in timeline if at < since][-1:]
        at_the_start = [standing in held for at, held in timeline if at == since]
        # Of two events in one clock tick, either may have come first.
        if since == until:
            return any(before + at_the_start)
        meanwhile = [standing in held for at, held in timeline if since < at < until]
        return any((before + at_the_start)[-1:]) and all(meanwhile)
