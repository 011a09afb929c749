from datetime import date, timedelta

import approvals
from approvals.models import Plan
from approvals.models.reconciliation import Total
from approvals.reconciliation import decisions
from approvals.records import Record
from tests.approvals.reconciliation.books import FEBRUARY, Pay, found, row


def test_each_kind_of_difference_is_found_and_nothing_else(books):
    books.pay("same")
    books.bank.held.remove(books.pay("lost")[1])
    changed = books.pay("changed")[1]
    changed["amount_minor"] = 1100
    failed = books.pay("failed")[1]
    failed["applied"] = False
    books.pay("twice")
    again, by_hand = books.bank.write("TWICE "), books.bank.write("by hand", amount_minor=70)
    refused = books.pay_and_refuse("refused")[1]
    books.pay_and_refuse("rightly refused")[1]["applied"] = False
    books.bank.write("draft", applied=False)

    run = books.run()

    assert found(run) == [
        ("applied_after_all", "bot/refused", refused["id"]),
        ("different", "bot/changed", changed["id"]),
        ("different", "bot/failed", failed["id"]),
        ("duplicated", "bot/twice", again["id"]),
        ("only_at_destination", None, by_hand["id"]),
        ("only_in_ledger", "bot/lost", None),
    ]
    assert (run.matched, run.totals) == (2, [Total("EUR", ledger=5000, destination=5170)])


def test_a_key_a_reference_or_a_business_key_matches_and_a_likeness_does_not(books):
    kept = {"by-key": "key", "by-reference": "id", "by-invoice": "invoice", "alike": None}
    for invoice, identifier in kept.items():
        record = books.pay(invoice)[1]
        record |= {"id": invoice, "key": None, "invoice": None, identifier: record.get(identifier)}
        record.pop(None, None)

    run = books.run()

    assert found(run) == [
        ("only_at_destination", None, "alike"),
        ("only_in_ledger", "bot/alike", None),
    ]
    assert run.matched == 3


def test_a_record_with_the_key_but_another_payee_and_invoice_is_different(books):
    books.pay("one")[1].update(supplier="Someone Else", invoice="two")

    assert books.run().period.findings.get().detail == (
        "The payee is not the same. The business key (invoice) is not the same."
    )


def test_a_cancelled_record_agrees_with_an_undone_step_and_hides_no_write_by_hand(books):
    books.pay("one")[1]["applied"] = False
    Plan.objects.update(undone=True)
    run = books.run()
    assert (found(run), run.totals) == ([], [])

    by_hand = books.bank.write("one")
    assert found(books.run()) == [("only_at_destination", None, by_hand["id"])]


def test_a_record_is_listed_twice_harmlessly_but_a_statements_repeated_row_is_a_duplicate(books):
    record = books.pay("one")[1]
    books.bank.held.append(record)

    assert found(books.run()) == []
    assert found(books.run(statement=[row(record["id"])] * 2)) == [
        ("duplicated", "bot/one", record["id"])
    ]


def test_what_another_action_wrote_to_a_shared_list_is_not_found(books):
    class Refund(Pay):
        name = "refund"

    refund = approvals.register(Refund())
    books.pay("one")[1]["invoice"] = None
    refund.held = list(books.bank.held)
    books.bank.write("by hand")
    of_payments = books.run()

    run = books.run(action="refund")

    assert (run.record_count, found(run), run.totals) == (1, [], [])
    assert len(found(of_payments)) == 1


def test_an_operation_at_the_edge_is_matched_across_it_in_both_periods(books):
    books.go_to(1, 31, 23)
    books.pay("late")[1]["at"] += timedelta(days=2)
    books.go_to(2, 2)
    books.bank.write("february's")

    january, february = books.run(), books.run(FEBRUARY)

    assert (found(january), january.totals) == ([], [Total("EUR", 1000, 0, timing=-1000)])
    assert [kind for kind, *_ in found(february)] == ["only_at_destination"]
    assert february.totals == [Total("EUR", 0, 2000, timing=1000)]


