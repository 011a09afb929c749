"""A month of payments, and a provider's list of them with differences planted in it."""

import json
import time
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from approvals import actions
from approvals.authority import business_keys
from approvals.models import BusinessKey, Finding, Plan
from approvals.reconciliation import ledger, runs
from effects import seam
from effects.models import Operation
from tests.benchmarks.payments import chores, history, provider

DAYS = 30
# Of every so many operations, one has each kind of difference.
ROUND = 200
# A third of the records are matched by each of these alone.
IDENTIFIERS = ("key", "id", "invoice")


def load(operations):
    """Returns how many operations there are, and the findings that a run should have."""
    count = history.load(operations, DAYS * 86_400, searchable=False)
    BusinessKey.objects.update(indexed_to="")
    business_keys.remember(actions.named("pay"))
    planted = []
    with Path(provider.RECORDS).open("w") as file:
        for number, (plan, record) in enumerate(_payments()):
            kept = IDENTIFIERS[number % len(IDENTIFIERS)]
            record |= {"id": f"BANK-{number}", "key": None, "invoice": None, kept: record[kept]}
            held = _plant(number % ROUND, plan, record, planted)
            file.writelines(json.dumps(each) + "\n" for each in held)
    return count, planted


def _payments():
    for batch in ledger.walk(Operation.objects.all(), "provider_key", "provider_operation_id"):
        entries = ledger.entries(plan_id for plan_id, *_ in batch)
        for plan_id, key, reference in batch:
            plan, at = entries[plan_id].plan, entries[plan_id].sent_at.isoformat()
            record = {"id": reference, "key": key, "at": at, "applied": True}
            if reference is None:  # The provider gave the originals none.
                record |= {"id": key}
                Operation.objects.filter(id=plan_id).update(provider_operation_id=key)
            yield plan, record | plan.document.arguments


def _plant(place, plan, record, planted):
    """Returns what the provider holds for this payment."""
    another = record | {"id": f"HAND-{record['id']}", "key": None}
    match place:
        case 10:
            planted.append(("only_in_ledger", plan.id, None))
            return []
        case 20:
            planted.append(("only_at_destination", None, another["id"]))
            return [record, another | {"invoice": another["id"]}]
        case 30:
            planted.append(("different", plan.id, record["id"]))
            return [record | {"amount_minor": plan.amount_minor + 1}]
        case 40:
            planted.append(("duplicated", plan.id, another["id"]))
            return [record, another | {"invoice": plan.document.arguments["invoice"]}]
        case 50:
            Plan.objects.filter(id=plan.id).update(status="not_applied")
            Operation.objects.filter(id=plan.id).update(status="rejected")
            planted.append(("applied_after_all", plan.id, record["id"]))
    return [record]


class TimedCommits(seam.World):
    longest = 0

    @contextmanager
    def commit(self, name):
        with super().commit(name):
            began = time.monotonic()  # On SQLite, it now has the write lock.
            yield
        self.longest = max(self.longest, time.monotonic() - began)


def reconcile():
    today, world = seam.now().date(), TimedCommits()
    period = (today - timedelta(days=DAYS + 2), today + timedelta(days=1))
    began, cpu = time.monotonic(), time.process_time()
    with seam.replaced(world):
        run = runs.run_now("pay", *period, actor="benchmark")
    return {
        "seconds": time.monotonic() - began,
        "cpu_seconds": time.process_time() - cpu,
        "longest_commit": world.longest,
        "peak_bytes": chores.resident_bytes(),
        "problem": run.problem,
        "matched": run.matched,
    }


def findings():
    return Counter(Finding.objects.values_list("kind", "plan_id", "record_id"))
