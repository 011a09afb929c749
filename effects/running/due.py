"""Finds the work that is due. Nothing here claims it; each job does that when it runs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from django.db.models import Q, QuerySet

from effects import registry, seam
from effects.contracts import EffectStatus
from effects.ledger import claims, pauses
from effects.models import Operation
from effects.registry import Registration
from effects.running import turns
from effects.running.dispatch import Dispatcher


@dataclass(frozen=True)
class Job:
    """A piece of work. When it returns, its finder must no longer find it due."""

    lane: str  # Jobs of one lane share its threads, and hold up no other lane.
    key: str
    run: Callable[[], object]
    is_operation: bool = False  # The key is an operation's ID, so a failure can be its incident.
    at_once: int | None = None  # The most threads that its lane can use, if that is limited.


@dataclass(frozen=True)
class Search:
    now: datetime
    lease_seconds: float
    limit: int  # For each lane.
    skip: Collection[str] = ()  # The keys of jobs that are queued, running or have just failed.
    stopping: Callable[[], bool] = turns.never  # Whether the worker has been told to stop.


Finder = Callable[[Search], Iterable[Job]]


def jobs(search: Search, among: Iterable[Finder] | None = None) -> Iterator[Job]:
    for finder in finders if among is None else among:
        yield from (job for job in finder(search) if job.key not in search.skip)


def due_operations(now: datetime) -> QuerySet[Operation]:
    """Select the operations that are due now, except the sends that a pause holds back."""
    held_back = Q(status=EffectStatus.PREPARED) & pauses.paused("contract_name")
    # An imported operation has nothing to send or probe with until a caller supplies arguments.
    return Operation.objects.filter(due_at__lte=now, arguments__isnull=False).exclude(held_back)


def operations(search: Search) -> Iterator[Job]:
    due = due_operations(search.now).exclude(id__in=search.skip)
    for name, version in due.values_list("contract_name", "contract_version").distinct():
        found = due.filter(contract_name=name, contract_version=version).order_by("due_at")
        if registry.find(name, version) is None:
            found = found.filter(settle_by__lte=search.now).exclude(status=EffectStatus.QUARANTINED)
        found = found.only("contract_name", "contract_version", "guard", "status")
        for operation in found[: search.limit]:
            yield _job(operation, search)


def orphans(search: Search) -> Iterator[Job]:
    """Find the operations whose lease is live but whose holder is proved dead."""
    leased = Operation.objects.filter(due_at__gt=search.now, lease_holder__isnull=False)
    holders = leased.values_list("lease_holder", flat=True).distinct()
    if dead := [holder for holder in holders if holder and seam.world.is_dead(holder)]:
        for operation in leased.filter(lease_holder__in=dead):
            if registry.find(operation.contract_name, operation.contract_version):
                yield _job(operation, search)


def send_job(registration: Registration, operation_id: str, run: Callable[[], object]) -> Job:
    """Make the job for a send. Those that queue for turns hold up no recovery in its lane.

    Each contract queues in its own lane, so those of one destination share its turns evenly.
    """
    name = registration.contract.name
    if limit := registration.limit:
        return Job(f"(turns) {name}", operation_id, run, is_operation=True, at_once=limit.at_once)
    return Job(name, operation_id, run, is_operation=True)


def _job(operation: Operation, search: Search) -> Job:
    run: Callable[[], object] = partial(claims.quarantine_if_overdue, operation.id)
    if registration := registry.find(operation.contract_name, operation.contract_version):
        dispatcher = Dispatcher(registration, search.lease_seconds, search.stopping)
        run = partial(dispatcher.recover, operation)
        if operation.status == EffectStatus.PREPARED:
            return send_job(registration, operation.id, run)
    return Job(operation.contract_name, operation.id, run, is_operation=True)


#: Other apps add their own when they are ready.
finders: list[Finder] = [operations, orphans]
