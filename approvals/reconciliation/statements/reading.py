"""Turn a sheet's rows into records. Every row is checked before the first record is given."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime

from approvals.actions import Action
from approvals.models.reconciliation import day_of
from approvals.reconciliation.statements import cells, columns, rows, vocabulary
from approvals.reconciliation.statements.columns import AMOUNTS, Mapping, Question
from approvals.reconciliation.statements.conventions import Convention
from approvals.reconciliation.statements.rows import MappedRow
from approvals.reconciliation.statements.sheets import Sheet
from approvals.records import Record
from effects.errors import InvalidInput
from effects.text import counted

MAX_PROBLEMS = 10
SAMPLE_ROWS = 10
NAMED_ROWS = 5
NAMED_STATUSES = 10


class Unreadable(InvalidInput):
    """Some rows cannot be read, so none is used."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(" ".join(["The statement cannot be read. Nothing was used.", *problems]))
        self.problems = problems


class Reading:
    """A sheet under a mapping. Making one raises `Question`, `Unreadable` or `InvalidInput`."""

    def __init__(self, action: Action, sheet: Sheet, mapping: Mapping) -> None:
        self.action, self.sheet = action, sheet
        self.mapping = mapping = columns.checked(mapping, action, sheet)
        self.columns = {k: v for k, v in mapping.items() if k not in columns.ANSWERS}
        self.count = 0
        self.totals = Counter[str]()
        self.sample: list[Record] = []
        self._statuses = Counter[str]()
        #: The earliest and the latest time of a record.
        self.span: tuple[datetime, datetime] | None = None

        self._arguments = columns.arguments_of(action)
        self._has_sides = bool(mapping.keys() & {"debit", "credit", "side"})
        usual = "negative" if self._has_sides else "positive"
        #: The sign of the action's own writes in the file. The ledger has them all as positive.
        self._sign = 1 if mapping.get("payments", usual) == "positive" else -1
        # Without a column that marks reversals, a returned payment looks like any other receipt.
        usual = "skip" if "reversal" in mapping else "keep"
        self._keeps_opposite = mapping.get("opposite", usual) == "keep"
        self._problems: list[str] = []
        self._left_out = Counter[str]()
        self._first_left_out = defaultdict[str, list[int]](list)

        self._order, self._mark = self._settle_conventions()
        self._check_every_row()

    def records(self) -> Iterator[Record]:
        for row, record in self._entries():
            if isinstance(record, Record) and self._is_kept(row, record):
                yield record if record.id else replace(record, id=_name_for(record))

    def warning_for(self, first_day: date, last_day: date) -> str:
        """Say so if records are dated outside these days."""
        if self.span is None:
            return ""
        earliest, latest = map(day_of, self.span)
        if latest < first_day or earliest > last_day:
            return (
                "No record is dated within the period. Check the file, and the order of its dates."
            )
        if earliest < first_day or latest > last_day:
            return (
                f"The records run from {earliest} to {latest}, beyond the period. Those outside it "
                "are checked only if they match one of its operations."
            )
        return ""

    def notes(self) -> list[str]:
        """Say which rows are no record, and why."""
        return [
            f"{counted(count, 'row')} left out "
            f"({', '.join(map(str, self._first_left_out[reason]))}"
            f"{' and more' if count > NAMED_ROWS else ''}): {reason}."
            for reason, count in self._left_out.items()
        ]

    def statuses(self) -> str:
        """List those of the records, as a person must judge the words that are not known here."""
        shown = [
            f"{word} ({count:,})" for word, count in self._statuses.most_common(NAMED_STATUSES)
        ]
        return ", ".join(shown) + (" and more" if len(self._statuses) > NAMED_STATUSES else "")

    def _settle_conventions(self) -> tuple[str, str]:
        dates, decimal = Convention("dates"), Convention("decimal")
        kinds = [("date", dates, cells.dates, "a date")] + [
            (field, decimal, cells.amounts, "an amount") for field in AMOUNTS
        ]
        for row in rows.mapped(self.sheet, self.columns):
            for field, convention, read, kind in () if self._why_no_record(row) else kinds:
                if not row.has(field):
                    continue
                readings = read(cell := row.values[field])
                if not readings:
                    self._complain(row, row.fault(field, f"is not {kind}."))
                elif not convention.observe(readings, f'row {row.number} has "{cell}"'):
                    fault = f"is written another way than the rest: {convention.proof}."
                    self._complain(row, row.fault(field, fault))
        if self._problems:
            raise Unreadable(self._problems)
        return dates.settle(self.mapping.get("dates")), decimal.settle(self.mapping.get("decimal"))

    def _check_every_row(self) -> None:
        ours = others = 0
        for row, entry in self._entries():
            if isinstance(entry, InvalidInput):
                self._complain(row, entry)
            elif isinstance(entry, str):
                self._leave_out(row, entry)
            else:
                is_opposite = _is_opposite(row, entry)
                ours, others = ours + (not is_opposite), others + is_opposite
                if self._is_kept(row, entry):
                    self._add(row, entry)
                else:
                    self._leave_out(row, rows.OTHER_WAY)
        if self._problems:
            raise Unreadable(self._problems)
        # An account that pays may well have more receipts than payments, but hardly receipts alone.
        is_an_account_that_pays = ours and self._has_sides and self.action.payee
        if others > ours and not is_an_account_that_pays and "payments" not in self.mapping:
            most = "negative, or debits" if self._sign > 0 else "positive, or credits"
            raise Question(f"Which rows are this action's? Most amounts are {most}.", "payments")

    def _entries(self) -> Iterator[tuple[MappedRow, Record | str | InvalidInput]]:
        """Leave out a returned payment, unless a row of its own takes it back."""
        returned, taken_back = [], Counter[object]()
        for row, entry in self._rows_as_read():
            if isinstance(entry, Record) and (entry.amount_minor or 0) < 0:
                taken_back[_names_of_payment(row, entry)[0]] += self._is_kept(row, entry)
            elif isinstance(entry, Record) and row.is_returned:
                returned.append((row, entry))
                continue
            yield row, entry
        for row, record in returned:
            if name := next((n for n in _names_of_payment(row, record) if taken_back[n]), None):
                taken_back[name] -= 1
            yield row, record if name else rows.RETURNED

    def _rows_as_read(self) -> Iterator[tuple[MappedRow, Record | str | InvalidInput]]:
        """Pair each row with its record, the reason why it is none, or what is wrong with it."""
        money = _Money(self._mark, columns.default_currency(self.action, self.mapping))
        for row in rows.mapped(self.sheet, self.columns):
            try:
                yield row, self._why_no_record(row) or self._record(row, money)
            except Question:
                raise
            except InvalidInput as error:
                yield row, error

    def _why_no_record(self, row: MappedRow) -> str | None:
        is_header_again = self.sheet.header and row.cells == self.sheet.header[1]
        return rows.REMARK if is_header_again else row.why_no_record()

    def _record(self, row: MappedRow, money: "_Money") -> Record | str:
        amount = currency = None
        if self.action.money:
            if money.is_total(row):
                return rows.TOTAL
            amount, currency = money.read(row)
            amount *= self._sign
        if row.is_returned and (amount or 0) >= 0 and "date" in row.values and not row.has("date"):
            return rows.RETURNED
        arguments = {name: row.text(field) for field, name in self._arguments.items()}
        return Record(
            id=row.text("id"),
            at=row.moment(self._order) if "date" in self.columns else None,
            key=row.text("key") or None,
            amount_minor=amount,
            currency=currency,
            arguments={name: value for name, value in arguments.items() if value},
        )

    def _is_kept(self, row: MappedRow, record: Record) -> bool:
        return self._keeps_opposite or not _is_opposite(row, record)

    def _add(self, row: MappedRow, record: Record) -> None:
        self.count += 1
        if status := row.word("status"):
            self._statuses[status] += 1
        if len(self.sample) < SAMPLE_ROWS:
            self.sample.append(record)
        if record.currency:
            self.totals[record.currency] += record.amount_minor or 0
        if record.at:
            first, last = self.span or (record.at, record.at)
            self.span = min(first, record.at), max(last, record.at)

    def _leave_out(self, row: MappedRow, reason: str) -> None:
        self._left_out[reason] += 1
        if self._left_out[reason] <= NAMED_ROWS:
            self._first_left_out[reason].append(row.number)

    def _complain(self, row: MappedRow, error: InvalidInput) -> None:
        self._problems.append(f"Row {row.number}: {error.message}")
        if len(self._problems) == MAX_PROBLEMS:
            raise Unreadable([*self._problems, "The rows below these were not checked."])


