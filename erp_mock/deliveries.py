"""Runs, delays or drops each write request, according to the fault that is armed."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from erp_mock import faults, receipts
from erp_mock.errors import Conflict
from erp_mock.models import DelayedWrite, Delivery, Fault, Receipt
from erp_mock.routers import DATABASE
from erp_mock.writes import WRITES, Write

DELAYS: dict[str, timedelta] = {
    # Time for a sender to look, find nothing and send again.
    Fault.LATE_COMMIT: timedelta(seconds=5),
    # Time for a person to see it pending.
    Fault.PENDING: timedelta(seconds=30),
}


@dataclass(frozen=True)
class Outcome:
    """A write's result: a receipt, a conflict, or neither if it was dropped or has yet to run."""

    fault: str
    receipt: Receipt | None = None
    replayed: bool = False
    conflict: Conflict | None = None


def deliver(write: Write, key: str) -> Outcome:
    """Count the request, let the next fault strike it, and run it if it is to run now."""
    with transaction.atomic(using=DATABASE):
        armed = faults.take()
        fault = armed.name if armed else ""
        delivery = Delivery.objects.create(side=write.side, key=key, fault=fault)
        if fault in receipts.ABANDONING_FAULTS:
            return Outcome(fault)
        if armed and fault in DELAYS:
            due_at = None if armed.hold else timezone.now() + DELAYS[fault]
            DelayedWrite.objects.create(
                delivery=delivery, request=write.model_dump(), due_at=due_at
            )
            return Outcome(fault)
        if fault == Fault.DUPLICATE_DELIVERY:
            _run(write, key, fault)
            Delivery.objects.create(side=write.side, key=key, fault=fault)
        return _run(write, key, fault)


def release() -> int:
    """Run every late or pending write now. Returns how many there were."""
    return _run_delayed(DelayedWrite.objects.all())


def release_due() -> int:
    due = DelayedWrite.objects.filter(due_at__lte=timezone.now())
    # The server asks many times a second, so it takes the write lock only if there is work.
    return _run_delayed(due) if due.exists() else 0


def _run(write: Write, key: str, fault: str) -> Outcome:
    # A conflict is returned, as raising it would roll back the count of deliveries.
    try:
        if receipts.repeats_pending(write, key):
            return Outcome(fault)
        receipt, is_new = receipts.submit(write, key)
    except Conflict as conflict:
        return Outcome(fault, conflict=conflict)
    return Outcome(fault, receipt, replayed=not is_new)


def _run_delayed(delayed_writes: QuerySet[DelayedWrite]) -> int:
    with transaction.atomic(using=DATABASE):
        due = list(delayed_writes.select_related("delivery"))
        for delayed in due:
            write = WRITES[delayed.delivery.side].model_validate(delayed.request)
            with suppress(Conflict):  # Its sender has long gone, so there is nobody to tell.
                receipts.submit(write, delayed.delivery.key)
            delayed.delete()
    return len(due)
