"""Regular expressions, as ECMAScript reads them and as schemas written for Python do. Pure.

Most are matched in linear time. One that looks around or refers back cannot be, so it is matched
by backtracking, within a time limit.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jsonschema_rs
import regex

#: For all the backtracking that one set of arguments needs.
BACKTRACKING_SECONDS = 0.5

# An escape, a whole class, a counted repeat, the start of one of Python's groups, or a character.
_TOKEN = re.compile(
    r"\\[NpPu]\{[^}]*\}|\\k<\w+>|\\.|\[\^?(?:\\.|[^\]\\])*\]|\{\d*,\d*\}|\{\d+\}|\(\?P=\w+\)|\(\?P<|.",
    re.DOTALL,
)
_PYTHON_CLASS = re.compile(r"\\.|(\[\^?)\](?=[^\[]*\])|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_CLASS_TOKEN = re.compile(r"-?\\[wWdDsS]-?|\\.", re.DOTALL)
_ECMA_ESCAPE = re.compile(r"\\u\{(?P<point>\w+)\}|\\k<|\\.", re.DOTALL)
_FLAGS = re.compile(r"\(\?([a-z]+)[:)]")
# Python's \w and \d take the letters and digits of every script, and schemas rely on it.
_WIDER = {r"\w": r"\p{L}\p{N}_", r"\d": r"\p{Nd}", r"\s": r"\s\x1c-\x1f\x85"}
_PLAIN = {r"\<": "<", r"\>": ">"}
_OUTSIDE_A_CLASS = {"{": r"\{", "}": r"\}", "]": r"\]", "(?P<": "(?<", **_PLAIN}


@dataclass
class _Allowance:
    seconds: float = BACKTRACKING_SECONDS
    answers: dict[tuple[str, str], bool] = field(default_factory=dict)


_allowance: ContextVar[_Allowance] = ContextVar("allowance")


def translated(pattern: str) -> str:
    """Return an ECMAScript pattern that takes what either language would take."""
    flags = _flags(pattern)
    spelling = {} if "s" in flags else {".": r"[^\n]"}
    spelling[r"\A"], spelling[r"\Z"] = (r"(?<![^])", r"(?![^])") if "m" in flags else ("^", "$")
    # To Python, a `]` that comes first in a class is a member of it.
    pattern = _PYTHON_CLASS.sub(lambda found: rf"{found[1]}\]" if found[1] else found[0], pattern)
    return "".join(spelling.get(token) or _token(token) for token in _TOKEN.findall(pattern))


def is_valid(pattern: str) -> bool:
    try:
        return bool(linear(pattern) or _backtracking(pattern))
    except regex.error:
        return False


def can_name_fields(pattern: str) -> bool:
    """Whether the library can match the pattern itself, as it must under `patternProperties`."""
    return _compiled(pattern, jsonschema_rs.FancyRegexOptions()) is not None


@lru_cache(maxsize=4096)
def linear(pattern: str) -> jsonschema_rs.Validator | None:
    """Return a validator that matches the pattern in linear time, if that can be done."""
    return _compiled(pattern, jsonschema_rs.RegexOptions())


def _compiled(pattern: str, options: Any) -> jsonschema_rs.Validator | None:
    try:
        return jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options)
    except jsonschema_rs.ValidationError:
        return None


@contextmanager
def time_limit() -> Iterator[None]:
    """Share one allowance among the matches inside. Once it is spent, no new text matches."""
    token = _allowance.set(_Allowance())
    try:
        yield
    finally:
        _allowance.reset(token)


def out_of_time() -> bool:
    return _allowance.get().seconds <= 0


def matches(pattern: str, text: str) -> bool:
    if validator := linear(pattern):
        return validator.is_valid(text)
    allowance = _allowance.get()
    if (pattern, text) not in allowance.answers and allowance.seconds > 0:
        compiled, started = _backtracking(pattern), time.thread_time()
        try:
            found = compiled.search(text, concurrent=True, timeout=allowance.seconds)
            allowance.answers[pattern, text] = found is not None
            allowance.seconds -= time.thread_time() - started
        except TimeoutError:
            allowance.seconds = 0
    return allowance.answers.get((pattern, text), False)


@lru_cache(maxsize=4096)
def _backtracking(pattern: str) -> regex.Pattern[str]:
    """Compile for the `regex` package, which spells a few things as Python does."""
    spelling = {"$": "$" if "m" in _flags(pattern) else r"\Z", "[^]": r"[\s\S]", "[]": "(?!)"}
    pattern = "".join(spelling.get(token, token) for token in _TOKEN.findall(pattern))
    return regex.compile(_ECMA_ESCAPE.sub(_python_escape, pattern))


def _python_escape(found: re.Match[str]) -> str:
    if found["point"]:
        return rf"\U{found['point']:0>8}"
    return r"\g<" if found[0] == r"\k<" else found[0]


def _flags(pattern: str) -> str:
    return "".join(_FLAGS.findall(pattern))


def _token(token: str) -> str:
    if token in _WIDER:
        return f"[{_WIDER[token]}]"
    if token.startswith("["):
        wider = {} if token.startswith("[^") else _WIDER
        return _CLASS_TOKEN.sub(lambda found: _in_class(found[0], wider), token)
    if token.startswith("(?P="):
        return rf"\k<{token[4:-1]}>"
    if token.startswith("{,"):
        return "{0" + token[1:]
    return _OUTSIDE_A_CLASS.get(token, token)


def _in_class(token: str, wider: dict[str, str]) -> str:
    """A hyphen next to a set such as \\w is itself, and makes no range."""
    if token == r"\-":
        return token
    escape = token.strip("-")
    return token.replace("-", r"\-").replace(escape, (wider | _PLAIN).get(escape, escape))
