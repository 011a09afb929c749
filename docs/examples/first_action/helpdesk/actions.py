import os

import httpx

import approvals


@approvals.register
class Credit(approvals.Action):
    name = "credit"
    money = ("amount_minor", "currency")
    payee = "customer_id"
    provider_idempotency_guaranteed = True  # Only if your API honours the key.

    class Arguments(approvals.Arguments):
        customer_id: str
        amount_minor: approvals.Amount
        currency: str = "EUR"

    def send(self, plan, idempotency_key):
        headers = {"Idempotency-Key": idempotency_key}
        reply = httpx.post(os.environ["CREDITS_URL"], json=plan.arguments, headers=headers)
        return reply.raise_for_status().json()
