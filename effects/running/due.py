"""Finds the jobs that are due: the work that makes no claim to call a provider."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from effects import registry, seam, sql
from effects.contracts import EffectStatus
from effects.ledger import claims, pauses
from effects.models import Operation
from effects.running.queues import due_operations

# A lane of their own, so that no slow provider holds these jobs up.
LEDGER_LANE = "(ledger)"
# What a pause held back past its deadline is first left to any worker that has its version.
GRACE_AFTER_A_PAUSE = timedelta(hours=1)


@dataclass(frozen=True)
class Job:
    """A piece of work. When it returns, its finder must no longer find it due."""

    lane: str  # Jobs of one lane share its threads, and hold up no other lane.
    key: str
    run: Callable[[], object]
    is_operation: bool = False  # The key is an operation's ID, so a failure can be its incident.


@dataclass(frozen=True)
class Search:
    now: datetime
    limit: int  # For each lane.
    skip: Collection[str] = ()  # The keys of jobs that are queued, running or have just failed.


Finder = Callable[[Search], Iterable[Job]]


def unregistered(search: Search) -> Iterator[Job]:
    """Find the overdue operations of contracts that this process does not have."""
    contracts = sql.query(
        "SELECT DISTINCT contract_name, contract_version FROM effects_operation "
        "WHERE due_at <= %s AND settle_by <= %s",
        [sql.moment(search.now)] * 2,
    )
    for name, version in contracts:
        if registry.find(name, version) is None:
            found = due_operations(search.now).filter(
                contract_name=name, contract_version=version, settle_by__lte=search.now
            )
            found = found.exclude(status=EffectStatus.QUARANTINED).exclude(id__in=search.skip)
            if pauses.was_lifted_since(search.now - GRACE_AFTER_A_PAUSE):
                found = found.exclude(status=EffectStatus.PREPARED)
            for operation_id in found.values_list("id", flat=True)[: search.limit]:
                yield _job(claims.give_up_if_overdue, operation_id)


def orphans(search: Search) -> Iterator[Job]:
    """Find the operations whose lease is live but whose holder is proved dead."""
    leased = Operation.objects.filter(due_at__gt=search.now, lease_holder__isnull=False)
    holders = leased.values_list("lease_holder", flat=True).distinct()
    if dead := [holder for holder in holders if holder and seam.world.is_dead(holder)]:
        for operation_id in leased.filter(lease_holder__in=dead).values_list("id", flat=True):
            yield _job(claims.end_lease_of_the_dead, operation_id)


def _job(run: Callable[[str], object], operation_id: str) -> Job:
    return Job(LEDGER_LANE, operation_id, partial(run, operation_id), is_operation=True)


#: Other apps add their own when they are ready.
finders: list[Finder] = [unregistered, orphans]
