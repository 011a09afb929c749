import approvals
from tests.benchmarks.payments import provider


@approvals.register
class Pay(approvals.Action):
    name = "pay"
    money = ("amount_minor", "currency")
    payee = "supplier"
    business_key = ("invoice",)

    class Arguments(approvals.Arguments):
        invoice: str
        supplier: str
        amount_minor: approvals.Amount
        currency: str = "EUR"

    def send(self, plan, idempotency_key):
        if plan.arguments["invoice"].startswith("lost"):
            raise TimeoutError
        return provider.pay(idempotency_key)

    def records(self, start, end):
        return provider.listed()
