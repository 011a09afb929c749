"""Serialises the ERP's records, alike for HTTP, the admin and the `erp` command."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from babel.numbers import get_currency_precision

from erp_mock.models import Capture, Invoice, PaymentModes, Payout, PurchaseOrder, Receipt, Supplier

Document = dict[str, Any]


def supplier(record: Supplier) -> Document:
    names = ["id", "name", "status", "bank_account", "bank_account_changed_at", "revision"]
    return _fields(record, *names)


def invoice(record: Invoice) -> Document:
    return _fields(record, "id", "customer", "amount_minor", "currency")


def order(record: PurchaseOrder) -> Document:
    names = ["supplier_id", "amount_minor", "currency", "bank_account", "key", "created_at"]
    return {"order_number": record.number, **_fields(record, *names)}


def payout(record: Payout) -> Document:
    order = {"order_number": record.order.number, "supplier_id": record.order.supplier_id}
    names = ["amount_minor", "currency", "key", "created_at"]
    return {"payout_number": record.number, **order, **_fields(record, *names)}


def capture(record: Capture) -> Document:
    names = ["invoice_id", "amount_minor", "currency", "key", "created_at"]
    return {"capture_number": record.number, **_fields(record, *names)}


def receipt(record: Receipt) -> Document:
    document = _fields(record, "status", "key", "request", "result", "reason", "detail", "changes")
    return {**document, "reason": record.reason or None}


def modes(record: PaymentModes) -> Document:
    forgets = record.keys == PaymentModes.Keys.FORGOTTEN
    return {
        "keys": record.keys,
        "key_lifetime_seconds": record.key_lifetime_seconds if forgets else None,
        "lookup": record.lookup,
        "fence": record.keys != PaymentModes.Keys.IGNORED,
        "revision": record.revision,
    }


def amount(record: PurchaseOrder | Payout | Capture | Invoice) -> str:
    return money(record.amount_minor, record.currency)


def money(amount_minor: int, currency: str) -> str:
    """Format an amount for people, as in `EUR 12,500.00`."""
    return f"{currency} {Decimal(amount_minor).scaleb(-get_currency_precision(currency)):,f}"


def _fields(record: object, *names: str) -> Document:
    values = {name: getattr(record, name) for name in names}
    return {
        name: value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
        for name, value in values.items()
    }
