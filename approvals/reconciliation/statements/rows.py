"""One row of a statement: whether it is meant as a record, and the values in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from django.utils import timezone

from approvals.reconciliation.statements import cells, vocabulary
from approvals.reconciliation.statements.columns import AMOUNTS, Mapping, Question, currency_in
from approvals.reconciliation.statements.sheets import Cell, Sheet
from approvals.reconciliation.statements.vocabulary import plain
from effects.errors import InvalidInput
from effects.money import decimals_of, is_currency, parse_money
from effects.text import counted, visible

# Why a row is left out.
NOT_BOOKED = "pending or failed"
RETURNED = "returned or reversed"
TOTAL = "a total or a balance"
REMARK = "a heading or a remark"
OTHER_WAY = "money that moved the other way"

_BLANK = ("", "-", "\u2013")


@dataclass(frozen=True)
class MappedRow:
    number: int
    cells: list[Cell]
    #: The cells that are mapped, by field.
    values: dict[str, Cell]
    mapping: Mapping

    def has(self, field: str) -> bool:
        return self.values.get(field, "") not in _BLANK

    def word(self, field: str) -> str:
        return plain(str(self.values[field])) if field in self.values else ""

    @property
    def is_returned(self) -> bool:
        return self.word("status") in vocabulary.RETURNED

    def why_no_record(self) -> str | None:
        if self.word("status") in vocabulary.NOT_BOOKED:
            return NOT_BOOKED
        if self.word("id") in vocabulary.ONLY_TOTAL or vocabulary.TOTAL.fullmatch(
            self.word("date")
        ):
            return TOTAL
        is_dated = _has_digit(self.values.get("date", ""))
        if (self.has("id") or self.has("key")) and (is_dated or "date" not in self.values):
            return None
        texts = self._texts()
        if any(map(vocabulary.BALANCE.fullmatch, texts)):
            return TOTAL
        if not is_dated and texts and vocabulary.TOTAL.fullmatch(texts[0]):
            return TOTAL
        amounts = [self.values[field] for field in AMOUNTS if field in self.values]
        if amounts and not any(map(_has_digit, amounts)):
            first, *others = self.cells
            is_sentence = not others and " " in str(first) and not cells.dates(first)
            if is_sentence or not any(map(_has_digit, self.cells)):
                return REMARK
        return None

    def may_be_total(self) -> bool:
        """Whether it is a total, should its amount be the sum of the rows above."""
        if "date" not in self.values or self.has("id") or self.has("key"):
            return False
        if self.has("date"):
            return any(text in vocabulary.ONLY_TOTAL for text in self._texts())
        return set(filter(self.has, self.values)) <= {*AMOUNTS, "currency"}

    def text(self, field: str) -> str:
        try:
            return cells.text(self.values[field]) if self.has(field) else ""
        except InvalidInput as error:
            raise self.fault(field, error.message) from None

    def moment(self, order: str) -> datetime:
        if not self.has("date"):
            raise self.fault("date", "is not a date.")
        moment = cells.dates(self.values["date"])[order]
        zone = moment.tzinfo or timezone.get_default_timezone()
        return moment.replace(tzinfo=zone).astimezone(UTC)

    def currency(self, default: str | None) -> str:
        figures = (str(self.values.get(field, "")) for field in AMOUNTS)
        code = str(self.values.get("currency", "")).upper() or currency_in(" ".join(figures))
        if not (code := code or default) and "currency" not in self.values:
            raise Question("Which currency are the amounts in?", "in_currency")
        if not code or not is_currency(code):
            raise self.fault("currency", "is not a currency code, such as EUR.")
        return code

    def debit_and_credit(self, currency: str, mark: str) -> tuple[int, int]:
        """Read both in minor units, with their signs as written. A plain amount is a credit."""
        fields = [field for field in AMOUNTS if field in self.values]
        amounts = {field: self._minor(field, currency, mark) for field in filter(self.has, fields)}
        if not amounts:
            raise self.fault(fields[0], "is not an amount.")
        if fields[0] in ("debit", "credit"):
            return amounts.get("debit", 0), amounts.get("credit", 0)
        if self.word("side") in vocabulary.DEBIT:
            return amounts[fields[0]], 0
        if "side" in self.values and self.word("side") not in vocabulary.CREDIT:
            raise self.fault("side", "is neither debit nor credit.")
        return 0, amounts[fields[0]]

    def fault(self, field: str, fault: str) -> InvalidInput:
        column, cell = self.mapping[field], str(self.values[field])
        said = f'"{cell[:40]}" under {column} {fault}' if cell else f"{column} is empty."
        return InvalidInput(visible(said))

    def _minor(self, field: str, currency: str, mark: str) -> int:
        try:
            amount = parse_money(cells.amounts(self.values[field])[mark], currency, signed=True)
        except InvalidInput:
            places = counted(decimals_of(currency), "decimal place")
            fault = f"is not an amount in {currency}, which has {places}."
            raise self.fault(field, fault) from None
        if field == "amount_minor":
            amount, fraction = divmod(amount, 10 ** decimals_of(currency))
            if fraction:
                raise self.fault(field, "is not a whole number of minor units.")
        return amount

    def _texts(self) -> list[str]:
        return [plain(cell) for cell in self.cells if isinstance(cell, str) and cell]


def mapped(sheet: Sheet, mapping: Mapping) -> Iterator[MappedRow]:
    """Yield a sheet's rows. Every entry of this mapping names a column."""
    places = {field: sheet.columns.index(column) for field, column in mapping.items()}
    for number, row in sheet.rows():
        values = {field: row[at] if at < len(row) else "" for field, at in places.items()}
        yield MappedRow(number, row, values, mapping)


def _has_digit(cell: Cell) -> bool:
    return bool(re.search(r"\d", str(cell)))
