"""Formats and parses money. Amounts are integer minor units, and never pass through a float."""

import re
import unicodedata
from contextlib import suppress
from functools import cache

from babel import Locale, UnknownLocaleError, numbers
from babel.core import get_global

from effects.errors import InvalidInput
from effects.text import visible

MAX_AMOUNT_MINOR = 2**63 - 1
_LONGEST_TEXT = 64  # Well above the largest amount with every separator.

# A BOM, the typographer's apostrophe, minus and dashes, and the full-width and Arabic separators.
# The marks of direction that come along with a figure copied from a document are dropped.
_PUNCTUATION = str.maketrans(
    "\ufeff\u2019\u2212\u2013\u2014\uff0c\uff0e\u066c\u066b", " '---,.,.", "\u200e\u200f\u061c"
)

# Babel gives the decimals in everyday use. Providers count in ISO 4217's minor units, and for
# these currencies the difference would show an amount a hundred or a thousand times too large.
# With them, every minor unit in ISO's list of 2026-01-01 is matched. SLL is no longer listed.
_ISO_DECIMALS = {"IQD": 3} | dict.fromkeys(
    (
        *("AFN", "ALL", "COP", "HUF", "IDR", "IRR", "KPW", "LAK", "LBP"),
        *("MGA", "MMK", "PKR", "RSD", "SLL", "SOS", "SYP", "YER"),
    ),
    2,
)

_AMOUNT = re.compile(
    r"""
    (?P<whole>
        \d*
      | [1-9]\d{0,2} (?P<group>[,.' ]) \d{3} (?:(?P=group)\d{3})*
      | [1-9]\d? (?:,\d\d)+ ,\d{3}      # Lakhs and crores.
    )
    (?: (?P<point>[.,]) (?P<fraction>\d+) )?
    """,
    re.VERBOSE,
)
_AMBIGUOUS = re.compile(r"(?P<whole>[1-9]\d{0,2})[.,](?P<fraction>\d{3})")
# A figure between what may be a currency's code or sign. "kr.50" could be 50 or 0.50, so a dot
# straight after a letter is the sign's only if a space follows.
_MARKED = re.compile(
    r"""
    (?P<before> [^\d.,-]*? (?:\.\ )? ) \ ?
    (?P<figure> (?:(?<![^\W\d])[.,])? \d (?:[\d.,'\ ]*\d)? ) \ ?
    (?P<after> (?:[^\d.,-][^\d,-]*)? )
    """,
    re.VERBOSE,
)
_MINUS = re.compile(r"^([^\d-]*)-")
_CREDIT = re.compile(r"\((.+)\)|(.*[.,]\d+)-")  # As ledgers write it: "(20.25)" or "20.25-".
_NO_CENTS = re.compile(r"(?<=\d)([.,])--?(?!.*\d)")  # As in "12.500,-".


def is_currency(code: str) -> bool:
    """Whether this is an ISO 4217 code, in capitals."""
    return code in _currencies()


def decimals_of(currency: str) -> int:
    """Return how many decimal places the currency's minor unit has in ISO 4217."""
    return _ISO_DECIMALS.get(currency, numbers.get_currency_precision(currency))


def format_money(amount_minor: int, currency: str) -> str:
    """Write an amount the same way for every reader: "EUR 12,500.00"."""
    if not is_currency(currency):
        # Nobody knows where this one's decimal point goes, so do not guess.
        return f"{visible(currency)} {amount_minor:,} minor units".lstrip()
    decimals = decimals_of(currency)
    whole, fraction = divmod(abs(amount_minor), 10**decimals)
    text = f"{currency} {'-' if amount_minor < 0 else ''}{whole:,}"
    return f"{text}.{fraction:0{decimals}}" if decimals else text


