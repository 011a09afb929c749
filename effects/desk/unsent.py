"""Counts the work that a pause or a rest holds back, and what has expired meanwhile."""

import logging
from collections.abc import Collection, Sequence
from datetime import datetime

from django.db import Error
from django.db.models import Q

from effects import redaction, registry, seam
from effects.contracts import EffectStatus
from effects.ledger import holdups
from effects.models import Operation, Pause, Rest
from effects.registry import Unsent

logger = logging.getLogger(__name__)


def behind_pauses(pauses: Sequence[Pause]) -> Unsent:
    if not pauses:
        return Unsent()
    if any(each.contract_name == Pause.EVERYTHING for each in pauses):
        return _count(None, next(each.since for each in pauses if not each.contract_name))
    return _total([_count([each.contract_name], each.since) for each in pauses])


def behind_rest(rest: Rest) -> Unsent:
    return _count(holdups.actions_at(rest.destination), rest.since or seam.now())


def _count(contract_names: Collection[str] | None, since: datetime) -> Unsent:
    by_guard = _ask_guards(contract_names, since, seam.now())
    # `due_at` lets the database use the index of unfinished work.
    prepared = Operation.objects.filter(status=EffectStatus.PREPARED, due_at__isnull=False)
    named = Q() if contract_names is None else Q(contract_name__in=contract_names)
    others = prepared.filter(named).exclude(guard__in=by_guard).count()
    return _total([Unsent(others), *by_guard.values()])


def _ask_guards(
    contract_names: Collection[str] | None, since: datetime, now: datetime
) -> dict[str, Unsent]:
    answers = {}
    for name, guard in registry.guards.items():
        try:
            if answer := guard.unsent(contract_names, since, now):
                answers[name] = answer
        except Error:
            raise
        except Exception as error:  # Pausing is needed most when something else is broken.
            logger.error("The guard %s did not count its work: %s", name, redaction.describe(error))
    return answers


def _total(parts: Sequence[Unsent]) -> Unsent:
    return Unsent(
        sum(each.waiting for each in parts),
        min((each.first_expiry for each in parts if each.first_expiry), default=None),
        sum(each.expired for each in parts),
        [operation_id for each in parts for operation_id in each.expired_ids],
    )
