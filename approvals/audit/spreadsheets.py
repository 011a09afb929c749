"""Writing CSV for spreadsheets, in which no cell becomes a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from effects.money import decimals_of
from effects.text import visible

Row = Iterable[object]

# A spreadsheet that expects semicolons or tabs ignores our quotes. It starts a new cell at each
# of those, and a new row at each line break.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\n]))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def as_csv(columns: Sequence[str], batches: Iterable[Iterable[Row]]) -> Iterator[str]:
    """Yield the header, and then the text of each batch of rows."""
    yield "\ufeff" + _lines([columns])  # Without a BOM, Excel does not read UTF-8.
    yield from map(_lines, batches)


def amount(minor: int | None, currency: str | None) -> Decimal | None:
    """Convert minor units to a number that a spreadsheet can add up."""
    if minor is None or not currency:
        return None
    return Decimal(minor).scaleb(-decimals_of(currency))


def _lines(rows: Iterable[Row]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | Decimal):
        return value
    return _FORMULA.sub("'", visible(str(value), multiline=True))
