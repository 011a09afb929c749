"""The policy, the cast and the proposals, for both sides of the API."""

import zlib

AGENTS = [f"agent-{number:02}" for number in range(32)]
SUPPLIERS = 1000
POLICY = """
[[rule]]
name = "Small payments"
action = "pay"
currency = "EUR"
up_to_minor = 500_000
then = "allow"

[[rule]]
name = "Large payments"
action = "pay"
then = "ask"

[[cap]]
name = "Daily total"
per = "agent"
currency = "EUR"
total_minor = 1_000_000_000_000
window_seconds = 86_400
then = "ask"
"""


def arguments(invoice, *, large=False):
    """Policy allows a small payment. A large one waits for an approver."""
    number = zlib.crc32(invoice.encode())
    return {
        "invoice": invoice,
        "supplier": f"SUP-{number % SUPPLIERS}",
        "amount_minor": (1_000_000 if large else 1000) + number % 400_000,
    }
