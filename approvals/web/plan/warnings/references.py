"""Compare two of a payee's own numbers, such as those of invoices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from rapidfuzz.distance import OSA, Levenshtein

from approvals.web.plan.warnings.names import in_latin_letters

_MONTH = re.compile(
    r"\b(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
# A payee that has few other customers numbers two invoices to one of them this closely.
NEXT_WITHIN = 3
_LABELS = frozenset({"inv", "invoice", "bill", "no", "nr", "num", "number", "ref"})
# Letters that stand for digits: any O, I or l beside a digit, and an S, B or Z between two.
_MISREAD = re.compile(r"(?<![a-z])[oil]+(?=\d)|(?<=\d)[oil]+(?![a-z])|(?<=\d)[sbz](?=\d)")
_AS_DIGITS = str.maketrans("oilsbz", "011582")
_YEAR_OR_DATE = re.compile(r"20\d\d([01]\d([0-3]\d)?)?")
# 1042-2, 1042 part 2, 1042 (2 of 3) or 1042B.
_PART = re.compile(r"(.*?\d)(?:[\W_]+(?:part ?|p)?\d(?: ?(?:/|of) ?\d)?|[\W_]*[a-f])\)?")


class Match(Enum):
    SAME = auto()  # But for case, punctuation, leading zeros, a label or a misread letter.
    EXTENDED = auto()  # One is the other with something added: 1042 and 1042-COPY.
    TRANSPOSED = auto()
    NEXT = auto()
    MISTYPED = auto()  # One digit, or the letters around the same digits.
    OTHER = auto()


@dataclass(frozen=True)
class Reference:
    digits: str  # As written, without what stands between them.
    numbers: tuple[int, ...]
    words: tuple[str, ...]

    @property
    def identifies(self) -> bool:
        """Whether it could name one invoice. "Rent" and "n/a" do not."""
        return any(self.numbers) or bool(self.months)

    @property
    def months(self) -> frozenset[str]:
        return frozenset(filter(_MONTH.fullmatch, self.words))

    @property
    def core(self) -> str:
        """The digits that any other spelling of it is likeliest to have."""
        plain = [each for each in self.numbers if not _YEAR_OR_DATE.fullmatch(str(each))]
        return str(max(plain or self.numbers, default=""))

    @property
    def distinctive(self) -> bool:
        """Whether two payees are unlikely both to use it, as they might "2026-03"."""
        return _distinctive(self.numbers)


@lru_cache(maxsize=8192)
def parse(text: str) -> Reference:
    plain = _MISREAD.sub(lambda found: found[0].translate(_AS_DIGITS), in_latin_letters(text))
    numbers = re.findall(r"\d+", plain)
    words = (word for word in re.findall(r"[^\W\d_]+", plain) if word not in _LABELS)
    short = (word[:3] if _MONTH.fullmatch(word) else word for word in words)
    return Reference("".join(numbers), tuple(map(int, numbers)), tuple(short))


def compare(first: str, second: str) -> Match:
    one, two = parse(first), parse(second)
    fewer, more = sorted((set(one.words), set(two.words)), key=len)
    regrouped = len(one.numbers) != len(two.numbers) and _value(one) == _value(two)
    if one.numbers == two.numbers or regrouped:
        if "".join(one.words) == "".join(two.words):
            return Match.SAME
        if one.months - two.months and two.months - one.months:
            return Match.NEXT
        return Match.EXTENDED if fewer <= more else Match.MISTYPED
    if fewer <= more and _extends(one.numbers, two.numbers):
        return Match.EXTENDED
    if len(one.numbers) == len(two.numbers):
        steps = [abs(a - b) for a, b in zip(one.numbers, two.numbers, strict=True) if a != b]
        if len(steps) == 1 and steps[0] <= NEXT_WITHIN:
            return Match.NEXT
    if min(len(one.digits), len(two.digits)) >= 3 and OSA.distance(one.digits, two.digits) == 1:
        swapped = Levenshtein.distance(one.digits, two.digits) == 2
        return Match.TRANSPOSED if swapped else Match.MISTYPED
    return Match.OTHER


def whole_of(text: str) -> tuple[int, ...]:
    """Return the numbers of the invoice of which this is marked as a part, if it is."""
    found = _PART.fullmatch(in_latin_letters(text))
    numbers = parse(found[1]).numbers if found else ()
    return numbers if _has_serial(numbers) else ()


def months_in(text: str) -> frozenset[str]:
    """Find the months that prose names, however it abbreviates them. The verb "may" is none."""
    return frozenset(each[:3] for each in _MONTH.findall(re.sub(r"\bmay\b", "", text).lower()))


def continues(text: str, earlier: Sequence[str]) -> bool:
    """Tell whether a number comes after all those of its form, by a step like theirs."""
    own = parse(text)
    alike = (each for each in map(parse, earlier) if each.words == own.words)
    value, others = _value(own), sorted(map(_value, alike))
    if not others:
        return False
    step = max((after - before for before, after in pairwise(others)), default=None)
    return value > others[-1] and (step is None or value - others[-1] <= max(3 * step, 8))


def _value(reference: Reference) -> int:
    return int(reference.digits or 0)


def _extends(one: tuple[int, ...], two: tuple[int, ...]) -> bool:
    """Tell whether one has a date or a counter before or after the other's numbers."""
    short, long = sorted((one, two), key=len)
    if len(long) == len(short) or not (len(short) > 1 or _distinctive(short)):
        return False
    return any(long[start : start + len(short)] == short for start in range(len(long)))


def _distinctive(numbers: Sequence[int]) -> bool:
    return _has_serial(numbers) or (len(numbers) == 1 and 2000 <= numbers[0] < 2100)


def _has_serial(numbers: Sequence[int]) -> bool:
    return any(each >= 100 and not _YEAR_OR_DATE.fullmatch(str(each)) for each in numbers)
