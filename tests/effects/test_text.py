import pytest

from effects.text import visible


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


ORDINARY = {
    "ASCII": r'Example Metals <b> & "Sons" \ 12',
    "accents": "Société Générale, e\u0301",
    "Hebrew": "שלום עולם",
    "Persian non-joiner": "می\u200cخواهم",  # noqa: RUF001
    "Devanagari half form": "क्\u200dष",
    "Malayalam chillu at the end of a word": "അവന്\u200d",
    "Sinhala": "ශ්\u200dරී",
    "Khmer word break": "ភាសា\u200bខ្មែរ",
    "Mongolian vowel separator": "ᠬᠠᠷ\u180eᠠ",
    "Japanese name": "葛\U000e0100城\u3000太郎",
    "Korean": "한국어",
    "French spacing": "«\u00a012\u202f500\u00a0€\u00a0»",
    "family": "👨\u200d👩\u200d👧",
    "skin tone": "👩🏽\u200d💻",
    "heart on fire": "❤\ufe0f\u200d🔥",
    "keycap": "1\ufe0f\u20e3",
    "Scotland": "🏴" + tags("gbsct\x7f"),
}


@pytest.mark.parametrize("text", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_text_stays_intact(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    "code",
    [
        *(0x00, 0x09, 0x0A, 0x1B, 0x7F, 0x85, 0xA0, 0xAD, 0x34F, 0x61C, 0x115F, 0x180E, 0x2003),
        *(0x200B, 0x200C, 0x200D, 0x200F, 0x2028, 0x202E, 0x2060, 0x2066, 0x2800, 0x3000, 0x3164),
        *(0xD800, 0xE000, 0xFE0F, 0xFEFF, 0xFFA0, 0xFFFF),
    ],
    ids=hex,
)
def test_a_hidden_character_in_an_identifier_is_spelled_out(code):
    assert visible(f"SUP{chr(code)}42") == f"SUP\\u{code:04X}42"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ok" + tags("A"), r"ok\U000E0041"),
        ("🏴" + tags("p\x7f"), r"🏴\U000E0070\U000E007F"),
        ("❤\ufe0f\ufe0f", "❤\ufe0f" + r"\uFE0F"),
        ("🔥\U000e0100", r"🔥\U000E0100"),
        ("ی\u200c\u200cخ", r"ی\u200C\u200Cخ"),
        ("ی\u202eخ", r"ی\u202Eخ"),
    ],
)
def test_a_message_cannot_hide_behind_a_script_or_an_emoji(text, shown):
    assert visible(text) == shown


def test_multiline_keeps_line_ends_and_tabs_but_not_a_return_that_overwrites_the_line():
    assert visible("a\r\n\tb\nc\rd", multiline=True) == "a\r\n\tb\nc\\u000Dd"
