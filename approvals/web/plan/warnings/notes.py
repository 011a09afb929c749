"""Warn of a note that names another amount than its plan. The words that it knows are English."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, islice

from approvals.web.plan.warnings.records import Record
from approvals.web.plan.warnings.warning import PlanWarning
from effects.money import decimals_of

FIGURES_READ = 200  # A note is read for every row of the inbox.
MAX_FIGURES = 12  # Of each kind, in the search for a sum that explains the plan's amount.
ROUGHLY = Fraction(1, 10)
HIGHEST_TAX = Fraction(28, 100)

_DOLLARS, _CROWNS = "USD CAD AUD NZD SGD HKD MXN", "SEK NOK DKK ISK"
# Signs and words, with the currencies that each may stand for.
_SIGNS = {
    **dict.fromkeys(("€", "euro", "euros"), "EUR"),
    **dict.fromkeys(("$", "dollar", "dollars"), f"{_DOLLARS} ARS CLP COP TWD"),
    **dict.fromkeys(("£", "pounds"), "GBP EGP"),
    **dict.fromkeys(("¥", "円", "yen"), "JPY CNY"),
    **dict.fromkeys(("₹", "rs", "rupees"), "INR PKR LKR"),
    **dict.fromkeys(("fr", "sfr", "francs"), "CHF"),
    "kr": _CROWNS,
    "zł": "PLN",
    "kč": "CZK",
    "₩": "KRW",
    "₺": "TRY",
    "₪": "ILS",
    "₽": "RUB",
    "us$": "USD",
    "r$": "BRL",
    "a$": "AUD",
    "c$": "CAD",
    "₴": "UAH",
    "₦": "NGN",
    "฿": "THB",
}
# Not every ISO code: ALL, TOP and TRY are also words. A plan's own currency is always known.
_CODES = f"EUR GBP CHF JPY CNY INR BRL PLN CZK HUF ZAR KRW AED KWD {_DOLLARS} {_CROWNS}"
_SCALES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "mio": 10**6, "million": 10**6}
_SCALES |= {"cents": 0}  # In minor units.

_FIGURE = re.compile(
    r"""
    (?<!\d) (?<!\d[.,])
    (?P<number>
        (?: \d{1,3} (?P<group>[,.'\ ]) \d{3} (?:(?P=group)\d{3}){0,5}
          | \d\d? (?:,\d\d){1,6} ,\d{3}     # Lakhs and crores.
          | \d{1,19} )
        (?:[.,]\d{1,4})? )
    (?![.,]?\d) (?:[.,]-{1,2})?
    (?: \ ?(?P<scale>k|thousand|m|mio|million|cents)\b )?
    """,
    re.VERBOSE,
)
_DATE_OR_TIME = re.compile(r"\b(\d{4}-\d\d(-\d\d)?|\d\d?([./-])\d\d?\3\d{2,4}|\d\d?:\d\d)\b")
_NUMBER_OF_SOMETHING = re.compile(
    r"(\b(invoice|inv|order|po|no|nr|number|ref|quote|version|section|clause|contract|account)"
    r"\.? ?|#|\w[-/_]|[a-z])$"
)
_SAYS_AMOUNT = re.compile(r"\b(total|amount|sum|pay|paying|payment|due)( (of|is|due|to))*:? $")
_FOLLOWED_BY_NO_UNIT = re.compile(r"$|[.,;:)!]| (to|for|as|on|by|in|and|due|total|please)\b")
_UNIT_PRICE = (
    re.compile(r"(@|\d ?[x\u00d7*]|\u00e0|\b(unit price|rate|each)( of| is)?:?) ?$"),
    re.compile(
        r" ?(each\b|ea\b|apiece|/ ?[a-z]|an? (hour|day|unit)"
        r"|per (?!(invoice|the|our|your|their|contract|agreement|quote|po|attached)\b))"
    ),
)
_ASIDE = (
    r"vat|tax|gst|shipping|freight|delivery charge|discount|credit|limit|threshold|cap|budget"
    r"|balance|remaining|already|previous(ly)?|usual(ly)?"
    r"|last (month|year|time|week|quarter|payment|invoice|bill|order)"
    r"|(?<=[(])was|instead of|(up|down) from|under|below|above|over|less|saves?|saving"
)
_ASIDE_BEFORE = re.compile(
    rf"\b({_ASIDE})\b('s)?( (of|is|was|the|our|a|paid|payment|invoice|bill|note|at|\d+ ?%))*:? ?$"
)
# Words that give a figure as what is to be paid, though some of them also begin an aside.
_TO_BE_PAID = re.compile(
    r"\b((pay|paying|settle)( (the|remaining|outstanding|balance|of))*"
    r"|(total|amount) \(?(incl\w*\.?|with) [\d% ]*(vat|tax|gst)\)?( is)?):? ?$"
)
_ASIDE_AFTER = re.compile(r" (of |in )?(vat|tax|shipping|discount|limit|threshold|cap|budget)\b")
_NET = re.compile(
    r"\bnet\b(?! \d\d\b(?![.,]\d))|(plus|\+|excl\w*\.?|ex\.?|before) [\d.% ]*(vat|tax)"
)
_APPROXIMATE = re.compile(r"(\b(about|around|roughly|approx\w*\.?|ca\.?|circa|nearly)|~) ?$")


@dataclass(frozen=True)
class _Figure:
    text: str
    values: Sequence[Fraction]  # In major units. "1.250" can be read in two ways.
    margin: Fraction = Fraction(0)
    is_money: bool = False
    foreign: bool = False  # It is in another currency than the plan.
    aside: bool = False  # A unit price, a tax, a limit: not what is to be paid.
    to_be_paid: bool = False  # The note says so outright.
    percent: bool = False
    is_count: bool = False


def check(plan: Record) -> Iterator[PlanWarning]:
    if not (plan.amount_minor and plan.currency):
        return
    if named := other_amount(plan.note, plan.amount_minor, plan.currency):
        detail = f'It says "{named}", and the plan is for {plan.money}.'
        yield PlanWarning("note_amount", "The note names another amount", detail)


def other_amount(note: str, amount_minor: int, currency: str) -> str | None:
    """Quote an amount that the note gives, unless it also gives or adds up to the plan's."""
    minor = Fraction(1, 10 ** decimals_of(currency))
    amount = amount_minor * minor
    shown = "".join(each for each in note if unicodedata.category(each) != "Cf")
    text = " ".join(unicodedata.normalize("NFKC", shown).replace("\u2019", "'").split())
    figures = list(islice(_figures(text, currency, minor), FIGURES_READ))
    stated = [each for each in figures if each.to_be_paid and not each.foreign]
    claims = [each for each in figures if each.is_money and not each.aside]
    if not claims:
        return None
    ours = [each for each in figures if each.is_money and not each.foreign]
    # Once the note says what to pay, a limit or an earlier bill that equals the plan is no excuse.
    named = [each for each in ours if not (stated and each.aside)]
    if any(abs(value - amount) <= each.margin for each in named for value in each.values):
        return None
    if any(abs(total - amount) <= minor for total in _totals(figures)):
        return None
    net = [value for each in claims if not each.foreign for value in each.values]
    only_net = len(ours) == 1 and not any(each.percent for each in figures)
    taxed = any(value < amount <= value * (1 + HIGHEST_TAX) for value in net)
    if only_net and taxed and _NET.search(text.lower()):
        return None
    return max(stated or claims, key=lambda each: each.values[0]).text


def _figures(text: str, currency: str, minor: Fraction) -> Iterator[_Figure]:
    signs = {code.lower(): code for code in (*_CODES.split(), currency)} | _SIGNS
    any_sign = "|".join(map(re.escape, sorted(signs, key=len, reverse=True)))
    leading = re.compile(rf"(?:(?<![a-z])|(?![a-z]))({any_sign})\.? ?$")
    trailing = re.compile(rf" ?({any_sign})(?![a-z])")
    # Both steps keep the length, so that places in `plain` are places in `text`.
    plain = "".join(each.lower()[0] for each in text)
    plain = _DATE_OR_TIME.sub(lambda found: "_" * len(found[0]), plain)
    taken = 0  # Where the last figure's sign ended, so that no sign serves two figures.
    for found in _FIGURE.finditer(plain):
        start, end = found.span()
        sign = leading.search(plain, max(taken, start - 10), start)
        following = trailing.match(plain, end)
        if sign is None and following and not _belongs_to_next(plain, found, following.end()):
            sign = following
        if sign:
            start, end = min(start, sign.start()), max(end, sign.end())
            taken = end
        before, after = plain[max(0, start - 40) : start], plain[end : end + 40]
        values = _readings(found["number"], minor)
        percent = bool(re.match(r" ?(%|percent)", after))
        is_money = not percent and (sign is not None or _is_bare_amount(found, before, after))
        margin = Fraction(0)
        if scale := found["scale"]:
            values = [value * (_SCALES[scale] or minor) for value in values]
            places = len(re.sub(r"^\d+[.,]?", "", found["number"]))
            margin = min(Fraction(_SCALES[scale], 2 * 10**places), values[0] / 4)
        elif sign is None and found["number"].isdecimal():
            values += [values[0] * minor] if re.match(r" ?\(?(in )?minor", after) else []
        if _APPROXIMATE.search(before):
            margin = max(margin, values[0] * ROUGHLY)
        unit_price = _UNIT_PRICE[0].search(before) or _UNIT_PRICE[1].match(after)
        aside = bool(unit_price or _ASIDE_AFTER.match(after))
        to_be_paid = is_money and not aside and bool(_TO_BE_PAID.search(before))
        aside = aside or (not to_be_paid and bool(_ASIDE_BEFORE.search(before)))
        foreign = sign is not None and currency not in signs[sign[1]].split()
        is_count = not (is_money or percent or _NUMBER_OF_SOMETHING.search(before))
        yield _Figure(
            text[start:end], values, margin, is_money, foreign, aside, to_be_paid, percent, is_count
        )


def _belongs_to_next(text: str, figure: re.Match[str], sign_end: int) -> bool:
    """Tell whether a sign after a figure starts another, as in "invoice 1042 EUR 250"."""
    return bool(re.match(r" ?\d", text[sign_end : sign_end + 2])) and figure["number"].isdecimal()


def _is_bare_amount(figure: re.Match[str], before: str, after: str) -> bool:
    if figure["scale"] == "cents":
        return True
    if _NUMBER_OF_SOMETHING.search(before) or not _FOLLOWED_BY_NO_UNIT.match(after):
        return False
    number = figure["number"]
    if _SAYS_AMOUNT.search(before):
        return not re.fullmatch(r"\d\d?|20\d\d|[0-3]?\d\.[01]\d", number)
    return bool(re.fullmatch(r"[\d,.' ]{3,}[.,]\d\d", number))


def _readings(number: str, minor: Fraction) -> list[Fraction]:
    whole, fraction = re.sub(r"[.,]\d+$", "", number), re.search(r"[.,](\d+)$", number)
    digits = int(re.sub(r"\D", "", number))
    readings = [Fraction(digits, 10 ** len(fraction[1]) if fraction else 1)]
    if fraction and len(fraction[1]) == 3:
        grouped = not re.search(r"[.,' ]", whole) or fraction[0][0] in whole
        # Three places are thousands, unless the currency has three decimals.
        readings = [Fraction(digits)] * grouped + readings * (
            not grouped or minor < Fraction(1, 100)
        )
    if " " in number:  # "3 250.00" may be a count and then an amount.
        readings += _readings(number.partition(" ")[2], minor)
    return readings


def _totals(figures: Sequence[_Figure]) -> Iterator[Fraction]:
    """List what the note's figures could come to: sums, differences, products and percentages."""
    ours = [each for each in figures if each.is_money and not each.foreign][:MAX_FIGURES]
    money = [each.values[0] for each in ours]
    prices = [each.values[0] for each in ours if not each.to_be_paid]
    rates = [each.values[0] / 100 for each in figures if each.percent][:MAX_FIGURES]
    counts = [each.values[0] for each in figures if each.is_count]
    products = [count * price for count in counts[:MAX_FIGURES] for price in prices]
    sums = [sum(money, Fraction(0)), *products]
    sums += [total for a, b in combinations(money, 2) for total in (a + b, abs(a - b))]
    if len(counts) == len(prices):
        sums.append(sum((a * b for a, b in zip(counts, prices, strict=True)), Fraction(0)))
    yield from sums
    sums += money
    yield from (total * part for total in sums for rate in rates for part in (1 + rate, 1 - rate))
    yield from (total * rate for total in money for rate in rates)
