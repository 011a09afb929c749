"""Lists what waits for an operator: operations in doubt and incidents, with their amounts."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from django.db import Error
from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from effects import redaction, registry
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


def summaries(guard_names: Mapping[str, str | None]) -> dict[str, Summary]:
    """Collect each operation's summary from its guard. Each guard is asked once."""
    found: dict[str, Summary] = {}
    for name, guard in registry.guards.items():
        if ids := [each for each, guard_name in guard_names.items() if guard_name == name]:
            try:
                found |= guard.summaries(ids)
            except Error:
                raise
            except Exception as error:  # The desk is needed most when something else is broken.
                logger.error("The guard %s gave no summaries: %s", name, redaction.describe(error))
    return found


def pages_elsewhere(operation_ids: Collection[str]) -> dict[str, str]:
    """Map operations that the ledger has not yet recorded, such as plans, to their pages' URLs."""
    found: dict[str, Summary] = {}
    for name in registry.guards:
        found |= summaries(dict.fromkeys(operation_ids, name))
    return {operation_id: summary.url for operation_id, summary in found.items() if summary.url}


def totals(found: Iterable[Summary]) -> list[tuple[str, int]]:
    sums: Counter[str] = Counter()
    for summary in found:
        if summary.currency and summary.amount_minor is not None:
            sums[summary.currency] += summary.amount_minor
    return sorted(sums.items())
