"""Stand-ins: for a time, one person may decide what an absent approver may."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db.models import QuerySet

from approvals import history
from approvals.administration import changes
from approvals.administration.actors import Actor
from approvals.administration.changes import Change
from approvals.event_types import GatewayEvent
from approvals.models import StandIn
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role

MAX_DAYS = 366  # For longer, give the role itself.


@dataclass(frozen=True)
class Entry:
    """A row of the list of stand-ins."""

    stand_in: StandIn
    last_moment: datetime
    has_begun: bool
    obstacle: Refused | None  # Why it gives no authority, whatever its days are.


def entries(listed: Iterable[StandIn], now: datetime) -> list[Entry]:
    return [
        Entry(
            each,
            history.last_moment(each.ends_at),
            each.starts_at <= now,
            _obstacle(each.person, each.absent),
        )
        for each in listed
    ]


def current(now: datetime) -> QuerySet[StandIn]:
    """Return the stand-ins that have neither ended nor been cancelled."""
    unfinished = StandIn.objects.filter(cancelled_at=None, ends_at__gt=now)
    return unfinished.select_related("person", "absent").order_by("starts_at", "id")


def add(
    person: User, absent: User, starts_at: datetime, ends_at: datetime, *, actor: Actor
) -> StandIn:
    """Name a stand-in from `starts_at`, or now if that is later, until just before `ends_at`."""
    with changes.begin(absent, actor) as change:
        person.refresh_from_db()
        starts_at = max(starts_at, change.now)
        _check_people(person, absent)
        if ends_at <= starts_at:
            raise InvalidInput("The stand-in must end after it starts, and in the future.")
        if ends_at - starts_at > timedelta(days=MAX_DAYS):
            raise InvalidInput("A stand-in lasts a year at most. For longer, give the role itself.")
        overlap = current(starts_at).filter(person=person, absent=absent, starts_at__lt=ends_at)
        if overlap.exists():
            raise Refused(
                "already_standing_in",
                f"{person.get_username()} already stands in for {absent.get_username()} "
                "during some of that time.",
            )
        stand_in = StandIn.objects.create(
            person=person, absent=absent, starts_at=starts_at, ends_at=ends_at
        )
        _record(change, GatewayEvent.STAND_IN_NAMED, stand_in)
    return stand_in


def cancel(stand_in: StandIn, *, actor: Actor) -> bool:
    """End a stand-in, so their approvals of unsent plans stop counting. False if already over."""
    with changes.begin(stand_in.absent, actor, at_once=True) as change:
        running = StandIn.objects.filter(id=stand_in.id, cancelled_at=None, ends_at__gt=change.now)
        if cancelled := bool(running.update(cancelled_at=change.now)):
            _record(change, GatewayEvent.STAND_IN_CANCELLED, stand_in)
    return cancelled


def _check_people(person: User, absent: User) -> None:
    if person.pk == absent.pk:
        raise InvalidInput("Nobody can stand in for themselves.")
    if obstacle := _obstacle(person, absent):
        raise obstacle


def _obstacle(person: User, absent: User) -> Refused | None:
    if not person.is_active:
        return Refused("person_inactive", f"{person.get_username()} is deactivated.")
    if not (absent.is_active and absent.groups.filter(name=Role.APPROVER.group_name).exists()):
        return Refused("not_an_approver", f"{absent.get_username()} is not an active approver.")
    return None


def _record(change: Change, event_type: GatewayEvent, stand_in: StandIn) -> None:
    change.record(
        event_type,
        stand_in=stand_in.id,
        person=stand_in.person.get_username(),
        absent=stand_in.absent.get_username(),
        starts_at=stand_in.starts_at,
        ends_at=stand_in.ends_at,
    )
    change.review_plans()
