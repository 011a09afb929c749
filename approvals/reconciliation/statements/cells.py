"""Read one cell as a text, a date or an amount. Pure.

A date or an amount may mean different things in different countries. So each function returns
every reading, under the name of its convention, and chooses none. No reading means it is invalid.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache

from babel.dates import get_day_names, get_month_names

from approvals.reconciliation.statements.sheets import Cell
from approvals.reconciliation.statements.vocabulary import plain
from effects.errors import InvalidInput

DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
DECIMAL_MARKS = {"point": "A point, as in 1,234.50", "comma": "A comma, as in 1.234,50"}
LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt")
MAX_TEXT_CHARACTERS = 200
_LONGEST_VALUE = 64

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC)!|#+)")
_SHORTENED = re.compile(r"\d([.,]\d+)?E\+[1-9]\d", re.IGNORECASE)
_EXPONENT = re.compile(r"[-+]?\d+(\.\d+)?E[-+]?0*\d", re.IGNORECASE)
# In "kr.50", the point belongs to the currency's sign.
_FIGURE = re.compile(r"([^\d]*?)((?:(?<![^\W\d])[.,])?\d(?:[\d.,'\u2019 ]*\d)?)(?:[.,]--?)?(\D*)")
_NUMBERS = {
    name: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019 ]\d{{2,3}})*[{group}'\u2019 ]\d{{3}})"
        rf"(?:[{mark}](\d+))?"
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_TIME = re.compile(
    r"[ T,]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(UTC|GMT|Z)?([+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_SERIAL_DAYS = range(30_000, 80_000)  # 1982 to 2119, in the days that a spreadsheet counts.
_SERIAL_START = datetime.combine(date(1899, 12, 30), time())


def text(cell: Cell) -> str:
    """Read an identifier or a name. Refuse one that a spreadsheet has damaged."""
    if not isinstance(cell, str):
        cell = f"{cell:.15g}"  # A spreadsheet keeps 15 digits. More come out with an exponent.
    if _SHORTENED.fullmatch(cell):
        raise InvalidInput("is a number that has lost digits. Format the column as text.")
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise InvalidInput("is a spreadsheet's error.")
    if len(cell) > MAX_TEXT_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_TEXT_CHARACTERS} characters.")
    return cell


def amounts(cell: Cell) -> dict[str, str]:
    """Rewrite the figure so that `parse_money` can read it one way only. Its signs stay."""
    if not isinstance(cell, str):
        # The rounding removes a float's own error, which is far smaller than any coin.
        cell = f"{round(cell, 8):.15g}"
        return dict.fromkeys(DECIMAL_MARKS, f"{Decimal(cell):.8f}")
    if len(cell) > _LONGEST_VALUE:
        return {}
    cell = unicodedata.normalize("NFKC", cell)
    if _EXPONENT.fullmatch(cell):
        return {"point": f"{Decimal(cell):.12f}"}
    readings = {}
    if parts := _FIGURE.fullmatch(cell.removeprefix("+")):
        before, figure, after = parts.groups()
        for mark, pattern in _NUMBERS.items():
            if number := pattern.fullmatch(figure):
                whole = re.sub(r"\D", "", number[1]) or "0"
                readings[mark] = f"{before}{whole}.{number[2] or '':0<4}{after}"
    return readings


@lru_cache(maxsize=1024)
def dates(cell: Cell) -> dict[str, datetime]:
    """Read a day, with or without a time. It is naive unless it states an offset."""
    written = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    if len(written) > _LONGEST_VALUE:
        return {}
    if moment := _counted(written):
        return dict.fromkeys(DATE_ORDERS, moment)
    readings = {}
    clock = _TIME.search(written)
    for order, (year, month, day) in _days(written[: clock.start()] if clock else written).items():
        if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            with suppress(ValueError):
                start = date(int(f"20{year}"[-4:]), int(month), int(day))
                if 1970 <= start.year < 2200:
                    readings[order] = datetime.combine(start, _time(clock) if clock else time())
    return readings


def _counted(written: str) -> datetime | None:
    """Read a spreadsheet's count of days, or Unix time in seconds."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", written) and int(written[:5]) in _SERIAL_DAYS:
        return _SERIAL_START + timedelta(seconds=round(float(written.replace(",", ".")) * 86400))
    return datetime.fromtimestamp(int(written), UTC) if re.fullmatch(r"1\d{9}", written) else None


def _days(written: str) -> dict[str, tuple[str, str, str]]:
    """Split a day into its year, month and day, in each order that could have been meant."""
    parts = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b| de ", " ", written))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [written[:4], written[4:6], written[6:]]
    if len(parts) > 3 and plain(" ".join(parts[:-3])) in _weekdays():
        del parts[:-3]
    if len(parts) != 3:
        return {}
    months = [_months().get(plain(part)) if part.isalpha() else None for part in parts]
    first, second, third = (month or part for month, part in zip(months, parts, strict=True))
    if len(first) == 4:
        return dict.fromkeys(DATE_ORDERS, (first, second, third))
    if months[0]:
        return dict.fromkeys(DATE_ORDERS, (third, first, second))
    if months[1]:
        return dict.fromkeys(DATE_ORDERS, (third, second, first))
    orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    return orders if "." in written else orders | {"ymd": (first, second, third)}


def _time(clock: re.Match[str]) -> time:
    hour, rest, half, utc, offset = clock.groups("")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return time.fromisoformat(f"{hours:02}{rest}{offset or (utc and 'Z')}")


@cache
def _months() -> dict[str, str]:
    """Map the names of the months to their numbers. No name has two numbers in these languages."""
    return {
        spelling: str(number)
        for language in LANGUAGES
        for names in (get_month_names(width, locale=language) for width in ("wide", "abbreviated"))
        for number, name in names.items()
        for spelling in (plain(name), *([plain(name)[:3]] if language in ("en", "de") else []))
    } | {"sept": "9", "mrz": "3"}


@cache
def _weekdays() -> set[str]:
    return {
        plain(name)
        for language in LANGUAGES
        for width in ("wide", "abbreviated")
        for name in get_day_names(width, locale=language).values()
    }
