"""Turn a camt.053 bank statement, of any version, into a table with a row for each payment."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, iterparse

from approvals.reconciliation.statements.sheets import Cell, Row
from effects.errors import InvalidInput

HEADER: list[Cell] = [
    *("Bank reference", "End-to-end ID", "Booking date", "Amount", "Currency", "Debit or credit"),
    *("Status", "Reversal", "Counterparty", "Counterparty account", "Remittance information"),
    *("Instruction ID", "Value date"),
]
_AMOUNT = re.compile(r"\+?(\d{1,18}(\.\d{0,5}0*)?|\.\d{1,5})", re.ASCII)
_DAY_IN_A_ZONE = re.compile(r"(\d{4}-\d\d-\d\d)(Z|[+-]\d\d:\d\d)")


def rows(file: IO[bytes]) -> Iterator[Row]:
    """Yield a header, then the payments. Each has its entry's number, as a batch's all do."""
    yield 0, HEADER
    for number, entry in enumerate(_entries(file), 1):
        for cells in _payments(number, entry):
            yield number, cells


def _entries(file: IO[bytes]) -> Iterator[Element]:
    """Yield each `Ntry`, without namespaces, and drop it afterwards."""
    statement = None
    try:
        for event, element in iterparse(file, ("start", "end"), forbid_dtd=True):
            if event == "start":
                element.tag = element.tag.rpartition("}")[2]
                statement = element if element.tag == "Stmt" else statement
            elif element.tag == "Ntry" and statement is not None:
                yield element
                statement.clear()
    except DefusedXmlException:
        raise InvalidInput("The file has a DOCTYPE, which camt.053 never has.") from None
    except (ParseError, LookupError, ValueError) as error:  # The last two are for encodings.
        raise InvalidInput(f"The file is not valid XML ({error}).") from None
    if statement is None:
        raise InvalidInput("The file is XML, but not a camt.053 statement.")


def _payments(number: int, entry: Element) -> Iterator[list[Cell]]:
    booked = _money(entry, "Amt")
    side = _text(entry, "CdtDbtInd")
    if booked is None or side not in ("DBIT", "CRDT"):
        raise InvalidInput(f"Entry {number} lacks a valid Amt or CdtDbtInd.")
    reference = _text(entry, "AcctSvcrRef")
    details = entry.findall("NtryDtls/TxDtls")
    if len(details) < 2:
        only = details[0] if details else Element("TxDtls")
        yield _cells(entry, only, reference or _text(only, "Refs/AcctSvcrRef"), booked, side)
        return
    parts = [(each, _money(each, "Amt", "AmtDtls/TxAmt/Amt")) for each in details]
    parts_with_sides = [
        (each, money, _text(each, "CdtDbtInd") or side) for each, money in parts if money
    ]
    total = sum(money[0] if own == side else -money[0] for _, money, own in parts_with_sides)
    if len(parts_with_sides) < len(details) or total != booked[0]:
        # The parts do not explain what left the account, so a person must look at the whole.
        yield _cells(entry, Element("TxDtls"), reference, booked, side)
        return
    for place, (each, money, own_side) in enumerate(parts_with_sides, 1):
        own_reference = _text(each, "Refs/AcctSvcrRef") or (reference and f"{reference}/{place}")
        yield _cells(entry, each, own_reference, money, own_side)


def _cells(
    entry: Element, details: Element, reference: str, money: tuple[Decimal, str], side: str
) -> list[Cell]:
    ordered = _money(details, "AmtDtls/InstdAmt/Amt")
    # The ledger has a payment in the currency that it was ordered in.
    amount, currency = ordered if ordered and ordered[1] != money[1] else money
    is_reversal = (
        _text(entry, "RvslInd") in ("true", "1")
        or _text(entry, "BkTxCd/Domn/Fmly/SubFmlyCd") == "RRTN"
        or details.find("RtrInf") is not None
    )
    party = "RltdPties/Cdtr" if (side == "DBIT") != is_reversal else "RltdPties/Dbtr"
    key = _text(details, "Refs/EndToEndId")
    return [
        reference,
        "" if key == "NOTPROVIDED" else key,
        _day(entry, "BookgDt") or _day(entry, "ValDt"),
        f"{amount:.5f}",  # With five decimals, nobody can take the point for a thousands separator.
        currency,
        side,
        _text(entry, "Sts/Cd", "Sts/Prtry", "Sts"),
        "yes" if is_reversal else "no",
        _text(details, f"{party}/Nm", f"{party}/Pty/Nm"),
        _text(details, f"{party}Acct/Id/IBAN", f"{party}Acct/Id/Othr/Id"),
        _text(details, "RmtInf/Strd/CdtrRefInf/Ref", "RmtInf/Strd/RfrdDocInf/Nb", "RmtInf/Ustrd"),
        _text(details, "Refs/InstrId"),
        _day(entry, "ValDt"),
    ]


def _money(element: Element, *paths: str) -> tuple[Decimal, str] | None:
    for path in paths:
        if (found := element.find(path)) is not None and _AMOUNT.fullmatch(_text(element, path)):
            return Decimal(_text(element, path)), found.get("Ccy", "")
    return None


def _day(entry: Element, name: str) -> str:
    text = _text(entry, f"{name}/Dt", f"{name}/DtTm")
    return match[1] if (match := _DAY_IN_A_ZONE.fullmatch(text)) else text


def _text(element: Element, *paths: str) -> str:
    """Return the text at the first of these paths that has any."""
    return next(filter(None, (element.findtext(path, "").strip() for path in paths)), "")
