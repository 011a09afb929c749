"""Write the one line that names a plan in lists and messages. Pure."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from approvals import hints, pointers
from effects import canonical, redaction
from effects.text import counted

MAX_VALUE_CHARACTERS = 60
MAX_VALUES = 3
MAX_VALUES_READ = 20


def fill(text: str, arguments: Mapping[str, Any], facts: Mapping[str, Any]) -> str:
    """Replace each `{argument}` and `{facts.NAME}` by its value, in short."""

    def replacement(match: re.Match[str]) -> str:
        target = hints.target_of(match[1])
        if target.startswith(hints.FACT):
            return _short(facts.get(target.removeprefix(hints.FACT), pointers.ABSENT))
        return _short(pointers.at(arguments, target))

    return hints.PLACEHOLDER.sub(replacement, text)


def telling_apart(arguments: Mapping[str, Any]) -> str:
    """Name the first few values. If that is not all of them in full, end with a short digest."""
    values = list(islice(_values(arguments, ""), MAX_VALUES_READ))
    whole = [(name, value) for name, value in values if _is_short(value)]
    # The start of a long text tells little, so only one is given, and only an argument itself.
    texts = [(name, value) for name, value in arguments.items() if not _is_short(value)][:1]
    shown = [
        each
        for each in (*whole[: MAX_VALUES - len(texts)], *texts)
        if not redaction.is_a_credential(each[0])
    ]
    words = ", ".join(f"{_short(name)} {_short(value)}" for name, value in shown)
    if texts or len(shown) < len(values):
        # The digest leaves out credentials, which could be guessed from it.
        digest = canonical.digest(canonical.encode_trusted(redaction.scrubbed(dict(arguments))))
        return f"{words} #{digest[:6]}".strip()
    return words


def _is_short(value: Any) -> bool:
    return not isinstance(value, str) or _short(value) == value


def _values(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each value that is not empty, with the name of its field."""
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _values(member, key)
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, name)
    elif value not in ("", None):
        yield name, value


def _short(value: Any) -> str:
    if value is pointers.ABSENT:
        return "(none)"
    if isinstance(value, list | dict):
        return counted(len(value), "item" if isinstance(value, list) else "field")
    if not isinstance(value, str):
        return json.dumps(value)
    text = re.sub(r"[ \t\r\n]+", " ", value).strip(" ")
    if len(text) <= MAX_VALUE_CHARACTERS:
        return text
    # A path or a URL is told by its end, and a sentence by its beginning.
    kept = MAX_VALUE_CHARACTERS - 1
    return f"{text[:kept]}…" if " " in text else f"…{text[-kept:]}"
