import io
import zipfile
from datetime import date

import pytest

from approvals.reconciliation.statements import files, sheets
from approvals.reconciliation.statements.columns import Question
from effects.errors import InvalidInput
from tests.approvals.reconciliation.statements.samples import (
    CLEAN,
    amounts,
    camt,
    read,
    records,
    workbook,
)

HEADER = ["ID", "Key", "Date", "Amount", "Currency", "Payee"]
ROWS = [
    ["T-1", "k1", date(2026, 3, 2), 1250.5, "EUR", "Müller GmbH"],
    ["T-2", "k2", "14 Mar 2026", 99, "eur", "Café Nord"],
    ["T-3", None, 46106, 1000.1 - 1020.35, "EUR", "Total Energy"],
]
AS_SAVED = """Kontoauszug März\r
Konto;DE00 1234;Stand;31.03.2026\r
\r
ID;Key;Buchungstag;Soll;Haben;Währung;Payee;\r
T-1;k1;02.03.2026;1.250,50;;EUR;Müller GmbH;\r
;;;;;;;\r
T-2; k2 ;14.03.2026;"99,00 €";;EUR;Café Nord;\r
T-3;;25.03.2026;;20,25;EUR;Total Energy;\r
Summe;;;1.349,50;20,25;;;\r
"""


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_file_as_a_bank_saves_it_reads_as_a_clean_one(encoding):
    reading = read(AS_SAVED.encode(encoding))
    assert list(reading.records()) == records(CLEAN)
    assert reading.notes() == ["1 row left out (9): a total or a balance."]


def test_a_header_in_unknown_words_is_found_below_a_title_in_known_ones():
    statement = "Currency;EUR\nDag;Tekst;Beløb\n02.03.2026;Husleje;5,00\n"
    answers = {"date": "Dag", "amount": "Beløb", "dates": "dmy", "in_currency": "DKK"}
    assert amounts(statement, **answers) == [500]


def test_a_workbook_reads_as_a_clean_file():
    rows = [["March"], [], HEADER, *ROWS, ["Total", None, None, "=SUM(D4:D6)"]]
    assert records(workbook(Notes=[["Made by", "Accounts"]], Payments=rows)) == records(CLEAN)


def test_of_two_sheets_with_statements_a_person_picks_one():
    book = workbook(March=[HEADER, ROWS[0]], April=[HEADER, ROWS[1]])
    with pytest.raises(Question, match="The workbook has March, April"):
        read(book)
    assert amounts(book, sheet="April") == [9900]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "old .xls workbook"),
        (b"PK\x03\x04 and no more", "is damaged"),
        ("T-1,2026-03-02,5.00\n", "No row of column names"),
        ("date,amount\n2026-03-02,5,25\n", "Row 2 has 3 cells, and the header has 2"),
        ('date,amount\n"2026-03-02,5\n2026-03-03,6\n', "Row 2 is not valid CSV"),
        ("<html><body/></html>", "not a camt.053"),
        (camt()[:-20], "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "has a DOCTYPE"),
    ],
)
def test_a_file_that_is_no_statement_is_refused_with_the_cause(content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_a_file_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", files.MIB)
    monkeypatch.setattr(files, "MAX_XML_BYTES", 2 * files.MIB)
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(3 * files.MIB))
    for content, message in (
        (b"a" * (files.MIB + 1), "larger than 1 MiB"),
        (packed.getvalue(), "unpacks to more than 2 MiB"),
        (CLEAN, "more than 2 rows"),
    ):
        with pytest.raises(InvalidInput, match=message):
            read(content)
