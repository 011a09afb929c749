"""A mapping: which column holds which field, and the answers to what a file leaves open. Pure.

It is a flat dictionary of texts, the same in the form, in `--map` and in the database.
"""

import re
from itertools import islice

from approvals import actions, traits
from approvals.actions import Action
from approvals.reconciliation.statements.cells import DATE_ORDERS, DECIMAL_MARKS
from approvals.reconciliation.statements.files import StatementFile
from approvals.reconciliation.statements.sheets import Sheet, likeness
from approvals.reconciliation.statements.vocabulary import COLUMN_NAMES, plain
from approvals.tomlfiles import require_known
from effects.errors import InvalidInput
from effects.money import is_currency
from effects.text import visible

Mapping = dict[str, str]

AMOUNTS = ("amount", "amount_minor", "debit", "credit")
#: The answers that are one of a few words, with what each word means.
CHOICES = {
    "dates": DATE_ORDERS,
    "decimal": DECIMAL_MARKS,
    "payments": {"positive": "Positive amounts, or credits", "negative": "Negative, or debits"},
    "opposite": {"keep": "Keep them, as negative amounts", "skip": "Leave them out"},
}
ANSWERS = (*CHOICES, "in_currency", "sheet")
_ONLY_WITH_MONEY = (*AMOUNTS, "side", "currency", "reversal")


class Question(InvalidInput):
    """The file can be read in more than one way. `field` is the entry of the mapping that tells."""


def arguments_of(action: Action) -> dict[str, str]:
    """Map a field to each argument that matching uses. It has the same name, if that is free."""
    names = filter(None, (*action.business_key, action.payee))
    taken = (*COLUMN_NAMES, *ANSWERS)
    return {f"arguments.{name}" if name in taken else name: name for name in names}


def fields_of(action: Action) -> list[str]:
    own = [field for field in COLUMN_NAMES if action.money or field not in _ONLY_WITH_MONEY]
    return [*own, *arguments_of(action)]


def sheet_of(statement: StatementFile, name: str = "") -> Sheet:
    """Find the named sheet, or else the only one that looks like a statement."""
    sheets = {sheet.name: sheet for sheet in statement.sheets}
    if name:
        require_known("sheet", name, sheets, "sheet")
        return sheets[name]
    filled = [sheet for sheet in statement.sheets if any(sheet.rows())] or statement.sheets
    likely = [sheet for sheet in filled if likeness(sheet.header)[0]] or filled
    if len(likely) > 1:
        names = visible(", ".join(sheet.name for sheet in likely))
        raise Question(f"Which sheet holds the statement? The workbook has {names}.", "sheet")
    return likely[0]


def suggested(action: Action, sheet: Sheet) -> Mapping:
    """Map the columns whose names say plainly what they hold."""
    names = COLUMN_NAMES | {field: [plain(name)] for field, name in arguments_of(action).items()}
    if action.money:
        amount, currency = map(plain, action.money)
        unit = "amount_minor" if traits.of(action).money_is_minor else "amount"
        names["currency"] = [*names["currency"], currency]
        if amount not in names["amount"]:
            names[unit] = [*names[unit], amount]
    mapping = {}
    for field in fields_of(action):
        for name in names[field]:
            if found := [column for column in sheet.columns if name in _spellings(column)]:
                if len(found) == 1:
                    mapping[field] = found[0]
                break
    for field, others in (("amount_minor", AMOUNTS), ("amount", AMOUNTS[1:])):
        if field in mapping:
            mapping = {k: v for k, v in mapping.items() if k == field or k not in others}
    if "amount" in mapping and _may_be_minor(action, sheet, mapping["amount"]):
        del mapping["amount"]
    return mapping


def checked(mapping: Mapping, action: Action, sheet: Sheet) -> Mapping:
    """Return the mapping without its empty entries, or raise `InvalidInput` naming one."""
    fields = fields_of(action)
    for field, value in mapping.items():
        require_known("field", field, [*fields, *ANSWERS])
        if value and field in fields:
            require_known("column", value, sheet.columns, field)
        elif value and field in CHOICES:
            require_known("answer", value, CHOICES[field], field)
    mapping = {field: value for field, value in mapping.items() if value}
    if (code := mapping.get("in_currency")) and not is_currency(code.upper()):
        raise InvalidInput("Enter a currency code, such as EUR.", "in_currency")
    amounts = [field for field in AMOUNTS if field in mapping]
    there_are = f"The columns are {visible(', '.join(sheet.columns))}."
    if action.money and not amounts:
        raise Question(
            f"Which column holds the amount, and is it in minor units? {there_are}", "amount"
        )
    if len(amounts) > 1 and (
        amounts != ["debit", "credit"] or len({*map(mapping.get, amounts)}) < 2
    ):
        raise InvalidInput(
            "Choose one column for the amount, or one for debits and another for credits.",
            amounts[-1],
        )
    if not mapping.keys() & {"id", "key", "date", *arguments_of(action)}:
        raise Question(f"Which column holds the date? {there_are}", "date")
    return mapping


def currency_in(text: str) -> str | None:
    """Find the code in "Amount (EUR)" or in "12.50 EUR"."""
    return next(filter(is_currency, re.findall(r"(?<![A-Z])[A-Z]{3}(?![A-Z])", text)), None)


def default_currency(action: Action, mapping: Mapping) -> str | None:
    """The currency of a row that names none."""
    headers = " ".join(mapping.get(field, "") for field in AMOUNTS)
    stated = mapping.get("in_currency", "").upper()
    return currency_in(headers) or stated or actions.fixed_currency(action)


def _spellings(column: str) -> set[str]:
    """A remark may be a currency. Any other, such as "(cents)" or "(net)", is for a person."""
    without = column.replace(currency_in(column) or "\0", "").replace("(UTC)", "")
    return {plain(re.sub(r"\((\D*)\)", r"\1", each)) for each in (column, without)}


def _may_be_minor(action: Action, sheet: Sheet, column: str) -> bool:
    """Whether whole numbers stand under the name of an argument that counts in minor units."""
    if not (action.money and traits.of(action).money_is_minor):
        return False
    place = sheet.columns.index(column)
    values = "".join(str(cells[place : place + 1]) for _, cells in islice(sheet.rows(), 1000))
    return plain(action.money[0]) == plain(column) and not re.search(r"\d[.,]\d", values)