def test_days_are_those_of_the_projects_time_zone(books, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    books.go_to(1, 31, 16)
    books.bank.write("by hand")

    assert (len(found(books.run())), len(found(books.run(FEBRUARY)))) == (0, 1)


def test_the_next_statement_closes_what_was_missing_and_shows_a_second_payment(books):
    books.go_to(1, 31)
    books.pay("late"), books.pay("twice")
    january = [row("A", date(2031, 1, 31), invoice="twice")]
    february = [row(each, date(2031, 2, 20), invoice=each) for each in ("late", "twice")]

    assert found(books.run(statement=january)) == [("only_in_ledger", "bot/late", None)]
    assert found(books.run(FEBRUARY, february)) == [("duplicated", "bot/twice", "twice")]
    again = books.run(statement=january)
    assert (found(again), again.matched) == ([], 2)


def test_an_old_invoice_that_is_paid_again_by_hand_is_a_duplicate(books):
    books.pay("old")
    books.go_to(2, 20)
    record = books.bank.write("old")

    assert found(books.run(FEBRUARY)) == [("duplicated", "bot/old", record["id"])]


def test_a_listing_that_fails_halfway_finds_nothing_missing_and_closes_nothing(books):
    earlier = books.bank.write("by hand")
    books.run()
    books.pay("unlisted")
    books.bank.held.clear()
    later = books.bank.write("also by hand")
    books.bank.while_listing = lambda: 1 / 0

    run = books.run()

    assert (run.complete, run.totals) == (False, [])
    assert "ZeroDivisionError" in run.problem
    assert {record for *_, record in found(run)} == {earlier["id"], later["id"]}


def test_what_is_sent_during_a_run_or_is_unknown_is_not_missing(books):
    def pay():
        books.clock.advance(1)
        books.pay("meanwhile")

    books.bank.held.remove(books.pay("unknown", then=TimeoutError())[1])
    books.bank.while_listing = pay

    run = books.run()

    assert (run.complete, found(run), run.unsettled) == (True, [], 2)
    assert books.bank.sends == 2


def test_a_second_payment_is_found_when_its_month_is_run_before_the_operations(books):
    books.go_to(1, 30)
    books.pay("one")
    january = [row("A", date(2031, 1, 30), invoice="one")]
    february = [row("B", date(2031, 2, 10), invoice="one")]
    books.run(FEBRUARY, february)

    assert found(books.run(statement=january)) == [("duplicated", "bot/one", "B")]
    assert found(books.run(FEBRUARY, february)) == [("duplicated", "bot/one", "B")]


def test_a_listed_record_whose_date_has_moved_is_no_duplicate_of_itself(books):
    record = books.pay("one")[1]
    books.run()
    record["at"] += timedelta(days=30)

    assert found(books.run(FEBRUARY)) == []


def test_a_returned_payment_is_not_called_a_second_one(books):
    key = books.pay("one")[1]["key"]

    run = books.run(statement=[row("paid", key=key), row("back", amount_minor=-1000, key=key)])

    assert found(run) == [("different", "bot/one", "back")]
    assert "takes back EUR 10.00" in run.period.findings.get().detail


def test_two_listed_writes_with_one_id_are_not_taken_for_one(books):
    record = books.pay("one")[1]
    books.bank.write("by hand", id=record["id"], amount_minor=70)

    assert f"{record['id']} is listed twice" in books.run().problem


def test_a_statement_without_dates_shows_an_earlier_months_invoice_paid_again(books):
    def statement(*invoices):
        return [Record(each, None, None, 1000, "EUR", {"invoice": each}) for each in invoices]

    books.pay("old")
    books.go_to(1, 31)
    books.pay("edge"), books.pay("late")
    books.run(statement=statement("old", "edge"))

    run = books.run(FEBRUARY, statement("old", "edge", "late"))

    assert found(run) == [("duplicated", "bot/edge", "edge"), ("duplicated", "bot/old", "old")]
    assert run.totals == [Total("EUR", 0, 3000, timing=1000)]


def test_a_record_with_another_operations_key_never_stands_in_for_ones_own(books):
    books.pay("lost")[1].update(id="A", key="cf-" + "a" * 40)
    books.pay("twice")
    books.bank.write("twice", id="B", key="cf-" + "b" * 40)
    books.pay("unknown", then=TimeoutError())[1].update(id="C", key="cf-" + "c" * 40)

    assert found(books.run()) == [
        ("duplicated", "bot/twice", "B"),
        ("only_at_destination", None, "A"),
        ("only_at_destination", None, "C"),
        ("only_in_ledger", "bot/lost", None),
    ]


def test_a_correction_that_the_destination_contradicts_is_found(books):
    (paid, record), (returned, _) = books.pay("paid"), books.pay("returned")
    back = books.bank.write("returned", amount_minor=-1000)
    refused, never_held = books.pay_and_refuse("refused")
    books.bank.held.remove(never_held)
    for plan, outcome in ((paid, "not_applied"), (returned, "not_applied"), (refused, "applied")):
        decisions.correct(plan, actor="olga", outcome=outcome, reason="A call", evidence="T-1")

    assert found(books.run()) == [
        ("different", "bot/paid", record["id"]),
        ("different", "bot/returned", back["id"]),
        ("only_in_ledger", "bot/refused", None),
    ]


def test_a_correction_to_applied_is_found_if_the_destination_lists_only_a_failure(books):
    for invoice in ("failed", "paid by hand"):
        plan, record = books.pay_and_refuse(invoice)
        record["applied"] = False
        decisions.correct(plan, actor="olga", outcome="applied", reason="A call", evidence="T-1")
    by_hand = books.bank.write("paid by hand")

    assert found(books.run()) == [
        ("different", "bot/failed", books.bank.held[0]["id"]),
        ("only_at_destination", None, by_hand["id"]),
    ]


def test_a_late_record_with_another_amount_is_a_finding_of_the_operations_month_too(books):
    record = books.pay("one")[1]
    record.update(at=record["at"] + timedelta(days=30), amount_minor=5)

    assert (
        found(books.run(FEBRUARY)) == found(books.run()) == [("different", "bot/one", record["id"])]
    )


def test_a_missing_record_says_so_if_the_listing_gave_no_key_at_all(books):
    books.pay("one")[1].update(id="A", key=None, invoice=None)

    missing = books.run().period.findings.get(kind="only_in_ledger")

    assert "No listed record has a key" in missing.detail
