"""Place, pay and cancel orders. For these the ERP has lasting keys, a lookup and a fence."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

import approvals
from approvals import PlanDocument
from effects import OutcomeProbeResult
from effects.money import format_money
from effects.text import counted
from erp_mock.demo import erp
from erp_mock.demo.actions.fields import Identifier

OrderNumber = Annotated[
    Identifier,
    Field(
        title="Order",
        description="Such as PO-000001. An order's result has it at /order_number.",
    ),
]


class KeyedWrite(approvals.Action):
    side: str  # The part of the ERP that takes it.

    timeout_seconds = erp.SEND_SECONDS
    provider_idempotency_guaranteed = True
    key_lifetime_seconds = None

    def send(self, plan: PlanDocument, idempotency_key: str) -> dict[str, Any]:
        expected = {"expected": plan.expected} if plan.expected else {}
        return erp.write(self.side, plan.arguments | expected, idempotency_key)

    def probe(self, plan: PlanDocument, idempotency_key: str) -> OutcomeProbeResult:
        return erp.look_up(self.side, idempotency_key)

    def fence(self, plan: PlanDocument, idempotency_key: str) -> OutcomeProbeResult:
        return erp.fence(self.side, idempotency_key)

    def postcondition(self, plan: PlanDocument, output: Mapping[str, Any]) -> bool:
        return plan.arguments.items() <= output.items()


class SupplierWrite(KeyedWrite):
    """Money for a supplier. The plan expects the supplier's revision."""

    money = ("amount_minor", "currency")
    payee = "supplier_id"
    payee_name = "supplier_name"
    payee_account = "bank_account"

    class Arguments(approvals.Arguments):
        supplier_id: Identifier = Field(
            title="Supplier", description="The supplier's ID in the ERP, such as SUP-42."
        )
        amount_minor: approvals.Amount = Field(
            title="Amount", description="The total in cents: 1250000 is EUR 12,500.00."
        )
        currency: Literal["EUR"] = Field(title="Currency", description="Orders are in EUR only.")

    def read(self, arguments: Mapping[str, Any]) -> approvals.Reading:
        supplier = erp.read(f"/suppliers/{arguments['supplier_id']}", named_by="supplier_id")
        facts = {
            "supplier_name": supplier["name"],
            "supplier_status": supplier["status"],
            "bank_account": supplier["bank_account"],
        }
        if changed_at := supplier["bank_account_changed_at"]:
            facts["bank_account_changed_at"] = changed_at
        return approvals.Reading({f"supplier:{supplier['id']}": supplier["revision"]}, facts)


@approvals.register
class PurchaseOrder(SupplierWrite):
    name = "purchase_order"
    title = "Purchase order"
    description = "Place a purchase order with a supplier in the ERP."
    side = "orders"

    def describe(self, plan: PlanDocument) -> str:
        return f"Order {_amount(plan)} from {_supplier(plan)}"

    @approvals.warning
    def supplier_is_blocked(self, plan: PlanDocument) -> str | None:
        if plan.facts.get("supplier_status") == "blocked":
            return "The ERP has blocked this supplier, and will refuse the order."
        return None

    def records(self, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
        """List the orders of this action's kind: those with lines, or those without."""
        itemised = "lines" in self.Arguments.model_fields
        for order in erp.listed(self.side, start, end):
            if ("lines" in order) == itemised:
                yield erp.record(order, "order_number", "supplier_id")


class Line(approvals.Arguments):
    sku: Identifier = Field(title="SKU")
    description: str = Field(title="Description", max_length=200)
    quantity: int = Field(title="Quantity", ge=1, le=1_000_000)
    unit_price_minor: approvals.Amount = Field(title="Unit price", description="In cents.")
    # Left out of a plan that has none, so that plans from before it existed keep their bytes.
    cost_centre: Identifier | None = Field(
        None,
        title="Cost centre",
        description="Such as it or facilities. Give it on every line, or on none.",
        exclude_if=lambda name: name is None,
    )


@approvals.register
class ItemisedOrder(PurchaseOrder):
    name = "itemised_order"
    title = "Itemised order"
    description = "Place a purchase order with lines in the ERP. Attach the supplier's quote."
    lines = {"at": "/lines", "quantity": "quantity", "price": "unit_price_minor"}

    class Arguments(SupplierWrite.Arguments):
        lines: list[Line] = Field(title="Lines", min_length=1)

    def describe(self, plan: PlanDocument) -> str:
        return f"{super().describe(plan)}, in {counted(len(plan.arguments['lines']), 'line')}"


@approvals.register
class OrderPayment(SupplierWrite):
    name = "order_payment"
    title = "Payment of an order"
    description = "Pay a supplier for a purchase order in the ERP. A payment cannot be undone."
    side = "payouts"
    from_results = ("order_number",)

    class Arguments(SupplierWrite.Arguments):
        order_number: OrderNumber

    def describe(self, plan: PlanDocument) -> str:
        order = plan.arguments["order_number"]
        return f"Pay {_amount(plan)} to {_supplier(plan)} for order {order}"

    def records(self, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
        for payout in erp.listed(self.side, start, end):
            yield erp.record(payout, "payout_number", "supplier_id")


@approvals.register
class OrderCancellation(KeyedWrite):
    name = "order_cancellation"
    title = "Cancellation of an order"
    description = "Cancel a purchase order in the ERP. It is refused once the order is paid."
    side = "cancellations"
    from_results = ("order_number",)

    class Arguments(approvals.Arguments):
        order_number: OrderNumber

    def describe(self, plan: PlanDocument) -> str:
        return f"Cancel order {plan.arguments['order_number']}"


def _amount(plan: PlanDocument) -> str:
    return format_money(plan.arguments["amount_minor"], plan.arguments["currency"])


def _supplier(plan: PlanDocument) -> str:
    name = plan.facts.get("supplier_name")  # A plan without authority has no facts.
    return f"{name} ({plan.arguments['supplier_id']})" if name else plan.arguments["supplier_id"]
