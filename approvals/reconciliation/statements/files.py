"""Turn a CSV file, an Excel workbook or a camt.053 document into sheets. The content says which."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from typing import IO

import chardet

from approvals.reconciliation.statements import camt
from approvals.reconciliation.statements.sheets import (
    Cell,
    Row,
    Sheet,
    find_header,
    likeness,
    tidied,
)
from effects.errors import InvalidInput

MIB = 1024 * 1024
MAX_BYTES = 50 * MIB
#: For camt.053, and for a workbook once it is unpacked: XML takes far more bytes to a row.
MAX_XML_BYTES = 200 * MIB
MAX_SHEETS = 50
DELIMITERS = ",;\t|"

_ZIP = b"PK\x03\x04"
_OLE = b"\xd0\xcf\x11\xe0"
_BEFORE_XML = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # Byte order marks and white space.


@dataclass(frozen=True)
class StatementFile:
    name: str
    #: Those that have a header. Only a workbook can have several.
    sheets: list[Sheet]


def load(name: str, file: IO[bytes]) -> StatementFile:
    """Read a file once. Raise `InvalidInput` if it is too large, or holds no table."""
    start = file.read(1024)
    is_xml = start.lstrip(_BEFORE_XML).startswith(b"<")
    size, limit = file.seek(0, io.SEEK_END), MAX_XML_BYTES if is_xml else MAX_BYTES
    if not size:
        raise InvalidInput("The file is empty.")
    if size > limit:
        raise InvalidInput(f"The file is larger than {limit // MIB} MiB. Export a shorter period.")
    if start.startswith(_OLE):
        raise InvalidInput(
            "This is an old .xls workbook, or it has a password. Save it as .xlsx, without one."
        )
    file.seek(0)
    if is_xml:
        sheets = [Sheet.of("", camt.rows(file))]
    else:
        sheets = _workbook(file) if start.startswith(_ZIP) else [_delimited(file.read())]
    if not (tables := [sheet for sheet in sheets if len(sheet.columns) > 1]):
        raise InvalidInput(
            "No row of column names was found near the top of the file. "
            "A statement is a CSV file or an Excel workbook that has one, or a camt.053 file."
        )
    return StatementFile(name, tables)


def _delimited(content: bytes) -> Sheet:
    encoding = chardet.detect(
        content,
        max_bytes=len(content),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )["encoding"]
    if encoding is None:
        raise InvalidInput("The file is not CSV, an Excel workbook or camt.053.")

    def rows(delimiter: str, *, strict: bool) -> Iterator[Row]:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                yield number, list(cells)
        except (csv.Error, UnicodeError) as error:
            if strict:
                raise InvalidInput(
                    f"Row {number + 1} is not valid CSV ({error}). Check its quotation marks."
                ) from None

    # `csv.Sniffer` is misled by a title, and by decimal commas. The header is not.
    best = max(DELIMITERS, key=lambda each: likeness(find_header(tidied(rows(each, strict=False)))))
    sheet = Sheet.of("", rows(best, strict=True))
    for number, cells in sheet.rows() if len(sheet.columns) > 1 else ():
        if len(cells) > len(sheet.columns):
            raise InvalidInput(
                f"Row {number} has {len(cells)} cells, and the header has {len(sheet.columns)}. "
                "Name every column, and put quotation marks around a value with a separator in it."
            )
    return sheet


def _workbook(file: IO[bytes]) -> list[Sheet]:
    """Read the visible sheets. A formula gives the result that was saved with it."""
    import openpyxl  # It is slow to import, and few processes need it.

    try:
        with zipfile.ZipFile(file) as archive:  # It never unpacks more than a member declares.
            if sum(member.file_size for member in archive.infolist()) > MAX_XML_BYTES:
                raise InvalidInput(
                    f"The workbook unpacks to more than {MAX_XML_BYTES // MIB} MiB. "
                    "Export a shorter period."
                )
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles.
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            visible = [each for each in book.worksheets if each.sheet_state == "visible"]
            if len(visible) > MAX_SHEETS:
                raise InvalidInput(f"The workbook has more than {MAX_SHEETS} sheets.")
            sheets = []
            for each in visible:
                # Some programs write a wrong size, which would cut rows off.
                each.reset_dimensions()
                rows = ([*map(_cell, values)] for values in each.iter_rows(values_only=True))
                sheets.append(Sheet.of(each.title, enumerate(rows, 1)))
            return sheets
    except InvalidInput:
        raise
    except Exception:  # openpyxl has no error of its own for a damaged file.
        raise InvalidInput("The file is not an Excel workbook (.xlsx), or is damaged.") from None


def _cell(value: object) -> Cell:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return "" if value is None else str(value)
