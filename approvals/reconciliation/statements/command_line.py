"""Read the statement that `reconcile run --statement FILE --map FIELD=VALUE` names."""

from collections.abc import Sequence
from pathlib import Path

from approvals.actions import Action
from approvals.reconciliation.statements import columns, files, remembered
from approvals.reconciliation.statements.columns import AMOUNTS, CHOICES, Mapping, Question
from approvals.reconciliation.statements.reading import Reading
from effects.errors import InvalidInput
from effects.text import visible

_PLACEHOLDERS = {"sheet": "NAME", "in_currency": "CODE"}


def read(action: Action, path: Path, entries: Sequence[str], actor: str) -> Reading:
    """Read the file. The entries change its mapping, and are remembered if it can then be read."""
    given = _parsed(entries)
    try:
        with path.open("rb") as file:
            statement = files.load(path.name, file)
    except OSError as error:
        raise InvalidInput(visible(f"Cannot read {path}: {error.strerror or error}.")) from None
    try:
        sheet = columns.sheet_of(statement, given.get("sheet", ""))
        mapping = remembered.mapping_for(action, sheet)
        if given.keys() & set(AMOUNTS):
            mapping = {field: value for field, value in mapping.items() if field not in AMOUNTS}
        reading = Reading(action, sheet, mapping | given)
    except Question as question:
        raise InvalidInput(f"{question.message} Answer with {_options(question)}.") from None
    if given.keys() - {"sheet"}:
        remembered.remember(reading, actor)
    return reading


def _parsed(entries: Sequence[str]) -> Mapping:
    for entry in entries:
        if "=" not in entry:
            raise InvalidInput(f"{visible(entry)} is not FIELD=VALUE, as in date=Booked.", "--map")
    pairs = (entry.split("=", 1) for entry in entries)
    return {field.strip(): value.strip() for field, value in pairs}


def _options(question: Question) -> str:
    field = question.field or ""
    if field == "amount":
        return "--map amount=COLUMN, --map amount_minor=COLUMN, or one each for debit and credit"
    values = CHOICES.get(field) or [_PLACEHOLDERS.get(field, "COLUMN")]
    return " or ".join(f"--map {field}={value}" for value in values)
