"""Statements for the tests, and a short way to read one."""

import io

import openpyxl

from approvals.reconciliation.statements import columns, files
from approvals.reconciliation.statements.reading import Reading
from tests.fixtures.gateway import Transfer

CLEAN = """id,key,date,amount,currency,payee
T-1,k1,2026-03-02,1250.50,EUR,Müller GmbH
T-2,k2,2026-03-14,99,EUR,Café Nord
T-3,,2026-03-25,-20.25,EUR,Total Energy
"""


def read(content, action=None, **answers):
    action = action or Transfer()
    content = content.encode() if isinstance(content, str) else content
    sheet = columns.sheet_of(files.load("statement", io.BytesIO(content)), answers.get("sheet", ""))
    return Reading(action, sheet, columns.suggested(action, sheet) | answers)


def records(content, **answers):
    return list(read(content, **answers).records())


def amounts(content, **answers):
    return [record.amount_minor for record in records(content, **answers)]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def camt(*entries):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt>'
        f"<Stmt><Id>1</Id>{''.join(entries)}</Stmt></BkToCstmrStmt></Document>"
    )


def entry(reference, amount, *payments, side="DBIT", status="BOOK", more=""):
    return (
        f'<Ntry><Amt Ccy="EUR">{amount}</Amt><CdtDbtInd>{side}</CdtDbtInd>{more}'
        f"<Sts><Cd>{status}</Cd></Sts><BookgDt><Dt>2026-03-02</Dt></BookgDt>"
        f"<AcctSvcrRef>{reference}</AcctSvcrRef><NtryDtls>{''.join(payments)}</NtryDtls></Ntry>"
    )


def payment(key, amount=None, more=""):
    money = f'<Amt Ccy="EUR">{amount}</Amt>' if amount else ""
    return f"<TxDtls><Refs><EndToEndId>{key}</EndToEndId></Refs>{money}{more}</TxDtls>"
