"""Makes untrusted text safe to read, by writing invisible characters as escapes.

Some scripts cannot be written without invisible characters. Those are left alone exactly where
they do their ordinary work, one at a time, so that a run of them cannot carry a hidden message.
"""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime

# Controls, format characters, surrogates, private use, unassigned, and every kind of separator.
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs"}

# Letters, marks and symbols that draw nothing: the grapheme joiner, Hangul fillers, Khmer inherent
# vowels, variation selectors, the blank Braille cell, the object placeholder, the null notehead.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u3164\uffa0\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f"
    r"\U000e0100-\U000e01ef\u2800\ufffc\U0001d159]"
)

_EMOJI = (
    r"[\u00a9\u00ae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23ff\u24c2\u25aa-\u27bf"
    r"\u2934\u2935\u2b05-\u2b55\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
)
# Arabic, Syriac, N'Ko, and the Indic scripts from Devanagari to Sinhala.
_JOINING = r"[\u0620-\u06ff\u0710-\u07ff\u08a0-\u0dff]"
_VIRAMA = r"[\u094d\u09cd\u0a4d\u0acd\u0b4d\u0bcd\u0c4d\u0ccd\u0d4d\u0dca]"
# Thai, Lao, Myanmar and Khmer, which put no visible space between words.
_UNSPACED = r"[\u0e01-\u0eff\u1000-\u109f\u1780-\u17b3\u17b6-\u17dd]"
_HAN = r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
_CJK = rf"(?:{_HAN}|[\u3001-\u30ff\uac00-\ud7a3\uff01-\uff9f])"
_MONGOLIAN = r"[\u1820-\u18aa]"
_FLAG_TAGS = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in region)
    for region in ("gbeng", "gbsct", "gbwls")
)

_ORDINARY_USE = "|".join(
    [
        rf"(?<={_JOINING})[\u200c\u200d](?={_JOINING})",
        rf"(?<={_VIRAMA})[\u200c\u200d]",
        rf"(?<={_UNSPACED})[\u200b\u200c](?={_UNSPACED})",
        rf"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])",
        r"(?<=[0-9#*])\ufe0f(?=\u20e3)",  # Keycaps.
        rf"(?<=\U0001f3f4)(?:{_FLAG_TAGS})\U000e007f",  # England, Scotland and Wales.
        rf"(?<={_HAN})[\ufe00-\ufe02\U000e0100-\U000e011f]",  # Glyph variants, as in names.
        rf"(?<={_MONGOLIAN})(?:[\u180b-\u180d\u180f]|[\u180e\u202f](?={_MONGOLIAN}))",
        rf"(?<={_CJK})\u3000(?={_CJK})",
        # No-break spaces, in grouped digits and beside French punctuation and currency signs.
        r"(?<=\d)[\u00a0\u202f](?=\d{3}\b)|(?<=\S)[\u00a0\u202f](?=[:;!?%»€])|(?<=«)[\u00a0\u202f]",
        r"[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2]",  # Format characters that are drawn.
        _EMOJI,  # Among them those newer than this Python's Unicode tables.
    ]
)
_ONE_LINE = re.compile(rf"(?=[^ -~])(?:{_ORDINARY_USE}|(?P<suspect>.))", re.DOTALL)
_MANY_LINES = re.compile(rf"(?=[^ -~\n\t])(?:\r\n|{_ORDINARY_USE}|(?P<suspect>.))", re.DOTALL)


def visible(text: str, *, multiline: bool = False) -> str:
    r"""Write invisible, control and direction-changing characters as escapes, such as \u202E.

    With `multiline`, line ends and tabs stay as they are.
    """
    return "".join(piece for piece, _ in pieces(text, multiline=multiline))


def pieces(text: str, *, multiline: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield the result of `visible` in order, as (piece, whether it is an escape)."""
    start = 0
    for match in (_MANY_LINES if multiline else _ONE_LINE).finditer(text):
        character = match["suspect"]
        if character and _is_hidden(character):
            if start < match.start():
                yield text[start : match.start()], False
            yield _escape(character), True
            start = match.end()
    if start < len(text):
        yield text[start:], False


def _is_hidden(character: str) -> bool:
    return unicodedata.category(character) in _HIDDEN_CATEGORIES or bool(_BLANK.match(character))


def _escape(character: str) -> str:
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_utc(moment: datetime, precision: str = "minutes") -> str:
    moment = moment.astimezone(UTC)
    clock = moment.time().isoformat("seconds" if precision == "seconds" else "minutes")
    return f"{moment.day} {moment:%b %Y}, {clock} UTC"
