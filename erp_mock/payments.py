"""Sets the payment side's modes, and ends its key lifetimes and lookup lag on demand."""

from django.db import transaction
from django.utils import timezone

from erp_mock.errors import ErpError
from erp_mock.models import PaymentModes, Receipt, Side
from erp_mock.routers import DATABASE

YEAR_SECONDS = 365 * 86_400


def modes() -> PaymentModes:
    return PaymentModes.objects.first() or PaymentModes(id=1)


def set_modes(
    *, keys: str | None = None, lookup: str | None = None, key_lifetime_seconds: int | None = None
) -> PaymentModes:
    """Set whichever modes are given, and return them all."""
    for mode, known in [(keys, PaymentModes.Keys.values), (lookup, PaymentModes.Lookup.values)]:
        if mode is not None and mode not in known:
            raise ErpError(f"There is no mode {mode!r}. Choose from {', '.join(known)}.")
    if key_lifetime_seconds is not None and not 1 <= key_lifetime_seconds <= YEAR_SECONDS:
        raise ErpError(f"A key's lifetime is 1 second to a year, not {key_lifetime_seconds} s.")
    given = {"keys": keys, "lookup": lookup, "key_lifetime_seconds": key_lifetime_seconds}
    with transaction.atomic(using=DATABASE):
        old = modes()
        changes = {
            name: value for name, value in given.items() if value not in (None, getattr(old, name))
        }
        revision = old.revision + bool(changes)
        return PaymentModes.objects.update_or_create({**changes, "revision": revision}, id=1)[0]


def back_to_normal() -> None:
    """Honour keys and answer lookups promptly.

    From the modes that promise nothing, this also goes back one revision, so that plans from before
    them can still be sent. That is safe: those modes ran none of their requests, these promise all
    that any plan counts on, and a plan of the revision that is given up counts on nothing.
    """
    with transaction.atomic(using=DATABASE):
        old = modes()
        set_modes(keys=PaymentModes.Keys.HONOURED, lookup=PaymentModes.Lookup.PROMPT)
        if (old.keys, old.lookup) == (PaymentModes.Keys.IGNORED, PaymentModes.Lookup.NONE):
            PaymentModes.objects.update(revision=old.revision - 1)


def forget_keys() -> int:
    """End the lifetime of every payment key now. Returns how many were forgotten."""
    if modes().keys != PaymentModes.Keys.FORGOTTEN:
        raise ErpError("The payment side forgets keys only while its keys mode is 'forgotten'.")
    return Receipt.objects.filter(side=Side.CAPTURES, holds_key=True).update(holds_key=False)


def catch_up() -> int:
    """Let a lagging lookup see every receipt so far. Returns how many it had yet to see."""
    now = timezone.now()
    return Receipt.objects.filter(visible_at__gt=now).update(visible_at=now)
