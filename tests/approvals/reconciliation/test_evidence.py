from dataclasses import replace

from approvals.audit import verification
from approvals.models import Plan
from effects import events
from effects.desk import narration
from effects.models import Operation
from tests.approvals.reconciliation.books import found, row


def test_a_listed_record_with_its_key_and_money_confirms_an_operation_in_doubt(books):
    plan, record = books.pay("one", then=TimeoutError())
    assert plan.status == "unknown"

    run = books.run()

    assert (books.gateway.status(plan), books.bank.sends) == ("applied", 1)
    assert (run.matched, found(run), run.totals[0].difference) == (1, [], 0)
    assert Operation.objects.get().provider_operation_id == record["id"]
    last = narration.narrate(events.history(plan.stream).last())
    assert last.text.startswith("Applied: the provider lists it under its key.")
    assert verification.of_database().problems == []


def test_anything_less_only_suggests_it(books):
    flaws = [{"applied": None}, {"key": None}, {"amount_minor": 1}, {"currency": "USD"}]
    flaws += [{"amount_minor": None}, {"frozen": True}]
    for number, flaw in enumerate(flaws):
        books.pay(f"doubt-{number}", 1000 + number, then=TimeoutError())[1].update(flaw)
        books.pay(f"sure-{number}")  # Or the destination would rest.

    run = books.run()

    statuses = Plan.objects.filter(id__contains="doubt").order_by("id").values_list("status")
    assert list(statuses) == [("unknown",)] * 5 + [("quarantined",)]
    assert [kind for kind, *_ in found(run)] == ["different"] * len(flaws)
    assert all("operator's desk" in each.detail for each in run.period.findings)


def test_a_statement_never_settles_it(books):
    plan, record = books.pay("one", then=TimeoutError())

    run = books.run(statement=[replace(row("A", key=record["key"]), applied=True)])

    assert (books.gateway.status(plan), found(run)) == (
        "unknown",
        [("different", plan.id, "A")],
    )
