"""One page of the plans that match a condition, newest first.

A page begins at a cursor and nothing is counted, so the last page costs what the first does.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from django.db.models import Case, Q, QuerySet, When
from django.http import QueryDict

from approvals.models import Plan, SearchPosition
from approvals.search import bitmaps, texts
from approvals.search.conditions import Condition
from effects import sql

# A page stops short, and says so, once it has checked this many of the positions that the index
# could not rule out. Otherwise a search that the index is no help with would read every plan.
MAX_CHECKED = 10_000
# Likewise for plans whose text is tested, which are more only while the index is being made.
MAX_TESTED = 30_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_CURSOR = re.compile(r"([0-9]{1,17})-([!-~]*)")


@dataclass(frozen=True)
class Cursor:
    """A gap in the list. The plan with this time and ID, if there is one, is on its newer side."""

    at: datetime
    id: str = ""

    def __str__(self) -> str:
        return f"{(self.at - _EPOCH) // _TICK}-{self.id}"

    @classmethod
    def parse(cls, text: str) -> "Cursor | None":
        if found := _CURSOR.fullmatch(text):
            return cls(_EPOCH + int(found[1]) * _TICK, found[2])
        return None


@dataclass(frozen=True)
class Page:
    plans: list[Plan]
    # The query strings of the neighbouring pages.
    newer: str | None = None
    older: str | None = None
    stopped_at: datetime | None = None  # How far the search got, if it stopped short.
    towards_newer: bool = False


@dataclass(frozen=True)
class _Period:
    """Both ends are inclusive."""

    since: datetime | None
    until: datetime | None

    def q(self, column: str) -> Q:
        bounds = {f"{column}__gte": self.since, f"{column}__lte": self.until}
        return Q(**{name: value for name, value in bounds.items() if value})

    def within(self, since: datetime | None = None, until: datetime | None = None) -> "_Period":
        # One bound for each end: given two, SQLite may start its scan at the further one.
        return _Period(
            max(filter(None, (self.since, since)), default=None),
            min(filter(None, (self.until, until)), default=None),
        )


class _StoppedShort(Exception):
    def __init__(self, at: datetime) -> None:
        self.at = at  # Every plan up to this time has been checked.


def page(
    plans: QuerySet[Plan],
    condition: Condition,
    parameters: QueryDict,
    size: int,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Page:
    """Find the page that the parameter `older` or `newer` names, or else the first."""
    ascending = Cursor.parse(parameters.get("newer", ""))
    start, period = ascending or Cursor.parse(parameters.get("older", "")), _Period(since, until)
    q = condition.q
    if ascending:
        period = period.within(since=ascending.at)
        q &= ~Q(created_at=ascending.at, id__lt=ascending.id)
    elif start:
        period = period.within(until=start.at)
        q &= ~Q(created_at=start.at, id__gte=start.id)
    if q:  # Inside a CASE, it cannot draw the planner away from the index of times.
        plans = plans.filter(Case(When(q, then=True), default=False))
    plans = plans.order_by(*(("created_at", "id") if ascending else ("-created_at", "-id")))

    found: list[Plan] = []
    end = stopped_at = None
    try:
        parts = map(plans.filter, _parts(condition, period, descending=not ascending))
        for part in _tested(plans, parts, condition, size + 1) if condition.tests else parts:
            found += part[: size + 1 - len(found)]
            if len(found) > size:
                edge = found[size if ascending else size - 1]
                end = Cursor(edge.created_at, edge.id)
                break
    except _StoppedShort as stop:
        end, stopped_at = Cursor(stop.at + _TICK if ascending else stop.at), stop.at
    if ascending:
        newer, older = _link(parameters, "newer", end), _link(parameters, "older", start)
        return Page(found[:size][::-1], newer, older, stopped_at, towards_newer=True)
    newer, older = _link(parameters, "newer", start), _link(parameters, "older", end)
    return Page(found[:size], newer, older, stopped_at)


def _tested(
    plans: QuerySet[Plan], parts: Iterable[QuerySet[Plan]], condition: Condition, wanted: int
) -> Iterator[QuerySet[Plan]]:
    """Narrow each part to its first plans that pass the condition's tests."""
    tested, last_at = 0, None
    for part in parts:
        passed, stopped_at = [], None
        for text in texts.of(part[: 2 * MAX_TESTED]):  # PostgreSQL would gather every row first.
            if tested >= MAX_TESTED and text.created_at != last_at:
                stopped_at = last_at
                break
            tested, last_at = tested + 1, text.created_at
            if condition.passes(text):
                passed.append(text.id)
                if len(passed) == wanted:
                    break
        yield plans.filter(id__in=passed)
        if stopped_at:
            raise _StoppedShort(stopped_at)


def _parts(condition: Condition, period: _Period, *, descending: bool) -> Iterator[Q]:
    """Yield filters that together cover the plans that may match, in the order of the search."""
    times = SearchPosition.objects.order_by("at").values_list("at", flat=True)
    if not ((condition.q or condition.tests) and (indexed_to := times.last())):
        yield period.q("created_at")
        return
    unindexed = period.within(since=indexed_to + _TICK).q("created_at")
    if descending:
        yield unindexed
    yield from _indexed(condition, period.within(until=indexed_to), descending=descending)
    if not descending:
        yield unindexed


def _indexed(condition: Condition, period: _Period, *, descending: bool) -> Iterator[Q]:
    numbers = SearchPosition.objects.filter(period.q("at")).order_by("at").values_list("number")
    if not ((first := numbers.first()) and (last := numbers.last())):
        return
    positions = bitmaps.positions(condition.lookup, first[0], last[0], descending=descending)
    checked, count = 0, 128
    while batch := list(islice(positions, min(count, MAX_CHECKED - checked))):
        yield Q(created_at__in=SearchPosition.objects.filter(number__in=batch).values("at"))
        checked, count = checked + len(batch), min(count * 4, sql.KEYS_PER_QUERY)
        if checked == MAX_CHECKED and next(positions, None) is not None:
            raise _StoppedShort(SearchPosition.objects.get(number=batch[-1]).at)


def _link(parameters: QueryDict, name: str, cursor: Cursor | None) -> str | None:
    if not cursor:
        return None
    query = parameters.copy()
    for each in ("newer", "older"):
        query.pop(each, None)
    query[name] = str(cursor)
    return f"?{query.urlencode()}"
