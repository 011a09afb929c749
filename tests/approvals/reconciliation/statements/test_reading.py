from datetime import UTC, datetime

import pytest

from approvals.reconciliation.statements.columns import Question
from approvals.reconciliation.statements.reading import Unreadable
from approvals.records import Record
from tests.approvals.reconciliation.statements.samples import (
    CLEAN,
    amounts,
    read,
    records,
    workbook,
)
from tests.fixtures.gateway import Transfer


def paid(*figures, currency="EUR"):
    return "date;amount;currency\n" + "".join(f"2026-03-02;{it};{currency}\n" for it in figures)


def dated(*days):
    return "date;amount (EUR)\n" + "".join(f"{day};1\n" for day in days)


def moments(content, **answers):
    return [f"{record.at:%Y-%m-%d %H:%M}" for record in records(content, **answers)]


def problems(content):
    with pytest.raises(Unreadable) as refusal:
        read(content)
    return refusal.value.problems


def test_plain_column_names_need_no_mapping():
    at = datetime(2026, 3, 2, tzinfo=UTC)
    assert records(CLEAN)[0] == Record("T-1", at, "k1", 125_050, "EUR", {"payee": "Müller GmbH"})
    assert amounts("id,at,amount_minor,currency\nT-1,2026-03-02T09:00Z,1250,EUR") == [1250]


def test_amounts_are_read_however_they_are_spelled():
    figures = (
        "1,234.50",
        "1'234.5",
        "EUR 1 234.50",
        "+1234.500",
        "1.2345E+03",
        "(7.00)",
        "7-",
        "-.5",
    )
    assert amounts(paid(*figures)) == [123_450] * 5 + [-700, -700, -50]


def test_a_separator_is_settled_by_the_other_rows_or_else_by_a_person():
    assert amounts(paid("1.250", "3,50")) == [125_000, 350]
    with pytest.raises(Question, match=r'decimal mark.*row 2 has "1\.250"'):
        read(paid("1.250", "3"))
    assert amounts(paid("1.250"), decimal="point") == [125]
    assert amounts(paid("1.250", currency="KWD"), decimal="comma") == [1_250_000]
    assert amounts(paid("1.25"), decimal="comma") == [125]


def test_dates_are_read_however_they_are_spelled():
    days = "2026/3/2", "20260302", "2 March 2026", "Mar 2nd, 2026", "02-Mrz-26", "2 mars 2026"
    assert set(moments(dated(*days, "46083"))) == {"2026-03-02 00:00"}
    long = "Monday, March 2, 2026", "Montag, 2. März 2026", "Mon 2 Mar 2026", "lundi 2 mars 2026"
    long += ("segunda-feira, 2 de março de 2026",)
    assert set(moments(dated(*long))) == {"2026-03-02 00:00"}
    times = "2026-03-02T15:30:00+01:00", "2 Mar 2026 2:30 PM", "2026-03-02 14:30:00 UTC"
    assert set(moments(dated(*times, "1772461800"))) == {"2026-03-02 14:30"}


def test_a_day_without_an_offset_is_in_the_projects_time_zone(settings):
    settings.TIME_ZONE = "America/New_York"
    assert moments(dated("2026-03-02", "2026-03-02T00:00Z")) == [
        "2026-03-02 05:00",
        "2026-03-02 00:00",
    ]


def test_day_and_month_are_settled_by_the_other_rows_or_else_by_a_person():
    assert moments(dated("03/02/2026", "03/13/2026"))[0] == "2026-03-02 00:00"
    assert moments(dated("03/03/2026")) == ["2026-03-03 00:00"]
    with pytest.raises(Question, match='row 2 has "03/02/2026"'):
        read(dated("03/02/2026"))
    assert moments(dated("03/02/2026"), dates="dmy") == ["2026-02-03 00:00"]
    assert problems(dated("13/03/2026", "03/14/2026")) == [
        'Row 3: "03/14/2026" under date is written another way than the rest: '
        'row 2 has "13/03/2026".'
    ]


def test_a_file_of_negative_amounts_is_asked_about():
    with pytest.raises(Question, match="Most amounts are negative"):
        read(paid("-5", "-6", "7"))
    assert amounts(paid("-5", "-6", "7"), payments="negative") == [500, 600, -700]
    assert amounts(paid("-5", "7"), payments="negative", opposite="skip") == [500]


