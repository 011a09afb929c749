"""Who holds which seats, and from which of them a person may decide a plan.

A seat is one approver's authority. A person holds their own, and those of the absent approvers
whom they stand in for.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from approvals.authority import accounts, chain_wording
from approvals.authority.chain import Chain, Seat
from approvals.models import Plan, StandIn
from approvals.policy.stages import Decider, Stage
from effects import seam
from effects.errors import Refused
from effects.web.roles import Role

Seats = Mapping[Any, set[str]]  # The groups of each approver, by primary key.


def stand_ins(now: datetime) -> QuerySet[StandIn]:
    return StandIn.objects.filter(cancelled_at=None, starts_at__lte=now, ends_at__gt=now)


def seats(person: User, now: datetime) -> Seats:
    """Find the seats that this person holds now, their own first.

    They are read each time, since a role can be lost while a page is open.
    """
    people = accounts.active()
    if not people.filter(pk=person.pk).exists():
        return {}
    absent = stand_ins(now).filter(person=person).order_by("id").values_list("absent", flat=True)
    groups: dict[Any, set[str]] = {key: set() for key in (person.pk, *absent)}
    for key, group in people.filter(pk__in=groups).values_list("pk", "groups__name"):
        groups[key].add(group)
    return {key: names for key, names in groups.items() if Role.APPROVER.group_name in names}


def roster(stages: Iterable[Stage], subject: Any, now: datetime) -> list[Seat]:
    """List every seat that could bear on these stages, now or once a stand-in begins."""
    wanted, for_admins = Q(pk__in=[]), False
    for stage in stages:
        if stage.role is Decider.SUBJECT:
            wanted |= Q(pk=subject)
        else:
            groups = [*(stage.groups or [Role(stage.role).group_name]), stage.fallback_group]
            wanted |= Q(groups__name__in=list(filter(None, groups)))
        if stage.role is Decider.ADMIN:
            wanted, for_admins = wanted | Q(is_superuser=True), True
    # Through a subquery: the filter's own join would yield the wanted groups and no others.
    owners = (
        accounts.active()
        .filter(pk__in=accounts.active().filter(wanted).values("pk"))
        .order_by("pk")
    )
    username = get_user_model().USERNAME_FIELD
    names: dict[Any, str] = {}
    held: defaultdict[Any, set[str]] = defaultdict(set)
    for key, name, group, root in owners.values_list(
        "pk", username, "groups__name", "is_superuser"
    ):
        names[key] = name
        held[key].update(
            filter(None, [group, Role.ADMIN.group_name if for_admins and root else None])
        )
    own = {key: Seat(key, key, frozenset(held[key]), name) for key, name in names.items()}
    named = StandIn.objects.filter(cancelled_at=None, ends_at__gt=now, person__is_active=True)
    rows = named.order_by("id").values_list(
        "person", "absent", f"person__{username}", "starts_at", "ends_at"
    )
    lent = [
        Seat(holder, owner, own[owner].groups, f"{name} (for {names[owner]})", *period)
        for holder, owner, name, *period in rows
        if owner in own
    ]
    return [*own.values(), *lent]


def stands_in(person: User) -> bool:
    """Say whether someone who is no approver holds a seat now. For most, that takes one query."""
    now = seam.now()
    return stand_ins(now).filter(person=person).exists() and bool(seats(person, now))


def amenders(plan: Plan) -> set[Any]:
    """Find everyone who amended this plan or a predecessor."""
    found = set()
    while plan.predecessor:
        found.add(plan.amended_by_id)
        plan = plan.predecessor
    return found


def seat_to_approve(person: User, plan: Plan, chain: Chain) -> Seat:
    """Choose the seat from which this person can approve the plan now, or raise `Refused`."""
    if seat := _first_held(person, chain.asked):
        return seat
    seat = seat_to_decline(person, plan, chain)
    if any(each.person_id == person.pk for each in chain.approvals):
        raise Refused("already_approved", "You have approved this plan already.")
    if person.pk in chain.amenders:
        raise Refused("own_amendment", "You amended this plan, so someone else must approve it.")
    if seat.owner in chain.amenders:
        raise Refused("own_plan", "The person that you stand in for may not decide this plan.")
    if any(seat.owner in (each.seat_id, each.person_id) for each in chain.approvals):
        raise Refused("already_approved", "Your approval has been given by or for a stand-in.")
    raise _not_their_turn(chain, "Your group has approved.")


def seat_to_decline(person: User, plan: Plan, chain: Chain) -> Seat:
    """Choose the seat from which this person can decline or amend the plan, or raise `Refused`."""
    if seat := _first_held(person, chain.reached):
        return seat
    stages = [each.stage for each in chain.stages]
    if person.pk == plan.subject_id:
        raise Refused("own_plan", "The agent acts for you, so someone else must decide.")
    if all(stage.role is Decider.SUBJECT for stage in stages):
        raise Refused("not_the_subject", "Only the person that the agent acts for may decide.")
    if any(stage.role is Decider.ADMIN for stage in stages):
        raise Refused("not_an_admin", "Only an admin may decide this plan.")
    if not (held := seats(person, chain.now)):
        raise Refused("not_an_approver", "You are not an approver, nor standing in for one today.")
    if any(_first_held(person, [*e.members, *e.fallback_members]) for e in chain.stages):
        raise _not_their_turn(chain, "It is not your turn.")
    groups = [group for stage in stages for group in stage.groups]
    if plan.subject_id in held and (not groups or held[plan.subject_id] & {*groups}):
        raise Refused("own_plan", "The person that you stand in for may not decide this plan.")
    which = f"the group {groups[0]}" if len({*groups}) == 1 else "the groups of its stages"
    raise Refused("not_in_group", f"Only approvers in {which} may decide this plan.")


def _first_held(person: User, among: Sequence[Seat]) -> Seat | None:
    """Prefer the person's own seat, so that an absent approver's stays free."""
    held = [seat for seat in among if seat.holder == person.pk]
    return min(held, key=lambda seat: seat.owner != person.pk, default=None)


def _not_their_turn(chain: Chain, lead: str) -> Refused:
    needed = f" It needs {chain_wording.needs(chain.open)} now." if chain.open else ""
    return Refused("not_your_turn", lead + needed)
