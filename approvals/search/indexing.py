"""The worker's job of writing the search index, a segment at a time, oldest plans first.

A search reads the plans that are newer than the last segment one by one, so it finds the same
however far this has got.
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from django.contrib.auth import get_user_model
from django.db.models import Max

from approvals.event_types import GatewayEvent
from approvals.models import Plan, SearchBitmap, SearchPosition, SearchSegment
from approvals.search import bitmaps, conditions, terms, texts
from approvals.search.terms import Facet
from approvals.statuses import FINAL
from effects import seam, sql
from effects.interface import Job, Search
from effects.models import Event

LANE = "(search index)"
# Longer than any commit lasts, so no plan that was proposed before this is still to appear.
MIN_AGE = timedelta(minutes=5)
# Until it is indexed again, a plan that had not ended is one more for some searches to check.
RECHECK_AFTER = timedelta(minutes=10)
# Nothing waits for the index, so a worker that found nothing to do need not look again soon.
IDLE_SECONDS = 60
# The most events that each look reads again, rather than record that they have been checked.
MAX_UNRECORDED_EVENTS = 2000
# Keeps each read short, and bounds the memory that large plans take.
POSITIONS_PER_QUERY = 256

_IDENTIFIERS = re.compile(rf':"?({terms.IDENTIFIER.pattern})[",}}]')

_idle_until = 0.0


def due(search: Search) -> Iterator[Job]:
    global _idle_until
    if LANE in search.skip or time.monotonic() < _idle_until:
        return
    if step := next_step(search.now):
        yield Job(LANE, LANE, step)
    else:
        _idle_until = time.monotonic() + IDLE_SECONDS


def next_step(now: datetime) -> Callable[[], object] | None:
    """Choose the next piece of work. Several workers may safely run the same one."""
    last_event = Event.objects.aggregate(Max("id"))["id__max"] or 0
    plans = Plan.objects.filter(created_at__lte=now - MIN_AGE)
    if end := sql.last(SearchPosition):
        last, indexed_to = SearchSegment.objects.latest("number"), end.at
        new = Event.objects.filter(id__gt=last.checked_event, id__lte=last_event)
        if late := new.filter(type=GatewayEvent.PROPOSED, at__lte=indexed_to).order_by("at")[:1]:
            return partial(_drop_from, late[0].at)
        if last_event - last.checked_event > MAX_UNRECORDED_EVENTS:
            return partial(_record_check, last, last_event)
        plans = plans.filter(created_at__gt=indexed_to)
    times = plans.order_by("created_at").values_list("created_at", flat=True).distinct()
    if times[bitmaps.SEGMENT_SIZE - 1 : bitmaps.SEGMENT_SIZE]:
        return lambda: _add_segment(end, list(times[: bitmaps.SEGMENT_SIZE]), last_event)
    if segment := SearchSegment.objects.filter(recheck_at__lte=now).first():
        return partial(_recheck, segment.number)
    return None


def _add_segment(after: SearchPosition | None, times: Sequence[datetime], checked: int) -> None:
    start = after.number + 1 if after else 0
    number = start // bitmaps.SEGMENT_SIZE
    positions = [SearchPosition(start + place, at) for place, at in enumerate(times)]
    found = _bitmaps(positions)
    rows = [_row(bucket, number, bits) for bucket, bits in sorted(found.items())]
    with seam.commit("index"):
        seam.lock([LANE])
        end = sql.last(SearchPosition)
        if (end and end.at) == (after and after.at):  # Or another worker has changed the index.
            SearchSegment.objects.create(
                number=number,
                checked_event=checked,
                recheck_at=seam.now() + RECHECK_AFTER if terms.UNENDED in found else None,
            )
            sql.insert(SearchPosition, positions)
            sql.insert(SearchBitmap, rows)


def _recheck(number: int) -> None:
    """Index the segment's unended plans again, to add how they have ended since."""
    start = number * bitmaps.SEGMENT_SIZE
    end = start + bitmaps.SEGMENT_SIZE - 1
    unended = list(bitmaps.positions(terms.UNENDED, start, end, descending=False))
    positions = sql.load(SearchPosition, "number", unended)
    found = _bitmaps(positions)
    still = found.pop(terms.UNENDED, 0)
    changed = {}
    if still.bit_count() < len(unended):
        changed = {terms.UNENDED: still, **found}
    with seam.commit("index"):
        seam.lock([LANE])
        if unended != list(bitmaps.positions(terms.UNENDED, start, end, descending=False)):
            return  # Another worker has changed the segment.
        buckets = list(changed)
        for first in range(0, len(buckets), sql.KEYS_PER_QUERY):
            some = buckets[first : first + sql.KEYS_PER_QUERY]
            _merge(number, {bucket: changed[bucket] for bucket in some})
        recheck_at = seam.now() + RECHECK_AFTER if still else None
        SearchSegment.objects.filter(number=number).update(recheck_at=recheck_at)


