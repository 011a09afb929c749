"""Sequences: an order and its payment under one approval, proposed through the API."""

import textwrap
from typing import Any

from approvals.administration import people
from approvals.agents import SequenceAnswer
from approvals.authority.sequences import Standing
from approvals.models import Plan
from approvals.sequences import decide
from effects.models import Incident
from erp_mock import faults
from erp_mock.demo import buying, seed
from erp_mock.demo.scenarios import api
from erp_mock.demo.scenarios.stage import A_WHILE_SECONDS, Stage, admit, scenario, work
from erp_mock.models import Delivery, Fault, Payout, PurchaseOrder

PAYABLE = buying.steps("SUP-42", 1_250_000)
OVER_THE_BANKS_LIMIT = buying.steps("SUP-42", 3_000_000)
STORY_COLUMNS = 72


class Purchase:
    """One sequence on the stage, proposed and approved."""

    ID = "purchase-1"

    def __init__(self, stage: Stage, steps: list[dict[str, Any]]) -> None:
        self.stage, self.agent = stage, stage.others.enter_context(api.client())
        proposed = self.agent.propose_sequence(self.ID, steps)
        stage.see("agent", "proposes a sequence", proposed.status, "awaiting_approval")
        for number, step in enumerate(Standing.of(Plan.objects.all()).steps, start=1):
            stage.note("", f"{number}. {step.plan.summary}")
            if step.undo:
                stage.note("", f"   Undo: {step.undo.summary}")
        decide.approve(f"{seed.AGENT}/{self.ID}", people.find("approver"), proposed.digest)
        stage.see("approver", "approves all of it at once", self.answer.status, "approved")
        stage.plan_id = self.plan_id("pay")

    @property
    def answer(self) -> SequenceAnswer:
        return self.agent.get_sequence(self.ID)

    def plan_id(self, step: str) -> str:
        return f"{seed.AGENT}/{self.ID}@{step}"

    def work(self, what: str, expected: str) -> None:
        """A while later, a worker does what is due. `expected` is the sequence's status then."""
        self.stage.clock.advance(A_WHILE_SECONDS)
        work()
        self.stage.see("worker", what, self.answer.status, expected)

    def see_steps(self, *expected: str) -> None:
        statuses = tuple(step.status for step in self.answer.steps)
        self.stage.see("agent", "reads the steps", statuses, expected)

    def see_undo(self, status: str, reason: str | None) -> None:
        undo = self.answer.steps[0].undo
        assert undo
        self.stage.see("agent", "reads the order's undo", undo.status, status)
        if reason:
            self.stage.see("agent", "reads its reason", undo.reason, reason)

    def see_order(self, expected: str) -> None:
        self.stage.see("ERP", "shows the order as", PurchaseOrder.objects.get().state, expected)

    def quote_next(self) -> None:
        first, *rest = textwrap.wrap(f"is told: {self.answer.next}", STORY_COLUMNS)
        self.stage.note("agent", first)
        for line in rest:
            self.stage.note("", line)


@scenario("sequence:completes", "An order, and a payment that uses its number", effects=2)
def completes(stage: Stage) -> None:
    purchase = Purchase(stage, PAYABLE)
    purchase.work("sends the order, and then the payment", "applied")
    stage.see("ERP", "has paid order", Payout.objects.get().order.number, "PO-000001")
    purchase.see_undo("withdrawn", "not_needed")
    purchase.quote_next()


@scenario("sequence:payment-refused", "The payment is refused; the order is cancelled", effects=2)
def payment_refused(stage: Stage) -> None:
    purchase = Purchase(stage, OVER_THE_BANKS_LIMIT)
    purchase.work("orders, is refused the payment, and cancels the order", "undone")
    purchase.see_steps("applied", "not_applied")
    stage.see("agent", "reads the cause", purchase.answer.reason, "over_bank_limit")
    purchase.see_undo("applied", None)
    purchase.see_order("cancelled")
    purchase.quote_next()


@scenario("sequence:lost-reply", "The middle step's reply is lost, and it goes on", effects=3)
def lost_reply(stage: Stage) -> None:
    purchase = Purchase(stage, [*PAYABLE, _freight("SUP-17")])
    admit(purchase.plan_id("order"))
    stage.see("worker", "sends the first step", purchase.answer.status, "in_progress")
    faults.arm(Fault.AFTER_COMMIT_BEFORE_ACK)
    purchase.work("sends the payment; the ERP pays and hangs up", "unknown")
    purchase.see_steps("applied", "unknown", "approved")
    stage.see("ERP", "has had no third step and no undo: requests", Delivery.objects.count(), 2)
    purchase.quote_next()
    purchase.work("looks the payment up, and sends the last step", "applied")
    stage.see_settled_by("probe")
    stage.see("ERP", "has received requests", Delivery.objects.count(), 3)


@scenario(
    "sequence:undo-fails", "The last step fails, and a paid order cannot be cancelled", effects=2
)
def undo_fails(stage: Stage) -> None:
    purchase = Purchase(stage, [*PAYABLE, _freight("SUP-66")])  # That supplier is blocked.
    purchase.work("orders, pays, is refused the freight, and tries to cancel", "partly_applied")
    purchase.see_steps("applied", "applied", "not_applied")
    purchase.see_undo("not_applied", "order_paid")
    purchase.see_order("paid")
    stage.see(
        "desk", "shows an operator the incident", Incident.objects.get().kind, "partly_applied"
    )
    purchase.quote_next()


def _freight(supplier_id: str) -> dict[str, Any]:
    arguments = {"supplier_id": supplier_id, "amount_minor": 40_000, "currency": "EUR"}
    return {"id": "freight", "action": "purchase_order", "arguments": arguments}
