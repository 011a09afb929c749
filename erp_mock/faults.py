"""The queue of faults. It is in the database, so any process can arm a running server."""

from django.db import transaction

from erp_mock.errors import ErpError
from erp_mock.models import ArmedFault, Fault
from erp_mock.routers import DATABASE

MAX_TIMES = 1_000_000
DELAYING_FAULTS = (Fault.LATE_COMMIT, Fault.PENDING)


def arm(name: str, times: int = 1, *, hold: bool = False) -> ArmedFault:
    """Queue a fault for `times` calls, behind those already armed.

    With `hold`, a write that the fault delays runs only on `deliveries.release()`.
    """
    if name not in Fault.values:
        raise ErpError(f"There is no fault {name!r}. Choose from {', '.join(Fault.values)}.")
    if not 1 <= times <= MAX_TIMES:
        raise ErpError(f"A fault strikes 1 to {MAX_TIMES:,} times, not {times}.")
    if hold and name not in DELAYING_FAULTS:
        raise ErpError(f"Only {' and '.join(DELAYING_FAULTS)} can hold a write.")
    return ArmedFault.objects.create(name=name, remaining=times, hold=hold)


def clear() -> None:
    ArmedFault.objects.all().delete()


def take(only: Fault | None = None) -> ArmedFault | None:
    """Use up one strike of the fault at the head of the queue, unless it is not `only`."""
    with transaction.atomic(using=DATABASE, savepoint=False):
        armed = ArmedFault.objects.first()
        if armed is None or only not in (None, armed.name):
            return None
        armed.remaining -= 1
        if armed.remaining:
            armed.save()
        else:
            armed.delete()
    return armed
