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
# A title goes into mail and chat, so it quotes no secret, and a file's text only as a last resort.
_SECRET = re.compile(
    r"(?i)credential|secret|passw|passphrase|(?:api|private)[_-]?key|token$|^authorization|cookie"
)
_CONTENT = re.compile(r"(?:contents?|body|text|string|^old|^new)$", re.IGNORECASE)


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
    every = list(islice(_values(arguments, ()), MAX_VALUES_READ))
    public = [(path[-1], value) for path, value in every if not any(map(_is_secret, path))]
    plain = [(name, value) for name, value in public if not _CONTENT.search(name[-80:])] or public
    whole = [(name, value) for name, value in plain if _is_short(value)]
    # The start of a long text tells little, so only one is given.
    texts = [(name, value) for name, value in plain if not _is_short(value)][:1]
    shown = [*whole[: MAX_VALUES - len(texts)], *texts]
    words = ", ".join(
        f"{_short(name)} {_short(redaction.scrubbed(value))}" for name, value in shown
    )
    if texts or len(shown) < len(every):
        # The digest leaves out credentials, which could be guessed from it.
        digest = canonical.digest(canonical.encode_trusted(_without_secrets(arguments)))
        return f"{words} #{digest[:6]}".strip()
    return words


def _is_secret(name: str) -> bool:
    return bool(_SECRET.search(name[-80:]))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_secrets(each) for key, each in value.items() if not _is_secret(key)}
    return [_without_secrets(item) for item in value] if isinstance(value, list) else value


def _is_short(value: Any) -> bool:
    return not isinstance(value, str) or _short(value) == value


def _values(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each value that is not empty, with the names of the fields that lead to it."""
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _values(member, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif value not in ("", None):
        yield path, value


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
