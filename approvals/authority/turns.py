"""Store whose turn it is at each plan, and list the plans that wait for a person."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Left, StrIndex

from approvals.authority.approvers import Seats, stands_in
from approvals.authority.chain import Chain
from approvals.models import Approval, Plan, Turn
from approvals.plans import ADMINISTRATION
from approvals.policy.stages import Decider, Stage
from approvals.statuses import OPEN, Status
from effects import seam, sql
from effects.web.roles import Role, has_role

# What the amendments of one proposal share: their ID up to the tilde. Empty for any other plan.
_LINEAGE = Left("id", StrIndex("id", Value("~")))


def store(plan: Plan, chain: Chain) -> None:
    """Bring the plan's turns up to date. The caller holds its lock."""
    wanted, rows = set(_turns(chain)), Turn.objects.filter(plan=plan.id)
    stored = set() if plan._state.adding else set(rows.values_list("group", "starts_at"))
    if wanted != stored:
        if stored:
            rows.delete()
        sql.insert(Turn, [Turn(plan=plan, group=group, starts_at=at) for group, at in wanted])


def waiting(now: datetime) -> QuerySet[Plan]:
    """List the plans that wait for approval, the soonest to expire first."""
    plans = Plan.objects.filter(status=Status.AWAITING_APPROVAL, expires_at__gt=now)
    return plans.order_by("expires_at", "id")


def waiting_for(person: User, seats: Seats, now: datetime) -> QuerySet[Plan]:
    """List the plans whose chain asks this person now, in one query."""
    started = Turn.objects.filter(plan=OuterRef("id"), starts_at__lte=now)
    fits = Q(pk__in=[])
    for seat, groups in seats.items():
        approving = Q(Exists(started.filter(group__in=groups))) & ~Q(action=ADMINISTRATION)
        fits |= approving & _uninvolved(seat, now)
    if person.pk not in seats or len(seats) > 1:
        fits &= _uninvolved(person.pk, now, as_seat=False)
    fits |= Q(Exists(started.filter(group=Turn.SUBJECT)), subject=person)
    if has_role(person, Role.ADMIN):
        fits |= Q(action=ADMINISTRATION) & ~_approved(person.pk, now)
    return waiting(now).alias(lineage=_LINEAGE).filter(fits)


def one_per_decision(plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Keep, of the plans of each sequence, only the one that expires first."""
    expires_at = OuterRef("expires_at")
    sooner = Q(expires_at__lt=expires_at) | Q(expires_at=expires_at, id__lt=OuterRef("id"))
    ahead = plans.filter(sooner, sequence=OuterRef("sequence"))
    return plans.filter(Q(sequence=None) | ~Exists(ahead))


def has_inbox(person: User) -> bool:
    """Say whether someone who is no approver has an inbox.

    A stand-in has one. So has a subject or an admin while a plan waits for them, or while they can
    take an approval back.
    """
    given = Approval.objects.filter(person=person, revoked_at=None, plan__status__in=OPEN)
    return stands_in(person) or waiting_for(person, {}, seam.now()).exists() or given.exists()


def _turns(chain: Chain) -> Iterator[tuple[str, datetime | None]]:
    for each in chain.stages:
        needed = {need.group for need in each.needs}
        for group in each.stage.groups or [None]:
            yield group or _anyone(each.stage), each.opened_at if group in needed else None
        if each.needs and each.stage.fallback_group and each.escalates_at:
            yield each.stage.fallback_group, each.escalates_at


def _anyone(stage: Stage) -> str:
    return Turn.SUBJECT if stage.role is Decider.SUBJECT else Role(stage.role).group_name


def _uninvolved(key: Any, now: datetime, *, as_seat: bool = True) -> Q:
    """Match the plans of which this person is not the subject, an amender or an approver."""
    amended = Plan.objects.filter(amended_by=key).values(lineage=_LINEAGE)
    return ~Q(subject=key) & ~Q(lineage__in=amended) & ~_approved(key, now, as_seat=as_seat)


def _approved(key: Any, now: datetime, *, as_seat: bool = True) -> Q:
    """With `as_seat`, an approval that the person's stand-in gave counts as theirs."""
    given = Approval.objects.filter(plan=OuterRef("id"), revoked_at=None, expires_at__gt=now)
    return Q(Exists(given.filter(Q(person=key) | Q(seat=key) if as_seat else Q(person=key))))
