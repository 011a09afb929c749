"""What the words in the inbox's search box find.

They are tested here and not by the database, which cannot read a title and whose idea of case
depends on its locale. A number is found whole: 12,500.00 is not a part of 112,500.00.
"""

import json
import re
import unicodedata
from fractions import Fraction

from approvals import actions
from approvals.search import terms
from approvals.search.conditions import Condition
from approvals.search.terms import AllOf, AnyOf, Facet, Lookup
from approvals.search.texts import Text
from effects.money import MAX_AMOUNT_MINOR, decimals_of

MAX_WORDS = 16
_DECIMAL_PLACES = (0, 2, 3, 4)  # Those that currencies have.
# A word, or a number whose thousands are set apart by spaces.
_WORD = re.compile(r"[0-9]{1,3}(?: [0-9]{3})+(?:[.,][0-9]+)?(?!\S)|\S+")
_NUMBER = re.compile(r"[0-9]+(?:[.,' ][0-9]+)*")
_WHOLE = re.compile(r"[0-9]+|[1-9][0-9]{0,2}(?:[.,' ][0-9]{2,3})*[.,' ][0-9]{3}")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def condition(text: str) -> Condition:
    """Find every word in a plan's title, ID, subject, bytes or note, or as its amount or digest."""
    every = Condition()
    for word in _WORD.findall(_without_currency_signs(terms.fold(text)))[:MAX_WORDS]:
        every &= _number(word) if _NUMBER.fullmatch(word) else _word(word)
    return every


def _without_currency_signs(text: str) -> str:
    """Drop a sign beside a number, as in "€12" and "12 €". Pages write the currency's code."""
    for sign in {each for each in text if unicodedata.category(each) == "Sc"}:
        text = re.sub(rf"(?<!\S)\{sign} ?(?=[0-9])|(?<=[0-9]) ?\{sign}(?!\S)", "", text)
    return text


def _word(word: str) -> Condition:
    in_json = json.dumps(word, ensure_ascii=False)[1:-1]

    def test(text: Text) -> bool:
        stored = terms.fold(f"{text.names} {text.canonical}")
        found = word in stored or in_json in stored or _starts_digest(word, text)
        return found or word in terms.fold(text.title)

    # An action's label may have been corrected since its plans were indexed.
    labelled = [name for name, each in actions.current().items() if word in terms.fold(each.label)]
    lookups = [
        *map(terms.containing, {word, in_json}),
        *(terms.having(Facet.ACTION, name) for name in labelled),
        *_digest_lookups(word),
    ]
    return Condition(lookup=AnyOf(tuple(lookups)), tests=(test,))


def _number(word: str) -> Condition:
    """Find an amount, or the number as it is written. Plain digits may be part of an identifier."""
    amounts = _amounts(word)
    any_currency = {minor for _, minor in amounts}
    groups = word.split()  # "100 200" may be two numbers.
    wholes = [
        re.compile(rf"(?<![0-9])(?<![0-9][.,']){re.escape(each)}(?![.,']?[0-9])") for each in groups
    ]
    as_value = re.compile(rf"[:,\[]-?{re.escape(word)}[,\]}}]")

    def test(text: Text) -> bool:
        minor = text.amount_minor
        if minor in any_currency and (decimals_of(text.currency or ""), minor) in amounts:
            return True
        if word.isdigit() and word in f"{text.names} {text.canonical}":
            strings = [text.names, *_JSON_STRING.findall(text.canonical)]
            if any(word in each for each in strings) or as_value.search(text.canonical):
                return True
        if _starts_digest(word, text):
            return True
        written = f"{text.names} {text.title} {'' if word.isdigit() else text.canonical}"
        return all(each in written for each in groups) and all(e.search(written) for e in wholes)

    lookups = [
        AllOf(tuple(map(terms.containing, groups))),
        *(terms.amount_between(minor, minor) for minor in sorted(any_currency)),
        *_digest_lookups(word),
    ]
    return Condition(lookup=AnyOf(tuple(lookups)), tests=(test,))


def _amounts(number: str) -> set[tuple[int, int]]:
    """List each way to read the number as decimal places and minor units. "1,500" has several."""
    values = set()
    if _WHOLE.fullmatch(number):
        values.add(Fraction(re.sub(r"\D", "", number)))
    if (parts := re.fullmatch(r"(.+)([.,])([0-9]+)", number)) and _WHOLE.fullmatch(parts[1]):
        whole, point, fraction = parts.groups()
        if point not in whole:
            values.add(Fraction(re.sub(r"\D", "", whole) + "." + fraction))
    return {
        (places, int(minor))
        for value in values
        for places in _DECIMAL_PLACES
        if (minor := value * 10**places).denominator == 1 and 0 < minor <= MAX_AMOUNT_MINOR
    }


def _starts_digest(word: str, text: Text) -> bool:
    # A shorter word would match digests by chance.
    return len(word) >= terms.DIGEST_PREFIX and text.digest.startswith(word)


def _digest_lookups(word: str) -> list[Lookup]:
    long_enough = len(word) >= terms.DIGEST_PREFIX
    return [terms.having(Facet.DIGEST, word[: terms.DIGEST_PREFIX])] if long_enough else []
