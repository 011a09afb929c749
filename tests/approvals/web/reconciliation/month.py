"""A day of transfers whose destination disagrees with the ledger in several ways."""

from approvals.lifecycle import admit
from approvals.models import Finding
from approvals.models.reconciliation import day_of
from approvals.reconciliation import decisions, runs
from effects import EffectRejected, seam


class Month:
    """`paid` matches. `short` differs, `lost` has a suggested match, and `refused` was applied."""

    def __init__(self, gateway):
        self.day, self.held, self.failure = day_of(seam.now()), [], None
        transfer = gateway.transfer
        transfer.records = self.records
        transfer.faults = [EffectRejected("No such payee.")]
        self.plans = {}
        for name, amount in [("refused", 400), ("paid", 100), ("short", 200), ("lost", 300)]:
            self.plans[name] = gateway.propose(name, amount)
            gateway.work()
        self.add("T-1", 100, key=self.key("paid"))
        self.add("T-2", 150, key=self.key("short"))
        self.add("T-3", 300)
        self.add("T-4", 400, key=self.key("refused"))
        self.add("=BY-HAND", 9_900, payee="<b>Stranger</b>")

    def key(self, name):
        return admit.provider_key(self.plans[name].id)

    def add(self, record_id, amount_minor, **values):
        record = {"id": record_id, "at": seam.now(), "applied": True, "payee": "SUP-42"}
        self.held.append({**record, "amount_minor": amount_minor, "currency": "EUR", **values})

    def records(self, start, end):
        yield from self.held
        if self.failure:
            raise self.failure

    def run(self):
        return runs.run_now("transfer", self.day, self.day, actor="operator")

    def finding(self, **conditions):
        return Finding.objects.get(**conditions)

    def close(self):
        """Close a finding in each way, explain the rest, and sign off."""
        run, lost = self.run(), self.finding(kind="only_in_ledger")
        decisions.accept(lost, lost.counterpart, actor="operator")
        applied = self.finding(kind="applied_after_all")
        decisions.correct(
            applied.plan,
            actor="operator",
            outcome="applied",
            reason="Seen.",
            evidence="T-4",
            finding=applied,
        )
        for each in Finding.objects.filter(status="open"):
            decisions.explain(each, actor="operator", explanation="Known.")
        return decisions.sign_off(run, actor="operator", note="Closed.")
