"""The `payment_capture` action. The ERP's guarantees vary, so each of its modes has a version."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import product
from typing import Any

from pydantic import Field

import approvals
from approvals import PlanDocument
from effects import OutcomeProbeResult, ProbeStatus
from effects.money import format_money
from erp_mock.demo import erp
from erp_mock.demo.actions.fields import Identifier

# What the versions for forgotten keys count on. An ERP that forgets sooner is treated as one that
# ignores keys, and one that remembers longer is trusted for no more than this.
KEY_LIFETIME_SECONDS = 60


class PaymentCapture(approvals.Action):
    """Captures a payment. A plan expects the revision of the modes that chose its version.

    The ERP turns a capture away if they have changed since, so no resend relies on a promise
    that has been withdrawn.
    """

    name = "payment_capture"
    title = "Payment capture"
    description = "Collect a customer's payment for an invoice. An invoice is captured only once."
    money = ("amount_minor", "currency")
    business_key = ("invoice_id",)
    timeout_seconds = erp.SEND_SECONDS

    class Arguments(approvals.Arguments):
        invoice_id: Identifier = Field(
            title="Invoice", description="The invoice's ID in the ERP, such as INV-1042."
        )
        amount_minor: approvals.Amount = Field(
            title="Amount",
            description="In minor units, up to the invoice's total: 48000 is EUR 480.00.",
        )
        currency: str = Field(
            title="Currency",
            description="The invoice's ISO 4217 code, such as EUR.",
            pattern=r"^[A-Z]{3}$",
        )

    def __init__(self, keys: str, lookup: str) -> None:
        self.version = version_for(keys, lookup)
        self.provider_idempotency_guaranteed = keys != "ignored"
        self.key_lifetime_seconds = KEY_LIFETIME_SECONDS if keys == "forgotten" else None
        self.probe = None if lookup == "none" else _probe
        self.fence = None if keys == "ignored" else _fence

    def read(self, arguments: Mapping[str, Any]) -> approvals.Reading:
        invoice = erp.read(f"/invoices/{arguments['invoice_id']}", named_by="invoice_id")
        modes = erp.read("/payments")
        brief = (modes["key_lifetime_seconds"] or KEY_LIFETIME_SECONDS) < KEY_LIFETIME_SECONDS
        return approvals.Reading(
            expected={"payments": modes["revision"]},
            facts={
                "customer": invoice["customer"],
                "invoice_total": format_money(invoice["amount_minor"], invoice["currency"]),
            },
            version=version_for("ignored" if brief else modes["keys"], modes["lookup"]),
        )

    def describe(self, plan: PlanDocument) -> str:
        amount = format_money(plan.arguments["amount_minor"], plan.arguments["currency"])
        payer = f" from {plan.facts['customer']}" if "customer" in plan.facts else ""
        return f"Capture {amount}{payer} for invoice {plan.arguments['invoice_id']}"

    def send(self, plan: PlanDocument, idempotency_key: str) -> dict[str, Any]:
        body = {**plan.arguments, "expected": plan.expected}
        keyed = self.provider_idempotency_guaranteed
        return erp.write("captures", body, idempotency_key, keyed=keyed)

    def records(self, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
        for capture in erp.listed("captures", start, end):
            yield erp.record(capture, "capture_number", "invoice_id")

    def postcondition(self, plan: PlanDocument, output: Mapping[str, Any]) -> bool:
        return plan.arguments.items() <= output.items()


def version_for(keys: str, lookup: str) -> str:
    return f"keys-{keys}.lookup-{lookup}"


def _probe(plan: PlanDocument, idempotency_key: str) -> OutcomeProbeResult:
    return _under_the_same_modes(plan, erp.look_up("captures", idempotency_key))


def _fence(plan: PlanDocument, idempotency_key: str) -> OutcomeProbeResult:
    return _under_the_same_modes(plan, erp.fence("captures", idempotency_key))


def _under_the_same_modes(plan: PlanDocument, answer: OutcomeProbeResult) -> OutcomeProbeResult:
    """Under other modes the ERP may have forgotten a capture, so its "no" proves nothing.

    If the revision is the plan's after the answer, no mode that forgets keys has come between.
    """
    denies = answer.status in (ProbeStatus.REFUSED, ProbeStatus.NOT_COMMITTED)
    if denies and erp.read("/payments")["revision"] != plan.expected["payments"]:
        detail = "The ERP shows no capture, but its payment modes have changed since the plan."
        return OutcomeProbeResult(ProbeStatus.UNKNOWN, evidence={"detail": detail})
    return answer


# The ERP's defaults come last, which makes theirs the version that agents are shown.
for _modes in product(["ignored", "forgotten", "honoured"], ["none", "lagging", "prompt"]):
    approvals.register(PaymentCapture(*_modes))
