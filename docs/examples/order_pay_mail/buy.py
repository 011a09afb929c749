"""Propose an order, its payment and a mail as one sequence. Print the answer as JSON.

Usage: python buy.py ID SUPPLIER_CODE PAYMENT_METHOD ADDRESS
"""

import sys

from approvals.agents import Client

sequence_id, supplier_code, payment_method, address = sys.argv[1:]
money = {"amount_minor": 125_000, "currency": "EUR"}
order_id = {"$from": "order", "pointer": "/provider_operation_id"}
payment_id = {"$from": "pay", "pointer": "/provider_operation_id"}
steps = [
    {
        "id": "order",
        "action": "purchase_order",
        "arguments": {"supplier_code": supplier_code, "description": "Steel", **money},
        "undo": {"action": "cancel_order", "arguments": {"order_id": order_id}},
    },
    {
        "id": "pay",
        "action": "charge",
        "arguments": {"payment_method": payment_method, "order_id": order_id, **money},
    },
    {
        "id": "tell",
        "action": "mail",
        "arguments": {
            "to": address,
            "subject": "We have paid",
            "body": ["We have paid order ", order_id, " with payment ", payment_id, "."],
        },
    },
]

with Client() as gateway:
    print(gateway.propose_sequence(sequence_id, steps).model_dump_json(indent=2))
