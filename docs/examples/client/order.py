"""Order from the demo's supplier, and wait for the outcome: python order.py REQUISITION AMOUNT"""

import sys

from approvals.agents import Client, Status

requisition, amount_minor = sys.argv[1], int(sys.argv[2])

with Client() as client:
    # The ID comes from our own records, so running this again is a replay, not a second order.
    answer = client.propose(
        f"requisition-{requisition}",
        "purchase_order",
        {"supplier_id": "SUP-42", "amount_minor": amount_minor, "currency": "EUR"},
        note="Steel for the next batch.",
    )
    if answer.status is Status.AWAITING_APPROVAL:
        print(f"Waiting for an approver at {answer.url}", flush=True)
    answer = client.wait(answer.operation_id)
    while answer.successor:  # An approver amended it.
        answer = client.wait(answer.successor)

print(answer.status, answer.result or answer.detail)
