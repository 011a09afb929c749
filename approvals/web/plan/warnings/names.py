"""Compare the names and the accounts of payees."""

import re
import unicodedata
from functools import lru_cache

from rapidfuzz.distance import OSA

# Cyrillic and Greek letters that are drawn like Latin ones, by their Unicode names.
_LIKE_LATIN = {
    "CYRILLIC": "A:a VE:b IE:e KA:k EM:m EN:h O:o ER:p ES:c TE:t U:y HA:x DZE:s JE:j "
    "BYELORUSSIAN-UKRAINIAN_I:i",
    "GREEK": "ALPHA:a BETA:b EPSILON:e ZETA:z ETA:h IOTA:i KAPPA:k MU:m NU:n OMICRON:o RHO:p "
    "TAU:t UPSILON:y CHI:x",
}
_TO_LATIN = {
    ord(unicodedata.lookup(f"{script} SMALL LETTER {name.replace('_', ' ')}")): latin
    for script, pairs in _LIKE_LATIN.items()
    for name, latin in (pair.split(":") for pair in pairs.split())
} | {ord("\N{LATIN SMALL LETTER DOTLESS I}"): "i", ord("ø"): "o", ord("ł"): "l"}
# Legal forms, and words that are added to a firm's name without making it another's.
_FILLER = re.compile(
    r"ab|ag|and|aps|as|bv|co|company|corp|corporation|eg|gbr|gmbh|inc|incorporated|kg|kk|limited"
    r"|llc|llp|lp|ltd|ltda|nv|ohg|oy|plc|pte|pty|pvt|sa|sarl|sas|se|sl|spa|srl|the|ug|und"
    r"|eu|europe|global|group|holdings?|international|intl|services?|trading|uk|usa?"
)
_ALIKE_IN_PRINT = (
    *(("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("i", "l"), ("5", "s")),
    *(("ae", "a"), ("oe", "o"), ("ue", "u")),  # As umlauts are spelled out.
)
# The shortest names in which one, and two, slips of a letter are taken for a misspelling.
ONE_SLIP_FROM = 5
TWO_SLIPS_FROM = 12


def in_latin_letters(text: str) -> str:
    """Fold case, and drop accents, hidden characters and the difference between homoglyphs."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold()
    shown = (each for each in letters if unicodedata.category(each) not in ("Mn", "Cf"))
    return "".join(shown).translate(_TO_LATIN)


def resemble(first: str, second: str) -> bool:
    """Tell whether a reader could take one name for the other. SUP-42 is not like SUP-43."""
    (one, one_marks), (two, two_marks) = _words(first), _words(second)
    joined = "".join(one), "".join(two)
    if joined[0] == joined[1] or sorted(one) == sorted(two):
        return bool(one)
    shorter, longer = sorted((one, two), key=len)
    if len(shorter) > 1 and longer[:-1] == shorter and one_marks == two_marks:
        return True  # One more word: "Blue Door Media Billing".
    length = max(map(len, joined))
    slips = (length >= ONE_SLIP_FROM) + (length >= TWO_SLIPS_FROM)
    return one_marks == two_marks and OSA.distance(*joined, score_cutoff=slips) <= slips


@lru_cache(maxsize=16_384)
def plain_account(text: str) -> str:
    """Drop spacing, punctuation and case. A placeholder with no digit but 0 is no account."""
    plain = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())
    return plain.removeprefix("iban") if re.search(r"[1-9]|\w@\w", text) else ""


@lru_cache(maxsize=16_384)
def _words(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a name's words as they look in print, and its numbers and single letters."""
    words = re.findall(r"[^\W_]+", re.sub(r"[.'\u2019]", "", in_latin_letters(name)))
    words = [word for word in words if not _FILLER.fullmatch(word)] or words
    words = [word.lstrip("0") or "0" if word.isdecimal() else word for word in words]
    marks = [mark for word in words for mark in re.findall(r"^.$|\d+$|\d\d+", word)]
    for written, read in _ALIKE_IN_PRINT:
        words = [word.replace(written, read) for word in words]
    return tuple(words), tuple(marks)
