"""The writes that the ERP takes, and the business rules of each."""

from typing import Annotated, Any, ClassVar, Literal, Self

from django.forms import model_to_dict
from pydantic import BaseModel, ConfigDict, Field, model_validator

from erp_mock import documents
from erp_mock.models import (
    Cancellation,
    Capture,
    Invoice,
    Payout,
    PurchaseOrder,
    Side,
    Supplier,
    SupplierChange,
)

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Positive = Annotated[int, Field(ge=1, le=2**63 - 1)]

#: The most that the ERP's bank pays out at once. An order for more can be placed, but not so paid.
PAYOUT_LIMIT_MINOR = 2_500_000


class Refusal(Exception):
    """A business rule says no. It becomes a not-applied receipt."""

    def __init__(
        self, reason: str, detail: str, changes: list[dict[str, Any]] | None = None
    ) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
        self.changes = changes or []


class Write(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)
    side: ClassVar[Side]

    def apply(self, key: str) -> dict[str, Any]:
        """Make the effect and describe it, its number first. Or write nothing, and refuse."""
        raise NotImplementedError


class MoneyWrite(Write):
    amount_minor: Positive
    currency: Annotated[str, Field(pattern=r"^[A-Z]{3}$")]


class OrderLine(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    sku: Identifier
    description: str
    quantity: Positive
    unit_price_minor: Positive
    cost_centre: Identifier | None = Field(None, exclude_if=lambda name: name is None)


class SupplierWrite(MoneyWrite):
    supplier_id: Identifier
    expected: dict[str, Positive] = {}

    @property
    def resource(self) -> str:
        return f"supplier:{self.supplier_id}"

    @model_validator(mode="after")
    def expects_only_its_supplier(self) -> Self:
        if self.expected.keys() - {self.resource}:
            raise ValueError(f"expected may name only {self.resource}")
        return self

    def eligible_supplier(self, purpose: str) -> Supplier:
        supplier = Supplier.objects.filter(id=self.supplier_id).first()
        if supplier is None:
            raise Refusal("unknown_supplier", f"There is no supplier {self.supplier_id}.")
        expected_revision = self.expected.get(self.resource, supplier.revision)
        if expected_revision != supplier.revision:
            raise _stale(supplier, expected_revision)
        if supplier.status == Supplier.Status.BLOCKED:
            blocking = supplier.changes.filter(fact="status").reverse()[:1]
            detail = f"Supplier {supplier.id} has the status blocked; {purpose} needs eligible."
            raise Refusal("supplier_blocked", detail, [_describe(change) for change in blocking])
        return supplier


class OrderWrite(SupplierWrite):
    side = Side.ORDERS

    # They are kept in the receipt. An order without them must match its earlier receipts.
    lines: list[OrderLine] = Field([], exclude_if=lambda lines: not lines)

    def apply(self, key: str) -> dict[str, Any]:
        supplier = self.eligible_supplier("an order")
        order = PurchaseOrder.objects.create(
            number=_next_number("PO", PurchaseOrder.objects.last()),
            supplier=supplier,
            bank_account=supplier.bank_account,
            amount_minor=self.amount_minor,
            currency=self.currency,
            key=key,
        )
        return {"order_number": order.number, **self.model_dump(exclude={"expected"})}


class PayoutWrite(SupplierWrite):
    side = Side.PAYOUTS

    order_number: Identifier

    def apply(self, key: str) -> dict[str, Any]:
        order = _live_order(self.order_number)
        if order.supplier_id != self.supplier_id:
            detail = f"Order {order} is from {order.supplier_id}, not {self.supplier_id}."
            raise Refusal("supplier_mismatch", detail)
        self.eligible_supplier("a payment")
        if self.currency != order.currency:
            detail = f"Order {order} is in {order.currency}, not {self.currency}."
            raise Refusal("currency_mismatch", detail)
        if self.amount_minor > order.amount_minor:
            raise Refusal(
                "amount_exceeds_order",
                f"Order {order} is for {order.amount_minor} minor units, "
                f"less than {self.amount_minor}.",
            )
        if self.amount_minor > PAYOUT_LIMIT_MINOR:
            limit = documents.money(PAYOUT_LIMIT_MINOR, self.currency)
            raise Refusal("over_bank_limit", f"The bank pays at most {limit} at once.")
        payout = Payout.objects.create(
            number=_next_number("PAY", Payout.objects.last()),
            order=order,
            amount_minor=self.amount_minor,
            currency=self.currency,
            key=key,
        )
        return {"payout_number": payout.number, **self.model_dump(exclude={"expected"})}


class CancellationWrite(Write):
    side = Side.CANCELLATIONS

    order_number: Identifier

    def apply(self, key: str) -> dict[str, Any]:
        order = _live_order(self.order_number)
        if order.state == "paid":
            raise Refusal("order_paid", f"Order {order} is paid, so it cannot be cancelled.")
        cancellation = Cancellation.objects.create(
            number=_next_number("CAN", Cancellation.objects.last()), order=order, key=key
        )
        return {"cancellation_number": cancellation.number, **self.model_dump()}


class CaptureWrite(MoneyWrite):
    side = Side.CAPTURES

    invoice_id: Identifier
    expected: dict[Literal["payments"], Positive] = {}

    def apply(self, key: str) -> dict[str, Any]:
        invoice = Invoice.objects.filter(id=self.invoice_id).first()
        if invoice is None:
            raise Refusal("unknown_invoice", f"There is no invoice {self.invoice_id}.")
        if self.currency != invoice.currency:
            detail = f"Invoice {invoice.id} is in {invoice.currency}, not {self.currency}."
            raise Refusal("currency_mismatch", detail)
        if self.amount_minor > invoice.amount_minor:
            raise Refusal(
                "amount_exceeds_invoice",
                f"Invoice {invoice.id} is for {invoice.amount_minor} minor units, "
                f"less than {self.amount_minor}.",
            )
        capture = Capture.objects.create(
            number=_next_number("CAP", Capture.objects.last()),
            invoice=invoice,
            amount_minor=self.amount_minor,
            currency=self.currency,
            key=key,
        )
        return {"capture_number": capture.number, **self.model_dump(exclude={"expected"})}


WRITES: dict[str, type[Write]] = {
    each.side: each for each in (OrderWrite, PayoutWrite, CancellationWrite, CaptureWrite)
}


def _live_order(number: str) -> PurchaseOrder:
    order = PurchaseOrder.objects.filter(number=number).first()
    if order is None:
        raise Refusal("unknown_order", f"There is no order {number}.")
    if order.state == "cancelled":
        raise Refusal("order_cancelled", f"Order {number} is cancelled.")
    return order


def _stale(supplier: Supplier, expected_revision: int) -> Refusal:
    changes = supplier.changes.filter(revision__gt=expected_revision)
    sentences = [
        f"Supplier {supplier.id} is at revision {supplier.revision}, not {expected_revision}.",
        *(
            f"Its {change.fact.replace('_', ' ')} changed from {change.before} to {change.after}."
            for change in changes
        ),
    ]
    return Refusal("stale", " ".join(sentences), [_describe(change) for change in changes])


def _describe(change: SupplierChange) -> dict[str, Any]:
    return model_to_dict(change, fields=["revision", "fact", "before", "after"])


def _next_number(prefix: str, last: PurchaseOrder | Payout | Cancellation | Capture | None) -> str:
    """Count from the last number, not the row ID, so that an emptied ERP starts again at 1."""
    count = int(last.number.removeprefix(f"{prefix}-")) if last else 0
    return f"{prefix}-{count + 1:06}"
