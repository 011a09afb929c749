"""The rows of a table, whichever kind of file held them, and where its header is. Pure."""

import gzip
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from approvals.reconciliation.statements.vocabulary import FIELD_NAMES, plain
from effects.errors import InvalidInput

MAX_ROWS = 500_000
MAX_COLUMNS = 200
#: The header is looked for in this many rows that are not empty.
HEADER_WITHIN_ROWS = 50

#: A number is one that the file itself stores as a number, so it has no separators to interpret.
Cell = str | int | float
#: A row's number in the file, and its cells.
Row = tuple[int, list[Cell]]

_FIGURES = re.compile(r"[\W\d]*\d[\W\d]*|\d{4}-\d\d-\d\dT.*|\d\d?\W+\w+\W+\d\d.*")


@dataclass(frozen=True)
class Sheet:
    """Rows are kept compressed, so that they can be stored, and read again in little memory."""

    name: str
    packed: bytes

    @classmethod
    def of(cls, name: str, rows: Iterable[Row]) -> "Sheet":
        packed = io.BytesIO()
        with gzip.open(packed, "wt", compresslevel=1, encoding="ascii") as lines:
            for count, (number, cells) in enumerate(tidied(rows)):
                if count > MAX_ROWS:
                    raise InvalidInput(f"The file has more than {MAX_ROWS:,} rows. Split it.")
                if len(cells) > MAX_COLUMNS:
                    raise InvalidInput(f"Row {number} has more than {MAX_COLUMNS} columns.")
                lines.write(json.dumps([number, cells]) + "\n")
        return cls(name, packed.getvalue())

    @cached_property
    def header(self) -> Row | None:
        return find_header(self._every_row())

    @cached_property
    def columns(self) -> list[str]:
        """The columns' names, made unique."""
        names, seen = [], Counter[str]()
        for place, cell in enumerate(self.header[1] if self.header else (), 1):
            name = " ".join(str(cell).split()) or f"Column {place}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return names

    def rows(self) -> Iterator[Row]:
        """Yield the rows below the header."""
        if self.header:
            yield from (row for row in self._every_row() if row[0] > self.header[0])

    def _every_row(self) -> Iterator[Row]:
        with gzip.open(io.BytesIO(self.packed), "rt", encoding="ascii") as lines:
            yield from map(json.loads, lines)


def tidied(rows: Iterable[Row]) -> Iterator[Row]:
    """Drop empty rows, empty cells at the end of a row, and what is invisible around a text."""
    for number, cells in rows:
        cells = [_tidied(cell) if isinstance(cell, str) else cell for cell in cells]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            yield number, cells


def find_header(rows: Iterable[Row]) -> Row | None:
    """Pick the row that is most like a header, and the first of equals."""
    candidates = [row for row in islice(rows, HEADER_WITHIN_ROWS) if _may_be_header(row[1])]
    return max(candidates, key=likeness, default=None)


def likeness(header: Row | None) -> tuple[int, int]:
    """Rank a header by the names that we know, and then by its width."""
    names = [plain(str(cell)) for cell in header[1] if cell] if header else []
    known = sum(name in FIELD_NAMES for name in names)
    return known if known > 1 else 0, len(names)  # A title may have one, as in "Currency: EUR".


def _may_be_header(cells: list[Cell]) -> bool:
    return all(isinstance(cell, str) and not _FIGURES.fullmatch(cell) for cell in cells)


def _tidied(text: str) -> str:
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\0", "").strip()
    # `="0042"` is how an export keeps a spreadsheet from dropping the zeros.
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text
