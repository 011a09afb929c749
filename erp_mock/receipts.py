"""Idempotency at the ERP: each key gets one receipt, from its first write or from a fence."""

from datetime import timedelta
from enum import StrEnum
from typing import Any

from django.db import transaction
from django.utils import timezone

from erp_mock import payments
from erp_mock.errors import KeyConflict, ModesChanged, Unsupported
from erp_mock.models import DelayedWrite, Delivery, Fault, PaymentModes, Receipt, Side
from erp_mock.routers import DATABASE
from erp_mock.writes import Refusal, Write

# Long enough to watch an operation stay unknown, short enough to wait for the end.
LOOKUP_LAG = timedelta(seconds=30)

# The faults that turn a request away before it can run.
ABANDONING_FAULTS = {Fault.BEFORE_COMMIT, Fault.RATE_LIMIT, Fault.OUTAGE}


class NoReceipt(StrEnum):
    """What the ERP can say of a key for which it shows no receipt."""

    PENDING = "pending"
    ABANDONED = "abandoned"
    ABSENT = "absent"


def submit(write: Write, key: str) -> tuple[Receipt, bool]:
    """Commit the effect and its receipt together. Returns the receipt, and whether it is new."""
    request = write.model_dump()
    with transaction.atomic(using=DATABASE):
        modes = _modes_of(write.side)
        # Before the key is looked at: under other modes, a repeat could be a second capture.
        expected = request.get("expected", {}).get("payments", modes.revision)
        if expected != modes.revision:
            raise ModesChanged(
                f"The ERP's payment modes have changed: they are at revision {modes.revision}, "
                f"not {expected}. This request was not run."
            )
        if first := _holder(write.side, key, modes):
            if first.request is not None:
                _require_same(first.request, request)
            return first, False
        receipt = _new_receipt(write.side, key, modes, request=request)
        try:
            receipt.result = write.apply(key)
            receipt.status = Receipt.Status.APPLIED
        except Refusal as refusal:
            receipt.reason = refusal.reason
            receipt.detail = refusal.detail
            receipt.changes = refusal.changes
        receipt.save()
    return receipt, True


def repeats_pending(write: Write, key: str) -> bool:
    """Whether the key belongs to a write that was accepted and has not finished."""
    modes = _modes_of(write.side)
    pending = _pending(write.side, key) if _honours(key, modes) else None
    if pending is None or _holder(write.side, key, modes):
        return False
    _require_same(pending.request, write.model_dump())
    return True


def look_up(side: Side, key: str) -> Receipt | NoReceipt:
    # One transaction, so that a write cannot land between two of these reads.
    with transaction.atomic(using=DATABASE):
        modes = _modes_of(side)
        if modes.lookup == PaymentModes.Lookup.NONE:
            raise Unsupported("The payment side has no lookup.")
        receipts = Receipt.objects.filter(side=side, key=key)
        if modes.lookup == PaymentModes.Lookup.LAGGING:
            receipts = receipts.filter(visible_at__lte=timezone.now())
        # A key that was ignored or forgotten can have several receipts. Prefer an applied one.
        if found := receipts.filter(status=Receipt.Status.APPLIED).first() or receipts.first():
            return found
        if _pending(side, key):
            return NoReceipt.PENDING
        if side == Side.CAPTURES and modes.lookup == PaymentModes.Lookup.PROMPT:
            faults = set(
                Delivery.objects.filter(side=side, key=key).values_list("fault", flat=True)
            )
            if faults and faults <= ABANDONING_FAULTS:
                return NoReceipt.ABANDONED
        return NoReceipt.ABSENT


def fence(side: Side, key: str) -> Receipt:
    """Return the key's receipt, first writing a not-applied one if it has none."""
    with transaction.atomic(using=DATABASE):
        modes = _modes_of(side)
        if not _honours(key, modes):
            raise Unsupported("The payment side ignores keys, so it cannot fence one.")
        if first := _holder(side, key, modes):
            return first
        receipt = _new_receipt(
            side, key, modes, reason="fenced", detail="The key was fenced before any write ran."
        )
        receipt.save()
    return receipt


def _modes_of(side: Side) -> PaymentModes:
    """Only captures have modes. The other sides always behave as they do by default."""
    return payments.modes() if side == Side.CAPTURES else PaymentModes()


def _honours(key: str, modes: PaymentModes) -> bool:
    return bool(key) and modes.keys != PaymentModes.Keys.IGNORED


def _holder(side: Side, key: str, modes: PaymentModes) -> Receipt | None:
    """Return the receipt that a repeat of this key gets, if the ERP remembers one."""
    if not _honours(key, modes):
        return None
    holders = Receipt.objects.filter(side=side, key=key, holds_key=True)
    if modes.keys == PaymentModes.Keys.FORGOTTEN:
        cutoff = timezone.now() - timedelta(seconds=modes.key_lifetime_seconds)
        holders.filter(created_at__lte=cutoff).update(holds_key=False)
    return holders.first()


def _pending(side: Side, key: str) -> DelayedWrite | None:
    return DelayedWrite.objects.filter(
        delivery__side=side, delivery__key=key, delivery__fault=Fault.PENDING
    ).first()


def _new_receipt(side: Side, key: str, modes: PaymentModes, **fields: Any) -> Receipt:
    now = timezone.now()
    lag = LOOKUP_LAG if modes.lookup == PaymentModes.Lookup.LAGGING else timedelta()
    return Receipt(
        side=side,
        key=key,
        holds_key=_honours(key, modes),
        status=Receipt.Status.NOT_APPLIED,
        created_at=now,
        visible_at=now + lag,
        **fields,
    )


def _require_same(first: dict[str, Any], repeat: dict[str, Any]) -> None:
    if differing := [name for name in repeat if repeat[name] != first[name]]:
        raise KeyConflict(f"This key was first used with another {' and '.join(differing)}.")
