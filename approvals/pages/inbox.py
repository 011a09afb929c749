"""The lists of the inbox. However many rows a page has, it takes the same number of queries."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Left, StrIndex

from approvals.errors import PlanAltered
from approvals.models import Approval, Passkey, Plan
from approvals.pages import warnings
from approvals.pages.warnings import Concern
from approvals.statuses import OPEN, Status
from effects import canonical

if TYPE_CHECKING:
    from django.contrib.auth.models import User

Seats = Mapping[Any, set[str]]  # As `standing.seats` gives them.

MAX_SEARCH_WORDS = 8
_AMOUNT = re.compile(r"[0-9][0-9.,']*")
# What the amendments of one proposal share: their ID up to the tilde. Empty for any other plan.
_LINEAGE = Left("id", StrIndex("id", Value("~")))


@dataclass(frozen=True)
class Row:
    plan: Plan
    status: str
    concerns: Sequence[Concern]
    mine: bool  # Waiting for this person.
    decision: str  # What this person did with it, if anything.

    @property
    def key(self) -> str:
        """A name that is safe in a page, and stays with the plan when the list changes."""
        return canonical.digest(self.plan.id)[:16]

    @property
    def selectable(self) -> bool:
        return self.mine and not self.concerns

    @property
    def altered(self) -> bool:
        return any(each.code == PlanAltered.code for each in self.concerns)


def waiting(now: datetime) -> QuerySet[Plan]:
    """Those that expire soonest come first."""
    plans = Plan.objects.filter(status=Status.AWAITING_APPROVAL, expires_at__gt=now)
    return plans.order_by("expires_at", "id")


def waiting_for(person: "User", seats: Seats, now: datetime) -> QuerySet[Plan]:
    """What `standing.seats_for` would let this person approve, as one query."""
    fits = Q(pk__in=[])
    for seat, groups in seats.items():
        in_group = Q(group=None) | Q(group__in=[name for name in groups if name])
        fits |= in_group & _uninvolved(seat, now)
    if person.pk not in seats or len(seats) > 1:
        fits &= _uninvolved(person.pk, now, as_seat=False)
    return waiting(now).alias(lineage=_LINEAGE).filter(fits)


def decided_by(person: "User") -> QuerySet[Plan]:
    approved = Approval.objects.filter(person=person).values("plan_id")
    amended = Plan.objects.filter(amended_by=person).values("predecessor_id")
    declined = Plan.objects.filter(declined_by=person).values("id")
    decided = Plan.objects.filter(id__in=approved.union(amended, declined, all=True))
    return decided.order_by("-created_at", "id")


def everything() -> QuerySet[Plan]:
    return Plan.objects.order_by("-created_at", "id")


def matching(plans: QuerySet[Plan], text: str) -> QuerySet[Plan]:
    """Those with every word in their ID, bytes, note or digest. "12,500.00" finds that amount."""
    for word in text.split()[:MAX_SEARCH_WORDS]:
        found = Q(id__icontains=word) | Q(canonical__icontains=word) | Q(note__icontains=word)
        if _AMOUNT.fullmatch(word):
            found |= Q(amount_minor__contains=re.sub(r"\D", "", word))
        elif len(word) >= 8:  # A shorter word would match digests by chance.
            found |= Q(digest__startswith=word.lower())
        plans = plans.filter(found)
    return plans


def with_status(plans: QuerySet[Plan], status: str, now: datetime) -> QuerySet[Plan]:
    """By the status that a row shows, which is expired as soon as the time has passed."""
    lapsed = Q(status__in=OPEN, expires_at__lte=now)
    if status == Status.EXPIRED:
        return plans.filter(Q(status=status) | lapsed)
    return plans.filter(status=status).exclude(lapsed)


def rows(plans: Sequence[Plan], person: "User", seats: Seats, now: datetime) -> list[Row]:
    ids = [plan.id for plan in plans]
    statuses = {
        plan.id: Status.EXPIRED if plan.open and now >= plan.expires_at else plan.status
        for plan in plans
    }
    undecided = [plan for plan in plans if statuses[plan.id] == Status.AWAITING_APPROVAL]
    concerns = warnings.of_each(undecided, now)
    mine = set(waiting_for(person, seats, now).filter(id__in=ids).values_list("id", flat=True))
    decisions = _decisions(plans, person)
    return [
        Row(plan, statuses[key], concerns.get(key, ()), key in mine, decisions.get(key, ""))
        for key, plan in zip(ids, plans, strict=True)
    ]


def _uninvolved(key: Any, now: datetime, *, as_seat: bool = True) -> Q:
    """Plans that are not for this person, and that they have neither amended nor approved."""
    given = Approval.objects.filter(plan=OuterRef("id"), revoked_at=None, expires_at__gt=now)
    given = given.filter(Q(person=key) | Q(seat=key) if as_seat else Q(person=key))
    # One that lacks a signature, or whose passkey has gone, must be given again.
    passkeys = Passkey.objects.filter(removed_at=None).values("credential_id")
    given = given.alias(credential=KT("signature__credential_id")).filter(
        Q(signature__isnull=True, plan__passkey=False) | Q(credential__in=passkeys)
    )
    amended = Plan.objects.filter(amended_by=key).values(lineage=_LINEAGE)
    return ~Q(subject=key) & ~Q(lineage__in=amended) & Q(~Exists(given))


def _decisions(plans: Sequence[Plan], person: "User") -> dict[str, str]:
    ids = [plan.id for plan in plans]
    approvals = Approval.objects.filter(plan__in=ids, person=person).order_by("id")
    found = {
        each.plan_id: "You took your approval back" if each.revoked_at else "You approved"
        for each in approvals
    }
    amended = Plan.objects.filter(predecessor__in=ids, amended_by=person)
    found |= dict.fromkeys(amended.values_list("predecessor_id", flat=True), "You amended")
    return found | {plan.id: "You declined" for plan in plans if plan.declined_by_id == person.pk}
