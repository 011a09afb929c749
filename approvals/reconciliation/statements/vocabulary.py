"""The words that banks and accounting programs use in their exports, as `plain` spells them."""

import re
import unicodedata
from functools import lru_cache


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


#: For each field, the names of the columns that hold it, the best first.
COLUMN_NAMES = {
    "id": _words("id, record id, transaction id, payment id, bank reference"),
    "key": _words("key, idempotency key, provider key, end to end id, endtoendid"),
    "date": _words(
        "at, date, booking date, posting date, transaction date, payment date, created, "
        "created at, buchungstag, buchungsdatum, datum, fecha, data, value date"
    ),
    "amount": _words("amount, betrag, montant, importe, importo, bedrag"),
    "amount_minor": _words("amount minor"),
    "debit": _words("debit, debit amount, money out, paid out, withdrawals, soll"),
    "credit": _words("credit, credit amount, money in, paid in, deposits, haben"),
    "side": _words(
        "debit credit, credit debit, debit or credit, d c, dr cr, soll haben, s h, af bij"
    ),
    "currency": _words("currency, currency code, ccy, wahrung, waehrung, devise, moneda"),
    "status": _words("status"),
    "reversal": _words("reversal"),
}
FIELD_NAMES = frozenset(name for names in COLUMN_NAMES.values() for name in names)

DEBIT = frozenset(_words("d, dr, db, dbit, debit, out, s, soll, af"))
CREDIT = frozenset(_words("c, cr, crdt, credit, in, h, haben, bij"))
YES = frozenset(_words("yes, true, 1"))
#: A row with one of these as its status has moved no money.
NOT_BOOKED = frozenset(
    _words(
        "pending, pdng, info, futr, failed, rejected, declined, refused, cancelled, canceled, "
        "void, voided, draft, scheduled, unpaid, not paid, expired, error, denied, vorgemerkt, "
        "abgelehnt"
    )
)
#: One of these is the status of a payment that came back, or of the row that takes it back.
RETURNED = frozenset(_words("returned, reversed, bounced, recalled, storniert"))
ONLY_TOTAL = _words("total, totals, sum, summe, gesamt, gesamtsumme, gesamtbetrag, totaal, totale")
TOTAL = re.compile("|".join([r"(grand |sub ?)?totals?( [a-z].*| \d{4})?", *ONLY_TOTAL]))
BALANCE = re.compile(
    r"(opening|closing) balance|balance (brought|carried) forward|(anfangs|end)saldo"
)


@lru_cache(maxsize=1024)
def plain(text: str) -> str:
    """Spell a name without case, accents, punctuation, or a remark in brackets."""
    text = re.sub(r"\(.*?\)|[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text[:200]))
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