class _Money:
    """Reads the amounts of a sheet in order, as credits less debits."""

    def __init__(self, mark: str, default_currency: str | None) -> None:
        self.mark, self.default_currency = mark, default_currency
        self.total = self.first_debit = 0
        self.last_currency: str | None = None

    def is_total(self, row: MappedRow) -> bool:
        if not (self.last_currency and row.may_be_total()):
            return False
        debit, credit = row.debit_and_credit(row.currency(self.last_currency), self.mark)
        return credit - abs(debit) == self.total

    def read(self, row: MappedRow) -> tuple[int, str]:
        self.last_currency = currency = row.currency(self.default_currency)
        debit, credit = row.debit_and_credit(currency, self.mark)
        if debit and credit:
            raise InvalidInput("it has both a debit and a credit.")
        # Some banks write every debit with a minus. In other files, a minus undoes a debit.
        self.first_debit = self.first_debit or debit
        if debit * self.first_debit < 0:
            raise InvalidInput(
                "some debits have a minus and some have none. Write a reversal as a credit."
            )
        self.total += credit - abs(debit)
        return credit - abs(debit), currency


def _is_opposite(row: MappedRow, record: Record) -> bool:
    """Whether money moved the other way than the action moves it, or such a move was undone."""
    is_reversal = row.word("reversal") in vocabulary.YES
    return ((record.amount_minor or 0) < 0) != is_reversal


def _names_of_payment(row: MappedRow, record: Record) -> list[object]:
    """List what a payment's row may share with the row that takes it back, the surest first."""
    names: list[object] = list(filter(None, (record.key, tuple(record.arguments.items()))))
    # For want of a name, two rows that are both marked as returned are paired by their amount.
    names += [None, record.id] if row.is_returned else [record.id]
    return [(name, abs(record.amount_minor or 0), record.currency) for name in names]


def _name_for(record: Record) -> str:
    """Name a row that has no ID by what it says, so that it has that name in every export."""
    said = [record.at, record.key, record.amount_minor, record.currency, record.arguments]
    digest = hashlib.sha256(json.dumps(said, default=str, sort_keys=True).encode())
    return f"row-{digest.hexdigest()[:16]}"
