"""Regular expressions, as ECMAScript reads them and as schemas written for Python do. Pure."""

import re

import jsonschema_rs

# An escape, a whole class, a counted repeat, the start of one of Python's groups, or a character.
_TOKEN = re.compile(
    r"\\[pPu]\{[^}]*\}|\\.|\[\^?(?:\\.|[^\]\\])*\]|\{\d*,\d*\}|\{\d+\}|\(\?P=\w+\)|\(\?P<|.",
    re.DOTALL,
)
_PYTHON_CLASS = re.compile(r"\\.|(\[\^?)\](?=[^\[]*\])|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_CLASS_TOKEN = re.compile(r"-?\\[wWdDsS]-?|\\.", re.DOTALL)
_DOT_TAKES_ALL = re.compile(r"\(\?[a-z]*s")
# Python's \w and \d take the letters and digits of every script, and schemas rely on it.
_WIDER = {r"\w": r"\p{L}\p{N}_", r"\d": r"\p{Nd}"}
_PLAIN = {r"\<": "<", r"\>": ">"}
_OUTSIDE_A_CLASS = {r"\Z": "$", "{": r"\{", "}": r"\}", "]": r"\]", "(?P<": "(?<", **_PLAIN}


def translated(pattern: str) -> str:
    """Return an ECMAScript pattern that takes what either language would take."""
    dot = "." if _DOT_TAKES_ALL.search(pattern) else r"[^\n]"
    # To Python, a `]` that comes first in a class is a member of it.
    pattern = _PYTHON_CLASS.sub(lambda found: rf"{found[1]}\]" if found[1] else found[0], pattern)
    return "".join(dot if token == "." else _token(token) for token in _TOKEN.findall(pattern))


def is_valid(pattern: str) -> bool:
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except jsonschema_rs.ValidationError:
        return False
    return True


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
