"""The payment side's modes, and the levers that stand in for waiting."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from erp_mock.errors import ErpError
from erp_mock.models import PaymentModes, Receipt, Side
from erp_mock.routers import DATABASE

MAX_KEY_LIFETIME_SECONDS = 365 * 86_400


def modes() -> PaymentModes:
    return PaymentModes.objects.first() or PaymentModes(id=1)


def set_modes(
    *, keys: str | None = None, lookup: str | None = None, key_lifetime_seconds: int | None = None
) -> PaymentModes:
    """Set whichever modes are given, and return them all."""
    given = {"keys": keys, "lookup": lookup, "key_lifetime_seconds": key_lifetime_seconds}
    with transaction.atomic(using=DATABASE):
        current = modes()
        for name, value in given.items():
            if value is not None:
                setattr(current, name, value)
        try:
            current.clean_fields()
        except ValidationError as error:
            name, messages = next(iter(error.message_dict.items()))
            raise ErpError(f"{name}: {messages[0]}") from None
        if current.key_lifetime_seconds > MAX_KEY_LIFETIME_SECONDS:
            raise ErpError(f"key_lifetime_seconds: at most {MAX_KEY_LIFETIME_SECONDS} (a year).")
        current.save()
    return current


def forget_keys() -> int:
    """End the lifetime of every payment key now. Returns how many were forgotten."""
    if modes().keys != PaymentModes.Keys.FORGOTTEN:
        raise ErpError("The payment side forgets keys only while its keys mode is 'forgotten'.")
    return Receipt.objects.filter(side=Side.CAPTURES, holds_key=True).update(holds_key=False)


def catch_up() -> int:
    """Let a lagging lookup see every receipt so far. Returns how many it had yet to see."""
    now = timezone.now()
    return Receipt.objects.filter(visible_at__gt=now).update(visible_at=now)