def parse_money(text: str, currency: str, *, signed: bool = False) -> int:
    """Read "12,500.00", "12 500,00 €", "12500" or what `format_money` wrote, as minor units.

    With `signed`, it may be negative, as a discount is.
    """
    if not is_currency(currency):
        raise InvalidInput(f'"{visible(currency)}" is not a currency code such as EUR.')
    typed = _plain(text)
    if signed and _MINUS.match(typed):
        return -parse_money(_MINUS.sub(r"\1", typed), currency)
    if signed and (credit := _CREDIT.fullmatch(typed)):
        return -parse_money(credit[1] or credit[2], currency)
    decimals = decimals_of(currency)
    number = _figure(typed, currency)

    if match := _AMBIGUOUS.fullmatch(number):
        return _thousands_or_decimals(match["whole"], match["fraction"], typed, currency)

    match = _AMOUNT.fullmatch(number) if number else None
    if not match or (match["point"] and match["point"] in match["whole"]):
        example = f"{12_500:,.{decimals}f}"
        unsigned = " with no minus" if _MINUS.match(typed) else ""
        raise InvalidInput(f"Enter an amount in {currency}{unsigned}, such as {example}.")
    amount_minor = _minor(match["whole"], match["fraction"] or "", decimals)
    if amount_minor is None:
        raise InvalidInput(f"{currency} amounts have {decimals or 'no'} decimal places.")
    if amount_minor > MAX_AMOUNT_MINOR:
        raise InvalidInput(f"The largest amount is {format_money(MAX_AMOUNT_MINOR, currency)}.")
    return amount_minor


def _figure(typed: str, currency: str) -> str:
    """Return the figure without the currency's code or sign, or "" if there is none to be found."""
    if len(typed) > _LONGEST_TEXT or not (
        parts := _MARKED.fullmatch(_NO_CENTS.sub(r"\g<1>0", typed))
    ):
        return ""
    for mark in f"{parts['before']} {parts['after']}".split():
        if mark == currency or _is_sign_of(_bare(mark), currency):
            continue
        if is_currency(mark) or any(unicodedata.category(each) == "Sc" for each in mark):
            raise InvalidInput(
                f"Enter an amount in {currency}. {visible(mark)} stands for another currency, "
                "and nothing is converted."
            )
        return ""
    return parts["figure"]


def _is_sign_of(mark: str, currency: str) -> bool:
    """Whether the currency is written so in English, or in a country that uses it."""
    if mark == _bare(numbers.get_currency_symbol(currency, "en")):
        return True
    return mark in _local_signs(currency)


@cache
def _local_signs(currency: str) -> set[str]:
    signs = set()
    for territory in get_global("all_currencies").get(currency, ()):
        with suppress(UnknownLocaleError, ValueError):
            locale = Locale.parse(f"und_{territory}")
            signs.add(_bare(numbers.get_currency_symbol(currency, locale)))
    # Where "$" alone is the local dollar, "US$" tells the other one apart.
    return signs | {_bare(numbers.get_currency_symbol(currency, "en_001"))}


def _bare(sign: str) -> str:
    return unicodedata.normalize("NFKC", _plain(sign)).rstrip(".")


def _thousands_or_decimals(whole: str, fraction: str, typed: str, currency: str) -> int:
    """Interpret "12,500" or "1.234", whose separator means opposite things in different places."""
    decimals = decimals_of(currency)
    as_thousands: int = int(whole + fraction) * 10**decimals
    if not decimals:
        return as_thousands
    as_decimals = _minor(whole, fraction, decimals)
    if as_decimals is None:
        other = f"{whole}.{fraction}, which has too many decimal places"
    else:
        other = format_money(as_decimals, currency)
        if typed == other:
            return as_decimals
    raise InvalidInput(
        f"Did you mean {format_money(as_thousands, currency)} or {other}? "
        "Type the one you meant as it is written here."
    )


def _minor(whole: str, fraction: str, decimals: int) -> int | None:
    """Convert to minor units. Return None for a finer amount, because money is never rounded."""
    fraction = fraction.rstrip("0")
    if len(fraction) > decimals:
        return None
    return int("0" + re.sub(r"\D", "", whole) + fraction.ljust(decimals, "0"))


def _plain(text: str) -> str:
    """Normalise what keyboards and spreadsheets vary: digits, spaces, apostrophes, case, a BOM."""
    text = text.translate(_PUNCTUATION)
    text = "".join(str(unicodedata.decimal(character, character)) for character in text)
    return " ".join(text.upper().split())


@cache
def _currencies() -> set[str]:
    return numbers.list_currencies()
