"""The sequence that the demos propose: an order, and a payment that uses its number."""

from typing import Any

ORDER_NUMBER = {"$from": "order", "pointer": "/order_number"}


def steps(supplier_id: str, amount_minor: int) -> list[dict[str, Any]]:
    """Write the steps as an agent sends them. The order has an undo, and the payment has none."""
    purchase = {"supplier_id": supplier_id, "amount_minor": amount_minor, "currency": "EUR"}
    order = {"order_number": ORDER_NUMBER}
    undo = {"action": "order_cancellation", "arguments": order}
    return [
        {"id": "order", "action": "purchase_order", "arguments": purchase, "undo": undo},
        {"id": "pay", "action": "order_payment", "arguments": purchase | order},
    ]
