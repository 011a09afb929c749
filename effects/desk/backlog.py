"""Lists what waits for an operator: operations in doubt and incidents, with their amounts."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import Error
from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from effects import redaction, registry, sql
from effects.contracts import EffectStatus
from effects.models import Incident, Operation
from effects.registry import Summary

logger = logging.getLogger(__name__)


def in_doubt(now: datetime) -> QuerySet[Operation]:
    """Select what is in doubt, oldest first, with expired sends that no worker has noticed yet."""
    ids = Operation.objects.values("id")
    uncertain = ids.filter(uncertain_since__isnull=False)
    lapsed = ids.filter(status=EffectStatus.DISPATCHED, due_at__lte=now)
    # A union, so that each half uses its small index. ALL, because to drop repeats a recent SQLite
    # would walk the whole history in the order of its IDs.
    return (
        Operation.objects.filter(id__in=uncertain.union(lapsed, all=True))
        .annotate(since=Coalesce("uncertain_since", "lease_until"))
        .order_by("since", "id")
    )


def open_incidents() -> QuerySet[Incident]:
    return Incident.objects.filter(acknowledged_at=None).order_by("id")


def chunks(operation_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split the IDs into lists that one query can take."""
    for start in range(0, len(operation_ids), sql.KEYS_PER_QUERY):
        yield operation_ids[start : start + sql.KEYS_PER_QUERY]


def operations(operation_ids: Sequence[str]) -> list[Operation]:
    """Load these operations for a list, in the order given."""
    found: dict[str, Operation] = {}
    for some in chunks(operation_ids):
        found |= Operation.objects.defer("output", "evidence").in_bulk(some)
    return [found[each] for each in operation_ids]


def summaries(guard_names: Mapping[str, str | None]) -> dict[str, Summary]:
    """Collect each operation's summary from its guard."""
    found: dict[str, Summary] = {}
    for name, guard in registry.guards.items():
        if ids := [each for each, guard_name in guard_names.items() if guard_name == name]:
            try:
                for some in chunks(ids):
                    found |= guard.summaries(some)
            except Error:
                raise
            except Exception as error:  # The desk is needed most when something else is broken.
                logger.error("The guard %s gave no summaries: %s", name, redaction.describe(error))
    return found


def summaries_from_any(operation_ids: Collection[str]) -> dict[str, Summary]:
    """Ask every guard, since the ledger may not have recorded these operations yet."""
    found: dict[str, Summary] = {}
    for name in registry.guards:
        found |= summaries(dict.fromkeys(operation_ids, name))
    return found


@dataclass(frozen=True)
class Total:
    amounts: list[tuple[str, int]]  # A currency and its sum in minor units.
    without_amount: int  # The number of operations that are in none of the sums.


def total(operation_ids: Iterable[str], found: Mapping[str, Summary]) -> Total:
    sums: Counter[str] = Counter()
    without_amount = 0
    for summary in map(found.get, operation_ids):
        if summary and summary.currency and summary.amount_minor is not None:
            sums[summary.currency] += summary.amount_minor
        else:
            without_amount += 1
    return Total(sorted(sums.items()), without_amount)