def _merge(segment: int, found: dict[int, int]) -> None:
    """Add these bits to the stored bitmaps, but replace that of the unended plans."""
    stored = SearchBitmap.objects.filter(segment=segment, bucket__in=found)
    updates = []
    for row in stored:
        before, bits = bitmaps.unpack(bytes(row.bits)), found.pop(row.bucket)
        after = bits if row.bucket == terms.UNENDED else bits | before
        if after != before:
            row.bits = bitmaps.pack(after)
            updates.append((row, [row.pk]))
    sql.update(SearchBitmap, ("bits",), ("id",), updates)
    sql.insert(SearchBitmap, [_row(bucket, segment, bits) for bucket, bits in found.items()])


def _record_check(segment: SearchSegment, last_event: int) -> None:
    with seam.commit("index"):
        same = SearchSegment.objects.filter(pk=segment.pk, checked_event=segment.checked_event)
        same.update(checked_event=last_event)


def _drop_from(at: datetime) -> None:
    """Drop the segments that lack a plan, because it was proposed while the clock was behind."""
    with seam.commit("index"):
        seam.lock([LANE])
        if first := SearchPosition.objects.filter(at__gte=at).order_by("at").first():
            number = first.number // bitmaps.SEGMENT_SIZE
            SearchSegment.objects.filter(number__gte=number).delete()
            SearchPosition.objects.filter(number__gte=number * bitmaps.SEGMENT_SIZE).delete()
            SearchBitmap.objects.filter(segment__gte=number).delete()


def _row(bucket: int, segment: int, bits: int) -> SearchBitmap:
    return SearchBitmap(None, bucket, segment, bitmaps.pack(bits))


def _bitmaps(positions: Sequence[SearchPosition]) -> dict[int, int]:
    """Build the bitmap of each bucket, for these positions of one segment."""
    found: dict[int, int] = defaultdict(int)
    for start in range(0, len(positions), POSITIONS_PER_QUERY):
        some = positions[start : start + POSITIONS_PER_QUERY]
        lowest = min(each.number for each in some)
        batch = _bitmaps_of_batch({each.at: 1 << (each.number - lowest) for each in some})
        for bucket, bits in batch.items():
            found[bucket] |= bits << (lowest % bitmaps.SEGMENT_SIZE)
    return found


def _bitmaps_of_batch(bit_at: dict[datetime, int]) -> dict[int, int]:
    batch, ended, unended = terms.Batch(), {}, 0
    for at, key, status, amount, *values in sql.query_in(
        "SELECT created_at, id, status, amount_minor, payee, action, agent_id, currency, "
        "digest, subject_id, amended_by_id, declined_by_id "
        "FROM approvals_plan WHERE created_at IN ({keys})",
        [sql.moment(each) for each in bit_at],
    ):
        payee, action, agent, currency, digest, subject, amender, decliner = values
        bit = bit_at[sql.aware(at)]
        batch.add_text(bit, payee or "")
        batch.add_amount(bit, amount or 0)
        batch.add_value(bit, Facet.ACTION, action)
        batch.add_value(bit, Facet.AGENT, agent)
        batch.add_value(bit, Facet.CURRENCY, currency)
        batch.add_value(bit, Facet.DIGEST, digest[: terms.DIGEST_PREFIX])
        if status not in FINAL:
            unended |= bit
            continue
        ended[key] = bit
        batch.add_value(bit, Facet.STATUS, status)
        batch.add_value(bit, Facet.DECIDER, _person(decliner))
        for person in (subject, amender, decliner):
            batch.add_value(bit, Facet.PERSON, _person(person))
    for text in texts.of(Plan.objects.filter(created_at__in=bit_at)):
        batch.add_text(bit_at[text.created_at], f"{text.names} {text.canonical} {text.title}")
    # Read after the plans, so that nothing is missing for one that has ended.
    for key, facet, value in _endings(list(ended)):
        batch.add_value(ended[key], facet, value)
    return batch.bitmaps() | ({terms.UNENDED: unended} if unended else {})


def _person(stored: object) -> object:
    """Read a person's key as the ORM does. SQLite keeps a UUID without its dashes."""
    return get_user_model()._meta.pk.to_python(stored)


def _endings(ids: Sequence[str]) -> Iterator[tuple[str, Facet, object]]:
    """Yield what other rows say of these plans: who took part, and the provider's reference."""
    for statement in (
        "SELECT plan_id, person_id, seat_id FROM approvals_approval WHERE plan_id IN ({keys})",
        "SELECT predecessor_id, amended_by_id, NULL FROM approvals_plan "
        "WHERE predecessor_id IN ({keys})",
    ):
        for key, person, seat in sql.query_in(statement, ids):
            yield key, Facet.DECIDER, _person(person)
            yield key, Facet.PERSON, _person(person)
            yield key, Facet.PERSON, _person(seat)
    for key, reference, provider_key, output in sql.query_in(
        "SELECT id, provider_operation_id, provider_key, output FROM effects_operation "
        "WHERE id IN ({keys})",
        ids,
    ):
        for value in (reference, provider_key, *_IDENTIFIERS.findall(output or "")):
            yield key, Facet.REFERENCE, value
    for key, _, operator in conditions.verdicts(ids):
        yield key, Facet.OPERATOR, operator
