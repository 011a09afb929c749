"""The terms that a plan is indexed under, and the lookups that find them. Pure functions.

Terms are hashed into buckets, so a lookup may find too much, but never too little. The buckets are
stored: a change to what this module computes needs a migration that empties the index.
"""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

BUCKETS = 16_384
#: One more bucket, for the plans that had not ended when they were last indexed.
UNENDED = BUCKETS
DIGEST_PREFIX = 8
_AMOUNT_BITS = 63
# Words are split at JSON's punctuation too, so that most of a plan's words recur in others.
_WORD = re.compile(r'[^\s"{}\[\],:]+')
_LONGEST_CACHED_WORD = 32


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


def of_text(text: str) -> set[int]:
    """Hash every run of one, two or three characters in the text's words."""
    found: set[int] = set()
    for word in set(_WORD.findall(_fold(text))):
        found |= _of_short_word(word) if len(word) <= _LONGEST_CACHED_WORD else _of_word(word)
    return found


@lru_cache(maxsize=4096)
def of_value(facet: Facet, value: object) -> tuple[int, ...]:
    """Hash a value into three buckets, which another value is unlikely to share all of."""
    digest = hashlib.blake2b(_fold(f"{facet}={value}").encode(), digest_size=6).digest()
    return tuple(int.from_bytes(digest[start : start + 2]) % BUCKETS for start in (0, 2, 4))


def of_amount(amount: int) -> set[int]:
    """Hash each prefix of the amount's bits, and the bounds on its length."""
    length = amount.bit_length()
    prefixes = (of_value(Facet.AMOUNT, f"{amount >> shift}<<{shift}") for shift in range(length))
    return set(_of_length(length)).union(*prefixes)


def containing(text: str) -> AllOf:
    runs = {run for word in _WORD.findall(_fold(text)) for run in _runs(word, min(len(word), 3))}
    return AllOf(tuple(sorted(_buckets(runs))))


def having(facet: Facet, value: object) -> AllOf:
    return AllOf(of_value(facet, value))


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
    whole = AllOf((having(Facet.AMOUNT, f">={first}"), having(Facet.AMOUNT, f"<={last}")))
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


@lru_cache(maxsize=_AMOUNT_BITS)
def _of_length(length: int) -> frozenset[int]:
    bounds = [f">={each}" for each in range(1, length + 1)]
    bounds += [f"<={each}" for each in range(length, _AMOUNT_BITS + 1)]
    return frozenset(bucket for each in bounds for bucket in of_value(Facet.AMOUNT, each))


def _of_word(word: str) -> frozenset[int]:
    return _buckets({*word, *_runs(word, 2), *_runs(word, 3)})


_of_short_word = lru_cache(maxsize=1024)(_of_word)


def _runs(word: str, length: int) -> set[str]:
    return {word[start : start + length] for start in range(len(word) - length + 1)}


def _buckets(runs: Iterable[str]) -> frozenset[int]:
    return frozenset([zlib.crc32(run.encode()) % BUCKETS for run in runs])


def _fold(text: str) -> str:
    """Make equal whatever a database may take for equal when it ignores case, in any locale."""
    return text.upper().casefold().replace("\N{COMBINING DOT ABOVE}", "")
