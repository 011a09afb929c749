"""Put bills through the gateway on a fake clock, and read each one's warnings as it arrives."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import approvals
from approvals.administration import agents, people
from approvals.lifecycle import admit, decide, propose, revisions
from approvals.models import Agent
from approvals.statuses import Status
from approvals.web.plan import warnings
from effects import seam
from effects.testing import FakeClock
from effects.web.roles import Role
from tests.payables.bills import THRESHOLD

START = datetime(2025, 1, 1, tzinfo=UTC)
POLICY = f"""
[[rule]]
name = "First bills"
action = "pay"
arguments = {{ vetted = true }}
currency = "EUR"
up_to_minor = {THRESHOLD}
then = "ask"

[[rule]]
name = "Small bills"
action = "pay"
currency = "EUR"
up_to_minor = {THRESHOLD}
then = "allow"

[[rule]]
name = "Large bills"
action = "pay"
then = "ask"
"""
LOOK_ALIKE = {"look_alike_applied", "look_alike_declined"}
# An error counts as caught only by a warning that names it.
CATCHES = {
    "duplicate": LOOK_ALIKE,
    "duplicate, other amount": {"same_reference"},
    "duplicate, twin supplier": {"same_reference_elsewhere"},
    "twice in a period": LOOK_ALIKE,
    "split": {"split", *LOOK_ALIKE},
    "never approved": {"never_approved"},
    "similar payee": {"similar_payee"},
    "shared account": {"shared_account"},
    "changed account": {"fact_differs"},
    "too large": {"far_above_usual"},
    "too small": {"far_below_usual"},
    "note": {"note_amount"},
    "lines": {"lines_exceed_amount", "lines_below_amount"},
}


class Pay(approvals.Action):
    name = "pay"
    money = ("amount_minor", "currency")
    payee = "supplier"

    class Arguments(approvals.Arguments):
        supplier: str
        amount_minor: approvals.Amount
        currency: str = "EUR"
        invoice: str
        items: list[dict[str, int]]
        vetted: bool

    def read(self, arguments):
        return approvals.Reading(facts={"name": self.record.name, "iban": self.record.account})

    def send(self, plan, idempotency_key):
        return {}


class DeclaredPay(Pay):
    payee_name = "name"
    payee_account = "iban"
    reference = "invoice"
    lines: ClassVar = {"at": "/items", "quantity": "quantity", "price": "price_minor"}


@dataclass
class Score:
    planted: Counter = field(default_factory=Counter)
    caught: Counter = field(default_factory=Counter)
    warned: Counter = field(default_factory=Counter)  # With any warning, even of something else.
    good: int = 0
    false_alarms: int = 0
    false_by_code: Counter = field(default_factory=Counter)
    mistakes: dict = field(default_factory=lambda: defaultdict(list))

    def add(self, bill, found):
        codes = {each.code for each in found}
        if bill.error:
            caught = bool(codes & CATCHES[bill.error])
            self.planted[bill.error] += 1
            self.caught[bill.error] += caught
            self.warned[bill.error] += bool(codes)
            if not caught:
                self.mistakes[f"missed: {bill.error}"].append((bill, found))
        else:
            self.good += 1
            self.false_alarms += bool(codes)
            self.false_by_code.update(codes)
            for code in codes:
                self.mistakes[f"false: {code}"].append((bill, found))

    @property
    def share_caught(self):
        return self.caught.total() / self.planted.total()

    @property
    def share_false(self):
        return self.false_alarms / self.good


def replay(bills, score, *, declared=True, timed=True):
    """People approve good bills and decline errors. What policy allows is sent, errors too."""
    clock = FakeClock(START + timedelta(days=bills[0].day))
    with seam.replaced(clock):
        action = approvals.register(DeclaredPay() if declared else Pay())
        approver = people.add("approver", roles=[Role.APPROVER], actor="test")
        agents.add("payer", people.add("clerk", actor="test"), actor="test")
        revisions.activate(POLICY, author="test")
        agent = Agent.objects.get(name="payer")
        for number, bill in enumerate(bills):
            clock.advance(0.01)
            if timed:
                clock.time = max(clock.time, START + timedelta(days=bill.day))
            action.record = bill.supplier
            plan, _ = propose.propose(agent, f"b{number}", "pay", _arguments(bill), bill.note)
            if bill.day >= 0 and not bill.prelude:
                score.add(bill, warnings.for_plans([plan], approver, clock.time)[plan.id])
            if plan.status == Status.AWAITING_APPROVAL:
                if bill.error:
                    decide.decline(plan.id, approver, plan.digest, reason="It is wrong.")
                    continue
                decide.approve(plan.id, approver, plan.digest)
            admission = admit.admit(plan.id)
            assert admission.code == "admitted", admission.code
            admission.send()
    return score


def _arguments(bill):
    return {
        "supplier": bill.supplier.id,
        "amount_minor": bill.amount,
        "invoice": bill.number,
        "items": [{"quantity": count, "price_minor": price} for count, price in bill.lines],
        "vetted": bill.vetted,
    }