def test_debits_count_as_payments_with_a_minus_or_without_but_not_with_both():
    header = "date,debit (EUR),credit (EUR)\n"
    assert amounts(f"{header}2026-03-02,-5,0.00\n2026-03-02,,2") == [500, -200]
    assert amounts("date,amount EUR,D/C\n2026-03-02,5,D\n2026-03-02,2,C") == [500, -200]
    assert problems(f"{header}2026-03-02,5,\n2026-03-02,-5,\n2026-03-02,1,2") == [
        "Row 3: some debits have a minus and some have none. Write a reversal as a credit.",
        "Row 4: it has both a debit and a credit.",
    ]


def test_the_unit_and_the_currency_are_never_assumed():
    class Charge(Transfer):
        money = ("amount", "currency")

    with pytest.raises(Question, match="minor units"):
        read(paid("1250"), Charge())
    with pytest.raises(Question, match="minor units"):
        read("date,amount (cents),currency\n2026-03-02,1250,EUR")
    with pytest.raises(Question, match="Which currency"):
        read("date,amount\n2026-03-02,5")


def test_a_row_without_an_id_has_the_same_one_in_every_export():
    first, again, other = records(paid("5.00", "5.00", "6.00"))
    assert first.id == again.id != other.id
    assert [each.id for each in records(paid("6,00", "5"))] == [other.id, first.id]


def test_a_total_without_a_label_must_be_the_total():
    assert amounts(paid("5", "6") + ";11;") == [500, 600]
    assert problems(paid("5", "6") + ";12;EUR") == ["Row 4: date is empty."]


def test_every_row_that_cannot_be_read_is_named():
    assert problems(paid("1.2345", "", "$5", "5")) == [
        'Row 2: "1.2345" under amount is not an amount in EUR, which has 2 decimal places.',
        "Row 3: amount is empty.",
        'Row 4: "$5" under amount is not an amount in EUR, which has 2 decimal places.',
    ]
    assert problems(dated("2026-02-30")) == ['Row 2: "2026-02-30" under date is not a date.']


def test_what_a_spreadsheet_has_lost_is_not_made_up():
    rows = [["id", "amount EUR"], [1234567890123456789, 5], ["#N/A", 5], ["T-1", "=2+3"], [42.0, 5]]
    assert [problem[-32:] for problem in problems(workbook(Sheet=rows))] == [
        "gits. Format the column as text.",
        "der id is a spreadsheet's error.",
        "Row 4: amount EUR is empty.",
    ]


def test_a_cancelled_row_is_no_payment():
    content = b"id,amount,currency,status\nA,1.50,EUR,Cancelled\nB,2.50,EUR,void\nC,3.50,EUR,paid\n"
    assert [each.id for each in records(content)] == ["C"]


def test_a_returned_payment_is_no_payment_and_an_unknown_status_is_shown():
    reading = read(
        "id,amount,currency,status\nA,1.50,EUR,Returned\nB,2.50,EUR,paid\n"
        "C,-2.50,EUR,Reversed\nD,3.50,EUR,Draft\nE,4.50,EUR,On hold\n"
    )
    assert [each.id for each in reading.records()] == ["B", "C", "E"]
    assert reading.statuses() == "paid (1), reversed (1), on hold (1)"


def test_a_returned_payment_is_taken_back_once_if_both_of_its_rows_are_marked():
    reading = read(
        "id,key,amount,currency,status\nA,k1,9.50,EUR,Returned\nB,k2,9.50,EUR,Reversed\n"
        "C,k2,-9.50,EUR,Reversed\nD,k3,2.50,EUR,Paid\n"
    )
    assert sorted(each.id for each in reading.records()) == ["B", "C", "D"]
    assert reading.totals == {"EUR": 250}


@pytest.mark.parametrize(
    "pair",
    [
        "A,k1,9.50,Returned\nB,k1,-9.50,Booked",
        "A,k1,9.50,Returned\nB,,-9.50,Returned",
        "A,,9.50,Reversed\nB,,-9.50,Reversed",
        "A,,9.50,Returned\nA,,-9.50,Booked",
        "A,k1,9.50,Paid\nB,k1,-9.50,Returned",
    ],
)
def test_a_payment_and_its_return_add_up_to_nothing_however_they_are_marked(pair):
    reading = read(f"id,key,amount (EUR),status\n{pair}\nD,k3,2.50,Paid\n")
    assert (reading.count, reading.totals) == (3, {"EUR": 250})


def test_a_returned_payment_needs_no_date_but_a_row_that_takes_money_back_does():
    text = "id,date,amount (EUR),status\nA,,{},Returned\nD,2026-03-02,2.50,Paid\n"
    assert read(text.format("9.50")).totals == {"EUR": 250}
    with pytest.raises(Unreadable, match="Row 2: date is empty"):
        read(text.format("-9.50"))
