"""Choosing the streams that a bundle or a verification covers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from django.db.models import Model

from approvals.audit.tables import (
    OWNED_TABLES,
    Unreadable,
)
from approvals.batches import batched
from approvals.history import AGENTS, PEOPLE, POLICY
from approvals.models import (
    Correction,
    Finding,
    Period,
    Plan,
)
from effects import events
from effects.errors import InvalidInput
from effects.events import OPERATION_PREFIX
from effects.models import Event

#: The streams that every operation's authority depends on.
SHARED = (POLICY, AGENTS, PEOPLE)
STREAMS_PER_SNAPSHOT = 100
KEYS_PER_QUERY = 500


@dataclass(frozen=True)
class Scope:
    """One operation, those begun on the days from `since` to `until` in UTC, or everything."""

    operation: str | None = None
    since: date | None = None
    until: date | None = None

    def __post_init__(self) -> None:
        if self.operation is not None and (self.since or self.until):
            raise InvalidInput("Give an operation or a period, not both.")
        if self.since and self.until and self.since > self.until:
            raise InvalidInput("The period ends before it starts.")

    def as_record(self) -> dict[str, str]:
        return {name: str(value) for name, value in vars(self).items() if value is not None}

    def includes(self, moment: datetime) -> bool:
        return (self.since or date.min) <= moment.astimezone(UTC).date() <= (self.until or date.max)


def streams_of(scope: Scope) -> list[str]:
    """Name the streams of a part of the history, with those that are needed to check it."""
    chosen = _with_earlier_amendments(_streams_in(scope))
    chosen = [name for batch in in_batches(chosen) for name in batch]
    return [*chosen, *_reconciliation_of(chosen, scope)]


def every_stream() -> Iterator[str]:
    yield from (name for name in distinct(Event, "stream") if name not in SHARED)
    # A row and its first event are one commit, so a row that has none was forged or orphaned.
    orphans: set[str] = set()
    owned = ((prefix, each) for prefix, kept in OWNED_TABLES.items() for each in kept.values())
    for prefix, table in owned:
        column = table.model._meta.get_field(table.owner).attname  # type: ignore[union-attr]
        for ids in batched(distinct(table.model, column), KEYS_PER_QUERY):
            names = {f"{prefix}{each}" for each in ids}
            present = Event.objects.filter(stream__in=names).values_list("stream", flat=True)
            orphans |= names - set(present.distinct())
    yield from sorted(orphans)


def _streams_in(scope: Scope) -> list[str]:
    if scope.operation is not None:
        return [events.stream_of(scope.operation)]
    operations = (name for name in distinct(Event, "stream") if name.startswith(OPERATION_PREFIX))
    chosen = []
    for names in batched(operations, KEYS_PER_QUERY):
        firsts = Event.objects.filter(stream__in=names, sequence=1).order_by("stream")
        chosen += [name for name, at in firsts.values_list("stream", "at") if scope.includes(at)]
    return chosen


def _with_earlier_amendments(streams: list[str]) -> list[str]:
    """Add the streams of earlier amendments, whose authors may not approve the plan either."""
    found = dict.fromkeys(streams)
    new = list(filter(is_amendment, streams))
    while new:
        rows = Plan.objects.filter(id=new.pop().removeprefix(OPERATION_PREFIX))
        for predecessor in rows.values_list("predecessor", flat=True):
            if is_amendment(name := events.stream_of(str(predecessor))) and name not in found:
                found[name] = None
                new.append(name)
    return list(found)


def in_batches(streams: Iterable[str]) -> Iterator[list[str]]:
    """Make batches in which each sequence's streams are all there, and next to each other."""
    brought_forward: set[str] = set()
    for names in batched(streams, STREAMS_PER_SNAPSHOT):
        ids = [name.removeprefix(OPERATION_PREFIX) for name in names if "@" in name]
        found = Plan.objects.filter(sequence__in=Plan.objects.filter(id__in=ids).values("sequence"))
        sequences, together = defaultdict(list), {}
        for key, plan_id in found.order_by("role", "position").values_list("sequence", "id"):
            sequences[key].append(name := events.stream_of(plan_id))
            together[name] = sequences[key]
        batch = []
        for name in names:
            if name not in brought_forward:
                batch += together.get(name, [name])
                brought_forward.update(together.get(name, ()))
            brought_forward.discard(name)
        yield batch


def _reconciliation_of(streams: list[str], scope: Scope) -> list[str]:
    """Name these operations' findings and corrections, and the scope's periods and findings."""
    names: list[str] = []
    for some in batched(streams, KEYS_PER_QUERY):
        ids = [name.removeprefix(OPERATION_PREFIX) for name in some]
        names += (each.stream for each in Finding.objects.filter(plan__in=ids).only("id"))
        names += (each.stream for each in Correction.objects.filter(plan__in=ids))
    if scope.operation is None:
        days = {"first_day__lte": scope.until or date.max, "last_day__gte": scope.since or date.min}
        names += (each.stream for each in Period.objects.filter(**days))
        names += (each.stream for each in Finding.objects.filter(**days).only("id").iterator())
    return sorted(set(names))


def is_amendment(stream: str) -> bool:
    """Recognise an amendment by the tilde in its ID, which no agent can choose."""
    return "~" in stream


def distinct(model: type[Model], column: str) -> Iterator[Any]:
    """Yield each value of an indexed column once, in order, by many short queries."""
    values = model._base_manager.order_by(column).values_list(column, flat=True).distinct()
    page = list(values[:KEYS_PER_QUERY])
    while page:
        if not all(isinstance(each, str | int) for each in page):
            raise Unreadable(f"A value of {column} in {model._meta.db_table} cannot be read.")
        yield from page
        page = list(values.filter(**{f"{column}__gt": page[-1]})[:KEYS_PER_QUERY])
