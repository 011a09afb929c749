"""A bank that lists its payments, and a gateway that pays through it in January."""

from datetime import UTC, date, datetime

import approvals
from approvals.lifecycle import propose
from approvals.models import Plan
from approvals.models.reconciliation import start_of
from approvals.reconciliation import runs
from approvals.records import Record
from effects import EffectRejected, seam

JANUARY = (date(2031, 1, 1), date(2031, 1, 31))
FEBRUARY = (date(2031, 2, 1), date(2031, 2, 28))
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
"""


class Pay(approvals.Action):
    name = "pay"
    money = ("amount_minor", "currency")
    payee = "supplier"
    business_key = ("invoice",)

    class Arguments(approvals.Arguments):
        invoice: str
        supplier: str = "Example Metals"
        amount_minor: approvals.Amount
        currency: str = "EUR"

    def __init__(self):
        self.held = []
        self.sends = 0
        self.then = None  # What the next send raises after it has paid.
        self.while_listing = lambda: None

    def write(self, invoice, **values):
        record = {"id": f"P-{invoice}-{len(self.held)}", "at": seam.now(), "applied": True}
        record |= {"invoice": invoice, "amount_minor": 1000, "currency": "EUR", **values}
        self.held.append(record)
        return record

    def send(self, plan, idempotency_key):
        self.sends += 1
        record = self.write(**plan.arguments, key=idempotency_key)
        if error := vars(self).pop("then", None):
            raise error
        return {"provider_operation_id": record["id"]}

    def postcondition(self, plan, output):
        return not output.get("frozen")

    def records(self, start, end):
        yield from [each for each in self.held if not each["at"] or start <= each["at"] < end]
        self.while_listing()


class Books:
    def __init__(self, gateway, clock):
        self.gateway, self.clock, self.bank = gateway, clock, approvals.register(Pay())
        gateway.activate(POLICY)
        self.go_to(1, 15)

    def go_to(self, month, day, hour=12):
        self.clock.time = datetime(2031, month, day, hour, tzinfo=UTC)

    def propose(self, invoice, amount_minor=1000, operation_id=None):
        arguments = {"invoice": invoice, "amount_minor": amount_minor}
        return propose.propose(
            self.gateway.agent, operation_id or invoice.replace(" ", "-"), "pay", arguments
        )[0]

    def pay(self, invoice, amount_minor=1000, then=None):
        """Returns the plan, and the bank's record of it."""
        plan, self.bank.then = self.propose(invoice, amount_minor), then
        self.gateway.work()
        return Plan.objects.get(id=plan.id), self.bank.held[-1]

    def pay_and_refuse(self, invoice):
        return self.pay(invoice, then=EffectRejected("No funds."))

    def run(self, days=JANUARY, statement=None, action="pay"):
        self.clock.advance(1)
        given = None if statement is None else runs.Statement("bank.csv", statement)
        run = runs.run_now(action, *days, actor="olga", statement=given)
        self.clock.advance(1)
        return run


def row(reference, day=date(2031, 1, 15), amount_minor=1000, key=None, **arguments):
    return Record(reference, start_of(day), key, amount_minor, "EUR", arguments)


def found(run, status="open"):
    findings = run.period.findings.filter(status=status)
    return sorted((each.kind, each.plan_id, each.record_id) for each in findings)
