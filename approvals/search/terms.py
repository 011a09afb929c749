"""The terms that a plan is indexed under, and the lookups that find them.

Terms are hashed into buckets, so a lookup may find too much, but never too little. The buckets are
stored: a change to what this module computes needs a migration that empties the index.
"""

import hashlib
import re
import struct
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

BUCKETS = 16_384
#: One more bucket, for the plans that had not ended when they were last indexed.
UNENDED = BUCKETS
DIGEST_PREFIX = 8
#: A value in a provider's result that is indexed, as an order's number is.
IDENTIFIER = re.compile(r"[A-Za-z0-9_./#-]{1,64}")
_AMOUNT_BITS = 63
# Words are split at JSON's punctuation too, so that most of a plan's words recur in others.
_WORD = re.compile(r'[^\s"{}\[\],:]+')
# Ten digits make too few runs of three to tell a million serial numbers apart.
_SIX_DIGITS = re.compile(r"(?=([0-9]{6}))")
_ACCENTS = re.compile("[\u0300-\u036f]")


class Facet(StrEnum):
    """What is looked up by its whole value."""

    ACTION = "action"
    AGENT = "agent"
    CURRENCY = "currency"
    DIGEST = "digest"
    AMOUNT = "amount"
    # These can change until the plan ends.
    STATUS = "status"
    DECIDER = "decider"
    PERSON = "person"
    OPERATOR = "operator"
    REFERENCE = "reference"


@dataclass(frozen=True)
class AllOf:
    parts: tuple["Lookup", ...] = ()


@dataclass(frozen=True)
class AnyOf:
    parts: tuple["Lookup", ...] = ()


Lookup = int | AllOf | AnyOf


class Batch:
    """Collects the terms of several plans, each given as one bit, and hashes each term once."""

    def __init__(self) -> None:
        self._words: dict[str, int] = defaultdict(int)
        self._values: dict[tuple[Facet, object], int] = defaultdict(int)
        self._lengths: dict[int, int] = defaultdict(int)

    def add_text(self, bit: int, text: str) -> None:
        for word in _WORD.findall(fold(text)):
            self._words[word] |= bit

    def add_value(self, bit: int, facet: Facet, value: object) -> None:
        if value is not None:
            self._values[facet, value] |= bit

    def add_amount(self, bit: int, amount: int) -> None:
        """Add each prefix of the amount's binary digits, and their number."""
        if amount:
            self._lengths[amount.bit_length()] |= bit
        for shift in range(amount.bit_length()):
            self._values[Facet.AMOUNT, f"{amount >> shift}<<{shift}"] |= bit

    def bitmaps(self) -> dict[int, int]:
        """Return the bits of the plans in each bucket."""
        found: dict[int, int] = defaultdict(int)
        for word, bits in self._words.items():
            for run in _SIX_DIGITS.findall(word):
                found[_bucket(run)] |= bits
        runs = self._words
        for length in (3, 2, 1):  # Every run of that many characters in a word.
            longer, runs = runs, defaultdict(int)
            for text, bits in longer.items():
                for run in _runs(text, length):
                    runs[run] |= bits
            for run, bits in runs.items():
                found[_bucket(run)] |= bits
        for length, bits in self._lengths.items():
            for bound in range(1, _AMOUNT_BITS + 1):
                self._values[Facet.AMOUNT, f">={bound}"] |= bits if length >= bound else 0
                self._values[Facet.AMOUNT, f"<={bound}"] |= bits if length <= bound else 0
        for (facet, value), bits in self._values.items():
            for bucket in _buckets(facet, value) if bits else ():
                found[bucket] |= bits
        return found


def containing(text: str) -> AllOf:
    runs = {run for word in _WORD.findall(fold(text)) for run in _runs(word, 3)}
    return AllOf(tuple(map(_bucket, [*_SIX_DIGITS.findall(fold(text)), *sorted(runs)])))


def having(facet: Facet, value: object) -> AllOf:
    return AllOf(_buckets(facet, value))


def ending_with(facet: Facet, values: Iterable[object]) -> AnyOf:
    """Look up a facet that a plan is indexed under only once it has ended."""
    # UNENDED is read first, so that a plan that is indexed again meanwhile is not missed.
    return AnyOf((UNENDED, *(having(facet, value) for value in values)))


def amount_between(least: int | None, most: int | None) -> AnyOf:
    least, most = max(least or 1, 1), 2**_AMOUNT_BITS - 1 if most is None else most
    shortest, longest = least.bit_length(), most.bit_length()
    if longest - shortest < 2:
        return AnyOf(tuple(_covering(least, most)))
    # Lengths whose every amount is in the range need no prefixes.
    first = shortest + (least != 2 ** (shortest - 1))
    last = longest - (most != 2**longest - 1)
    whole = AllOf((*_buckets(Facet.AMOUNT, f">={first}"), *_buckets(Facet.AMOUNT, f"<={last}")))
    return AnyOf((whole, *_covering(least, 2 ** (first - 1) - 1), *_covering(2**last, most)))


def _covering(least: int, most: int) -> Iterator[AllOf]:
    """Cover the range with at most three prefixes."""
    if least > most:
        return
    shift = 0
    while (most >> shift) - (least >> shift) > 2:
        shift += 1
    for prefix in range(least >> shift, (most >> shift) + 1):
        yield having(Facet.AMOUNT, f"{prefix}<<{shift}" if prefix else f"<={shift}")


def _runs(word: str, length: int) -> list[str]:
    """List the word's parts of this length, or the word itself if it is shorter."""
    return [word[start : start + length] for start in range(len(word) - length + 1)] or [word]


def _bucket(run: str) -> int:
    return zlib.crc32(run.encode()) % BUCKETS


def _buckets(facet: Facet, value: object) -> tuple[int, ...]:
    """Hash a value into four buckets, which another value is unlikely to share all of."""
    digest = hashlib.blake2b(fold(f"{facet}={value}").encode(), digest_size=8).digest()
    return tuple([number % BUCKETS for number in struct.unpack(">4H", digest)])


def fold(text: str) -> str:
    """Make equal what differs only in case, in any locale, in accents, or in Unicode's form."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).upper().casefold())
