"""The figures of the overview. Each query reads open work or a recent window, never all history.

Each figure leaves out the `hidden` plans: admins' changes, and what its reader may not see.
"""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from operator import sub
from statistics import median

from django.contrib.auth import get_user_model
from django.db.models import Count, FloatField, Min, Q, QuerySet, Sum
from django.db.models.functions import Cast, TruncDate

from approvals.authority import caps, sequences, turns
from approvals.lifecycle import unsent
from approvals.models import Plan
from approvals.notifications.asking import REMINDER_LEAD
from approvals.plans import Role
from approvals.policy.rules import Cap, Per
from approvals.statuses import IN_DOUBT, Status

DAYS = 14
# Enough for a steady median, and few enough to sort on each request.
MAX_DECISIONS = 250
SCOPES_PER_CAP = 3
# Longer than any commit lasts, so no plan can still end on a day that has been over this long.
_SETTLING = timedelta(minutes=5)

OUTCOMES = {
    "Applied": (Status.APPLIED,),
    "Not applied": (Status.NOT_APPLIED,),
    "Denied or declined": (Status.DENIED, Status.DECLINED),
    "Lapsed": (Status.EXPIRED, Status.WITHDRAWN, Status.SUPERSEDED),
}
_SCOPE_COLUMNS = {Per.AGENT: "agent_name", Per.SUBJECT: "subject_key", Per.PAYEE: "payee"}


@dataclass(frozen=True)
class Backlog:
    count: int
    urgent: int
    oldest_at: datetime | None  # When the oldest plan was proposed.
    unpriced: int  # How many plans outside sequences have no amount.
    totals: list[tuple[str, int]]  # Minor units of each currency.


@dataclass(frozen=True)
class DecisionTimes:
    count: int
    median_seconds: float
    p90_seconds: float


@dataclass(frozen=True)
class CapUsage:
    scope: str | None
    used_minor: int
    total_minor: int

    @property
    def percent(self) -> int:
        """Round down, so that 100 means full."""
        return self.used_minor * 100 // self.total_minor if self.total_minor else 100


@dataclass(frozen=True)
class Day:
    date: date
    counts: list[int]  # In the order of OUTCOMES.

    @property
    def total(self) -> int:
        return sum(self.counts)


def waiting(hidden: QuerySet[Plan], now: datetime) -> Backlog:
    """Count as the inbox does, with a sequence as one. The totals leave out undos."""
    plans = turns.waiting(now).exclude(id__in=hidden)
    urgent = Q(expires_at__lte=now + REMINDER_LEAD)
    return _backlog(turns.one_per_decision(plans), urgent, priced=plans.exclude(role=Role.UNDO))


def in_doubt(hidden: QuerySet[Plan]) -> Backlog:
    plans = Plan.objects.filter(status__in=IN_DOUBT)
    return _backlog(plans.exclude(id__in=hidden), urgent=Q(status=Status.QUARANTINED))


def under_way(hidden: QuerySet[Plan]) -> Backlog:
    plans = Plan.objects.filter(status__in=(Status.APPROVED, Status.IN_PROGRESS))
    plans = plans.exclude(unsent.DORMANT)
    return _backlog(plans.exclude(id__in=hidden), urgent=Q(status=Status.APPROVED))


def decision_times(hidden: QuerySet[Plan], now: datetime) -> DecisionTimes | None:
    """Measure how long recent plans waited until people approved, declined or amended them."""
    decided = Plan.objects.filter(created_at__gte=_first_midnight(now), decided_at__isnull=False)
    times = (
        decided.exclude(id__in=hidden)
        .order_by("-created_at")
        .values_list("created_at", "decided_at")
    )
    waits = sorted((end - start).total_seconds() for start, end in times[:MAX_DECISIONS] if end)
    if not waits:
        return None
    return DecisionTimes(len(waits), median(waits), waits[math.ceil(len(waits) * 0.9) - 1])


def top_cap_usage(cap: Cap, hidden: QuerySet[Plan], now: datetime) -> list[CapUsage]:
    """List the agents, people or payees that have used most of the cap."""
    reservations = caps.within(cap, now).exclude(plan__in=hidden)
    if cap.per is Per.ALL:
        return [CapUsage(None, caps.total(reservations), cap.total_minor)]
    column = _SCOPE_COLUMNS[cap.per]
    # A float cannot overflow. It only ranks them: the figure shown is exact.
    ranked = reservations.values(column).annotate(rough=Sum(Cast("amount_minor", FloatField())))
    keys = ranked.order_by("-rough", column).values_list(column, flat=True)[:SCOPES_PER_CAP]
    used = {key: caps.total(reservations.filter(**{column: key})) for key in keys}
    names = {}
    if cap.per is Per.SUBJECT:
        people = get_user_model()._default_manager.filter(pk__in=used)
        names = {str(person.pk): person.get_username() for person in people}
    elif cap.per is Per.PAYEE:  # Caps count a normalised name. Show it as a plan spelled it.
        spellings = reservations.values_list("plan__payee", flat=True)
        # There is none if the payee's last reservation has been released meanwhile.
        names = {key: str(each) for key in used if key for each in spellings.filter(payee=key)[:1]}
    return [CapUsage(names.get(key, key), amount, cap.total_minor) for key, amount in used.items()]


def outcomes_by_day(hidden: QuerySet[Plan], now: datetime) -> list[Day]:
    """Count plans by the UTC day on which they ended, today last. Unneeded undos are left out."""
    unneeded = Plan.objects.filter(sequence__isnull=False, reason=sequences.NOT_NEEDED)
    one, other = (
        plans.filter(ended_at__gte=_first_midnight(now)).values_list(
            TruncDate("ended_at", tzinfo=UTC), "status", "id"
        )
        for plans in (hidden, unneeded)
    )
    unseen = Counter((day, status) for day, status, _ in one.union(other))
    found = []
    for start in (_first_midnight(now) + timedelta(days=number) for number in range(DAYS)):
        over = now >= start + timedelta(days=1) + _SETTLING
        counts = (outcomes_of_past_day if over else _outcomes)(start)
        left_out = (sum(unseen[start.date(), s] for s in kind) for kind in OUTCOMES.values())
        found.append(Day(start.date(), list(map(sub, counts, left_out))))
    return found


def _outcomes(midnight: datetime) -> tuple[int, ...]:
    counts = {
        f"outcome_{number}": Count("status", filter=Q(status__in=statuses))
        for number, statuses in enumerate(OUTCOMES.values())
    }
    ended = Plan.objects.filter(ended_at__gte=midnight, ended_at__lt=midnight + timedelta(days=1))
    return tuple(ended.aggregate(**counts).values())


# How a plan ended never changes, so each process counts a past day once.
outcomes_of_past_day = lru_cache(maxsize=DAYS)(_outcomes)


def _first_midnight(now: datetime) -> datetime:
    return datetime.combine(now.astimezone(UTC).date() - timedelta(days=DAYS - 1), time(), UTC)


def _backlog(plans: QuerySet[Plan], urgent: Q, priced: QuerySet[Plan] | None = None) -> Backlog:
    priced = plans if priced is None else priced
    figures = plans.aggregate(
        count=Count("*"),
        urgent=Count("status", filter=urgent),
        oldest_at=Min("created_at"),
        unpriced=Count("status", filter=Q(currency=None, sequence=None)),
    )
    currencies = priced.order_by("currency").values_list("currency", flat=True).distinct()
    totals = [(each, caps.total(priced.filter(currency=each))) for each in currencies if each]
    return Backlog(totals=totals, **figures)
