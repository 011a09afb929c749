"""Who may decide a plan, and which plans wait for whom.

A seat is one approver's authority. A person holds their own, and those of the absent approvers
whom they stand in for.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Left, StrIndex

from approvals.models import Approval, Passkey, Plan, StandIn
from approvals.statuses import Status
from effects import seam
from effects.errors import Refused
from effects.web.roles import Role, roles_of

Seats = Mapping[Any, set[str]]  # The groups of each approver, by primary key.
# What the amendments of one proposal share: their ID up to the tilde. Empty for any other plan.
_LINEAGE = Left("id", StrIndex("id", Value("~")))


def stand_ins(now: datetime) -> QuerySet[StandIn]:
    return StandIn.objects.filter(cancelled_at=None, starts_at__lte=now, ends_at__gt=now)


def seats(person: User, now: datetime) -> Seats:
    """Find the seats that this person holds now, their own first.

    They are read each time, since a role can be lost while a page is open.
    """
    people = get_user_model()._default_manager.filter(is_active=True)
    if not people.filter(pk=person.pk).exists():
        return {}
    absent = stand_ins(now).filter(person=person).order_by("id").values_list("absent", flat=True)
    groups: dict[Any, set[str]] = {key: set() for key in (person.pk, *absent)}
    for key, group in people.filter(pk__in=groups).values_list("pk", "groups__name"):
        groups[key].add(group)
    return {key: names for key, names in groups.items() if Role.APPROVER.group_name in names}


def stands_in(person: User) -> bool:
    """Say whether someone who is no approver holds a seat now. For most, that takes one query."""
    now = seam.now()
    return stand_ins(now).filter(person=person).exists() and bool(seats(person, now))


def may_read(person: User, plan: Plan | None, now: datetime) -> bool:
    """Say whether the person may read this plan or, given none, every plan."""
    return bool(roles_of(person) or (plan and person.pk == plan.subject_id) or seats(person, now))


def amenders(plan: Plan) -> set[Any]:
    """Find everyone who amended this plan or a predecessor."""
    found = set()
    while plan.predecessor:
        found.add(plan.amended_by_id)
        plan = plan.predecessor
    return found


def seats_for(
    person: User, plan: Plan, group: str | None, now: datetime, *, approving: bool = True
) -> list[Any]:
    """List the seats from which this person may decide the plan, or raise `Refused`."""
    barred = {plan.subject_id} | (amenders(plan) if approving else set())
    if person.pk == plan.subject_id:
        raise Refused("own_plan", "The agent acts for you, so someone else must decide.")
    if person.pk in barred:
        raise Refused("own_amendment", "You amended this plan, so someone else must approve it.")
    if not (held := seats(person, now)):
        raise Refused("not_an_approver", "You are not an approver, nor standing in for one today.")
    fitting = [key for key, groups in held.items() if group is None or group in groups]
    if not fitting:
        raise Refused("not_in_group", f"Only approvers in the group {group} may decide this plan.")
    if not (free := [key for key in fitting if key not in barred]):
        raise Refused("own_plan", "The person that you stand in for may not decide this plan.")
    return free


def free_seat(person: User, held: Sequence[Any], given: Sequence[Approval]) -> Any:
    """Choose the first of these seats that has not approved, or raise `Refused`."""
    if any(each.person_id == person.pk for each in given):
        raise Refused("already_approved", "You have approved this plan already.")
    taken = {key for each in given for key in (each.seat_id, each.person_id)}
    if not (free := [key for key in held if key not in taken]):
        raise Refused("already_approved", "Your approval has been given by or for a stand-in.")
    return free[0]


def lost_seat(approval: Approval, plan: Plan, group: str | None, now: datetime) -> Refused | None:
    """Return a refusal if the person who gave this approval could not give it now."""
    with suppress(Refused):
        if approval.seat_id in seats_for(approval.person, plan, group, now):
            return None
    who = approval.person.get_username()
    return Refused("approval_missing", f"{who} may no longer approve this plan.")


def waiting(now: datetime) -> QuerySet[Plan]:
    """List the plans that wait for approval, the soonest to expire first."""
    plans = Plan.objects.filter(status=Status.AWAITING_APPROVAL, expires_at__gt=now)
    return plans.order_by("expires_at", "id")


def waiting_for(person: User, seats: Seats, now: datetime) -> QuerySet[Plan]:
    """List the plans that `seats_for` would let this person approve, in one query."""
    fits = Q(pk__in=[])
    for seat, groups in seats.items():
        in_group = Q(group=None) | Q(group__in=[name for name in groups if name])
        fits |= in_group & _uninvolved(seat, now)
    if person.pk not in seats or len(seats) > 1:
        fits &= _uninvolved(person.pk, now, as_seat=False)
    return waiting(now).alias(lineage=_LINEAGE).filter(fits)


def _uninvolved(key: Any, now: datetime, *, as_seat: bool = True) -> Q:
    """Match the plans of which this person is not the subject, an amender or an approver.

    With `as_seat`, an approval that their stand-in gave counts as theirs.
    """
    given = Approval.objects.filter(plan=OuterRef("id"), revoked_at=None, expires_at__gt=now)
    given = given.filter(Q(person=key) | Q(seat=key) if as_seat else Q(person=key))
    # One that lacks a signature, or whose passkey has gone, must be given again.
    passkeys = Passkey.objects.filter(removed_at=None).values("credential_id")
    given = given.alias(credential=KT("signature__credential_id")).filter(
        Q(signature__isnull=True, plan__passkey=False) | Q(credential__in=passkeys)
    )
    amended = Plan.objects.filter(amended_by=key).values(lineage=_LINEAGE)
    return ~Q(subject=key) & ~Q(lineage__in=amended) & Q(~Exists(given))
