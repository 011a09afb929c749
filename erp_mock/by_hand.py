"""Writes that a person makes at the ERP itself. They have no key, and no gateway sees them."""

from typing import Any

from pydantic import ValidationError

from erp_mock import receipts
from erp_mock.errors import ErpError, NotFound, causes
from erp_mock.models import Invoice
from erp_mock.writes import CaptureWrite, OrderWrite, Write


def order(supplier_id: str, amount_minor: int) -> str:
    """Place an order in EUR, and return its number."""
    fields = {"supplier_id": supplier_id, "amount_minor": amount_minor, "currency": "EUR"}
    return str(_submit(OrderWrite, fields)["order_number"])


def capture(invoice_id: str, amount_minor: int | None = None) -> str:
    """Capture an invoice, by default in full, and return the capture's number."""
    if (invoice := Invoice.objects.filter(id=invoice_id).first()) is None:
        raise NotFound(f"There is no invoice {invoice_id!r}.")
    amount = invoice.amount_minor if amount_minor is None else amount_minor
    fields = {"invoice_id": invoice.id, "amount_minor": amount, "currency": invoice.currency}
    return str(_submit(CaptureWrite, fields)["capture_number"])


def _submit(kind: type[Write], fields: dict[str, Any]) -> dict[str, Any]:
    try:
        receipt, _ = receipts.submit(kind(**fields), key="")
    except ValidationError as error:
        raise ErpError(causes(error)) from None
    if receipt.result is None:
        raise ErpError(receipt.detail)
    return dict(receipt.result)
