"""The playground's actions. Proposals take the agent's real path, so policy judges each of them."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from approvals.agents.schemas import SequenceProposal
from approvals.api import sequences
from approvals.lifecycle import propose
from approvals.models import Agent, Plan
from approvals.statuses import Outcome, Status
from effects.errors import CounterfoilError, Refused
from erp_mock import by_hand, faults, payments, suppliers
from erp_mock.demo import buying, seed
from erp_mock.demo.reconciling import reconcile_captures
from erp_mock.models import Fault, Invoice
from erp_mock.routers import DATABASE

# No sample plan is for this supplier, so changing it spoils none of them.
TRIAL_SUPPLIER = "SUP-99"
NOTE = "Sent from the playground."


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    invitation: str
    button: str
    run: Callable[[str], object]  # Takes the operation ID.
    ending: Status | Outcome
    lesson: str  # Shown only if it came to that ending, by requests that met these faults.
    faults: tuple[str, ...] = ("",)


def take(step: Step, ticket: str) -> None:
    """Run a step. The page's ticket is in the operation ID, so a double click does nothing more."""
    operation_id = f"try-{step.name}-{ticket}"
    if not Plan.objects.filter(id=f"{_agent().name}/{operation_id}").exists():
        step.run(operation_id)


def step_of(plan: Plan) -> Step | None:
    return next((s for s in STEPS.values() if plan.operation_id.startswith(f"try-{s.name}-")), None)


def new_ticket() -> str:
    return secrets.token_hex(4)


def order(operation_id: str, supplier_id: str, amount_minor: int) -> None:
    arguments = {"supplier_id": supplier_id, "amount_minor": amount_minor, "currency": "EUR"}
    _propose(operation_id, "purchase_order", arguments)


def change_bank_account(supplier_id: str) -> None:
    revision = suppliers.get(supplier_id).revision
    suppliers.change(supplier_id, bank_account=f"XX00 9999 0000 0000 {revision + 1:04}")


def reset_erp() -> None:
    faults.clear()
    payments.back_to_normal()


def _agent() -> Agent:
    if (agent := seed.agent()) is None:
        raise Refused("no_agent", "The demo has no agent yet. `serve` adds one when it starts.")
    return agent


def _propose(operation_id: str, action: str, arguments: Mapping[str, Any]) -> None:
    propose.propose(_agent(), operation_id, action, arguments, NOTE)


@contextmanager
def _losing_the_reply() -> Iterator[None]:
    """Arm the fault first, as the worker may send at once. Disarm it if the proposal fails."""
    armed = faults.arm(Fault.AFTER_COMMIT_BEFORE_ACK)
    try:
        yield
    except CounterfoilError:
        armed.delete()
        raise


def _lose_a_reply(operation_id: str) -> None:
    with _losing_the_reply():
        order(operation_id, TRIAL_SUPPLIER, 240_000)


def _change_the_supplier(operation_id: str) -> None:
    order(operation_id, TRIAL_SUPPLIER, 990_000)
    change_bank_account(TRIAL_SUPPLIER)


def _trial_invoice(prefix: str, operation_id: str) -> Invoice:
    """An invoice is captured only once, so each try needs its own."""
    return Invoice.objects.get_or_create(
        id=f"{prefix}{operation_id.rpartition('-')[2].upper()}",
        defaults={"customer": "Trial Retail", "amount_minor": 75_000, "currency": "EUR"},
    )[0]


def _capture(operation_id: str, invoice: Invoice) -> None:
    money = {"amount_minor": invoice.amount_minor, "currency": invoice.currency}
    _propose(operation_id, "payment_capture", {"invoice_id": invoice.id, **money})


def _capture_blindly(operation_id: str) -> None:
    invoice = _trial_invoice("INV-", operation_id)
    payments.set_modes(keys="ignored", lookup="none")
    with _losing_the_reply():
        _capture(operation_id, invoice)


def _capture_by_hand(operation_id: str) -> None:
    invoice = _trial_invoice("INV-H", operation_id)
    with transaction.atomic(using=DATABASE):  # A double click captures once.
        if not invoice.captures.exists():
            by_hand.capture(invoice.id)
    run = reconcile_captures(actor=seed.ACTOR)
    if not run.complete:  # Proposed now, the invoice would be captured a second time.
        raise Refused("not_reconciled", f"The reconciliation did not finish. {run.problem}")
    _capture(operation_id, invoice)


def _order_and_pay(sequence_id: str) -> None:
    proposal = {"steps": buying.steps("SUP-17", 3_000_000), "note": NOTE}
    sequences.to_proposal(_agent(), sequence_id, SequenceProposal.model_validate(proposal))


STEPS = {
    step.name: step
    for step in [
        Step(
            "approval",
            "A person signs the exact plan",
            "Orders above EUR 5,000.00 wait for an approver. Until then the ERP hears nothing.",
            "Order EUR 8,400.00",
            lambda operation_id: order(operation_id, "SUP-17", 840_000),
            Status.APPLIED,
            "What was sent is what was signed, and the ERP holds one order for it.",
        ),
        Step(
            "lost-reply",
            "The reply is lost",
            "The ERP places a small order, then hangs up. The agent cannot tell if it worked.",
            "Order, and lose the reply",
            _lose_a_reply,
            Status.APPLIED,
            "Counterfoil asked the ERP what had happened, and so had no need to send it again.",
            (Fault.AFTER_COMMIT_BEFORE_ACK,),
        ),
        Step(
            "stale",
            "The facts change",
            "The supplier's bank account changes after the plan is made. Approve it anyway.",
            "Order, then change the account",
            _change_the_supplier,
            Status.NOT_APPLIED,
            "The approval was for the old bank account, so no order went to the new one.",
        ),
        Step(
            "blind",
            "Nobody can know",
            "The ERP's payment side drops its keys and its lookup, and then loses a reply.",
            "Capture, and lose the reply",
            _capture_blindly,
            Status.QUARANTINED,
            "A retry could charge the customer twice. Counterfoil has no way to ask about this "
            "request, so it stops and hands the capture to an operator.",
            (Fault.AFTER_COMMIT_BEFORE_ACK,),
        ),
        Step(
            "by-hand",
            "Somebody goes round the gateway",
            "A person captures an invoice at the ERP itself. The books are reconciled, and then "
            "the agent proposes the same invoice.",
            "Capture by hand, then reconcile",
            _capture_by_hand,
            Status.AWAITING_APPROVAL,
            "So small a capture needs no approver. But the ERP's list showed that this invoice is "
            "captured already, so the plan waits for a person, with a warning.",
            (),
        ),
        Step(
            "sequence",
            "A payment fails after its order",
            "One approval covers an order, its payment and the order's undo. The bank will refuse "
            "so large a payment.",
            "Order and pay EUR 30,000.00",
            _order_and_pay,
            Outcome.UNDONE,
            "The payment was refused, so the approved undo cancelled the order. That is "
            "another write, not a rollback: the ERP's books show both.",
            ("", "", ""),
        ),
    ]
}
