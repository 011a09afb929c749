import pytest

from approvals.reconciliation.statements.columns import Question
from tests.approvals.reconciliation.statements.samples import camt, entry, payment, read, records


def told(content, **answers):
    return [(each.id, each.key, each.amount_minor) for each in records(content, **answers)]


def test_a_batch_is_split_only_if_its_parts_add_up():
    parts = payment("k1", "1.250"), payment("NOTPROVIDED", "2")
    assert told(camt(entry("B1", "3.25", *parts), entry("B2", "4.00", *parts))) == [
        ("B1/1", "k1", 125),
        ("B1/2", None, 200),
        ("B2", None, 400),
    ]


def test_receipts_and_pending_entries_are_left_out_and_a_returned_payment_is_not():
    statement = camt(
        entry("paid", "5", payment("k1")),
        entry("waiting", "6", status="PDNG"),
        entry("received", "7", side="CRDT"),
        entry("reversed", "5", payment("k1"), side="CRDT", more="<RvslInd>true</RvslInd>"),
        entry("returned", "8", payment("k0", more="<RtrInf/>"), side="CRDT"),
    )
    assert told(statement) == [
        ("paid", "k1", 500),
        ("reversed", "k1", -500),
        ("returned", "k0", -800),
    ]
    assert read(statement).notes() == [
        "1 row left out (2): pending or failed.",
        "1 row left out (3): money that moved the other way.",
    ]
    assert told(statement, payments="positive") == [("received", None, 700)]


def test_receipts_alone_are_asked_about():
    with pytest.raises(Question, match="Which rows are this action's"):
        read(camt(entry("received", "7", side="CRDT")))


def test_a_payment_is_in_the_currency_that_it_was_ordered_in_and_names_its_payee():
    details = (
        '<AmtDtls><InstdAmt><Amt Ccy="USD">10.00</Amt></InstdAmt></AmtDtls>'
        "<RltdPties><Dbtr><Pty><Nm>Us</Nm></Pty></Dbtr><Cdtr><Pty><Nm>Them</Nm></Pty></Cdtr>"
        "</RltdPties>"
    )
    (record,) = records(camt(entry("A", "9.13", payment("k", more=details))), payee="Counterparty")
    assert (record.amount_minor, record.currency) == (1000, "USD")
    assert record.arguments == {"payee": "Them"}
