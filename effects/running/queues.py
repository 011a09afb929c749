"""Takes due work from a table that several workers share, no more than can be sent at once."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from django.db import connection
from django.db.models import Q, QuerySet

from effects import events, registry, seam, sql
from effects.contracts import EffectStatus
from effects.ledger import pauses
from effects.ledger.values import Step
from effects.models import Operation
from effects.running.dispatch import Dispatcher


@dataclass(frozen=True)
class Batch:
    """One claim's share of a queue."""

    #: Sets aside a thread for each row that may be taken, and returns how many that is.
    reserve: Callable[[], int]
    #: Is told the IDs that were taken, and those passed over because others have their locks.
    note_taken: Callable[[list[str], list[str]], object] = lambda taken, passed: None
    skip: Collection[str] = ()

    def take(self, rows: str, parameters: Sequence[object], *, singly: bool = False) -> list[str]:
        """Lock the longest due of `rows` in the open commit, with their guards' and streams' locks.

        `rows` selects an ID and a guard's name, and ends in a WHERE clause. No lock is waited for,
        so the order of locks does not matter here, and one stuck row holds up no other.
        """
        now, skip = sql.moment(seam.now()), list(self.skip)
        size = 1 if singly else self.reserve()
        unskipped = f" AND id NOT IN ({', '.join(['%s'] * len(skip))})" if skip else ""
        lock = " FOR NO KEY UPDATE SKIP LOCKED" if connection.vendor == "postgresql" else ""
        found = sql.query(
            f"{rows} AND due_at <= %s{unskipped} ORDER BY due_at LIMIT {size}{lock}",
            [*parameters, now, *skip],
        )
        shared = {key: registry.lock_names(guard, key) for key, guard in found}
        held = seam.try_lock({name for names in shared.values() for name in names}, shared=True)
        held |= seam.try_lock(map(events.stream_of, shared))
        taken = [key for key, names in shared.items() if held >= {*names, events.stream_of(key)}]
        self.note_taken(taken, [key for key in shared if key not in taken])
        return taken


class Queue(Protocol):
    """A table of work that ends in calls to providers."""

    def contracts_due(self, now: datetime) -> Iterable[tuple[str, str]]:
        """List the name and version of each contract that has work due."""

    def claim(self, dispatcher: Dispatcher, batch: Batch) -> list[Step]:
        """Take a batch of the dispatcher's contract, and claim its calls in the same commit."""


class Operations:
    """Recorded operations: those not yet sent, and those to recover."""

    def contracts_due(self, now: datetime) -> Iterable[tuple[str, str]]:
        return due_operations(now).values_list("contract_name", "contract_version").distinct()

    def claim(self, dispatcher: Dispatcher, batch: Batch) -> list[Step]:
        contract = dispatcher.registration.contract
        rows = (
            "SELECT id, COALESCE(guard, %s) FROM effects_operation "
            "WHERE contract_name = %s AND contract_version = %s AND arguments IS NOT NULL"
        )
        with dispatcher.commit("claim") as steps:
            gate = dispatcher.gate()
            if gate.paused or gate.stuck or not gate.may_call:
                # What needs no call is still done, such as noting a lost lease.
                rows += " AND status <> 'prepared'"
            terms = [dispatcher.registration.guard, contract.name, contract.version]
            if operation_ids := batch.take(rows, terms):
                steps += dispatcher.claim_due(operation_ids, gate)
        return steps


def due_operations(now: datetime) -> QuerySet[Operation]:
    """Select the operations that are due now, except the sends that a pause holds back."""
    held_back = Q(status=EffectStatus.PREPARED) & pauses.paused("contract_name")
    # An imported operation has nothing to send or probe with until a caller supplies arguments.
    return Operation.objects.filter(due_at__lte=now, arguments__isnull=False).exclude(held_back)


def topic(contract_name: str, version: str) -> str:
    """Name the wake-up that sends workers straight to the contract's new work, with no search."""
    return f"new:{contract_name}@{version}"


#: In the order in which they are served. Another app adds the queue from which new work comes.
queues: list[Queue] = [Operations()]
