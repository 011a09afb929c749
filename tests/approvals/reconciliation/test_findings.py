from datetime import date

import pytest

from approvals.audit import verification
from approvals.models import Finding
from approvals.reconciliation import decisions, storing
from approvals.records import Record
from effects import events
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role
from tests.approvals.reconciliation.books import FEBRUARY, found, row


def explain():
    finding = Finding.objects.get(status="open")
    decisions.explain(finding, actor="olga", explanation="Paid by hand.")
    return finding


def test_a_second_run_keeps_an_explanation_until_the_record_changes(books):
    record = books.bank.write("by hand")
    books.run()
    finding = explain()

    assert found(books.run()) == found(books.run((date(2031, 1, 10), date(2031, 1, 20)))) == []
    assert Finding.objects.get().explanation == "Paid by hand."
    with pytest.raises(Refused, match="explained by olga"):
        decisions.explain(finding, actor="otto", explanation="Mine.")

    record["amount_minor"] += 1
    assert len(found(books.run())) == 1


def test_a_finding_goes_when_its_cause_does_and_comes_back_with_it(books):
    record = books.pay("one")[1]
    for held in ([], [record], []):
        books.bank.held = held
        books.run()

    history = events.history(Finding.objects.get(status="open").stream)
    assert [each.type for each in history] == ["finding_opened", "finding_gone", "finding_opened"]


def test_one_write_in_a_listing_and_a_statement_is_one_finding_while_either_shows_it(books):
    books.bank.write("by hand")
    books.run()
    books.run(statement=[row("BANK-7", date(2031, 1, 16), invoice="BY HAND")])
    books.bank.held.clear()

    assert len(found(books.run())) == Finding.objects.count() == 1
    assert found(books.run(statement=[])) == []


def test_an_undated_row_that_was_explained_last_month_is_found_again_in_this_one(books):
    rent = [Record("rent", amount_minor=1000, currency="EUR")]
    books.run(statement=rent)
    explain()

    assert (found(books.run(statement=rent)), len(found(books.run(FEBRUARY, rent)))) == ([], 1)


def test_a_suggested_match_waits_for_a_person_and_then_lasts(books):
    books.pay("one")
    statement = [
        row("other payee", supplier="Example Timber"),
        row("other amount", amount_minor=1001),
        row("too late", date(2031, 1, 25)),
        row("it", date(2031, 1, 17), supplier="EXAMPLE METALS LTD"),
    ]
    assert books.run(statement=statement).matched == 0
    missing = Finding.objects.get(kind="only_in_ledger")
    assert missing.counterpart.record_id == "it"

    with pytest.raises(Refused, match="not suggested"):
        decisions.accept(Finding.objects.get(record_id="too late"), missing, actor="olga")
    decisions.accept(missing.counterpart, missing, actor="olga")

    run = books.run(statement=statement)
    assert (run.matched, len(found(run)), Finding.objects.count()) == (1, 3, 5)


def test_a_sign_off_needs_the_latest_run_complete_and_no_open_finding(books):
    def refusal(run):
        with pytest.raises(Refused) as caught:
            decisions.sign_off(run, actor="olga")
        return caught.value.code

    books.bank.write("by hand")
    first = books.run()
    assert refusal(first) == "findings_open"
    with pytest.raises(InvalidInput, match="is required"):
        decisions.explain(Finding.objects.get(), actor="olga", explanation=" ")
    explain()
    books.bank.while_listing = lambda: 1 / 0
    assert (refusal(books.run()), refusal(first)) == ("incomplete", "run_again")

    books.bank.while_listing = lambda: None
    last = books.run()
    decisions.sign_off(last, actor="olga")
    assert refusal(last) == "signed_off"


def test_a_later_finding_ends_a_sign_off_whose_records_are_kept(books):
    books.pay("one")
    unsigned, signed = books.run(), books.run()
    sign_off = decisions.sign_off(signed, actor="olga")
    assert books.run().period.sign_off == sign_off

    books.bank.write("backdated")
    books.run((date(2031, 1, 15), date(2031, 1, 15)))
    explain()

    assert signed.period.sign_off is None
    assert (unsigned.records.count(), storing.digest_of(signed)) == (0, sign_off.digest)
    assert events.history(signed.period.stream).get(type="period_signed_off").data["records"] == 1
    assert verification.of_database().problems == []


def test_an_operation_is_missing_again_when_its_accepted_record_has_gone(books):
    books.pay("one")
    books.run(statement=[row("A")])
    decisions.accept(*Finding.objects.all(), actor="olga")

    assert found(books.run(statement=[])) == [("only_in_ledger", "bot/one", None)]
    assert verification.of_database().problems == []
    assert found(books.run(statement=[row("A")])) == []


def test_a_match_that_was_accepted_across_the_edge_lasts(books):
    books.go_to(1, 31)
    books.pay("one")
    books.run(statement=[])
    books.run(FEBRUARY, [row("A", date(2031, 2, 1))])
    decisions.accept(*Finding.objects.all(), actor="olga")

    assert found(books.run(statement=[])) == []


def test_a_sign_off_ends_when_a_later_run_has_other_totals(books):
    books.pay("one")
    decisions.sign_off(books.run(), actor="olga")
    books.pay("two")

    assert books.run().period.sign_off is None


def test_a_sign_off_before_the_period_is_over_says_so_wherever_it_is_shown(books, client_of):
    early = decisions.sign_off(books.run(), actor="olga")
    books.go_to(2, 2)
    client = client_of(books.gateway.person("audrey", Role.AUDITOR))

    def told():
        pages = [client.get(url).text for url in ("/reconciliation/", period.get_absolute_url())]
        return [">Signed off in part<" in page for page in pages]

    period = early.period
    assert told() == [True, True]
    assert "only up to 2031-01-15T12:00:01" in " ".join(verification.of_database().proved)
    decisions.sign_off(books.run(), actor="olga")
    assert told() == [False, False]


def test_a_period_that_has_not_begun_cannot_be_signed_off(books):
    with pytest.raises(Refused, match="had not begun"):
        decisions.sign_off(books.run(FEBRUARY), actor="olga")
