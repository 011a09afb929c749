"""Guess the language of a text that has no hint, from its name, its file and its words. Pure."""

import re
from functools import cache
from pathlib import PurePosixPath

from pygments import lexers

FILE_NAMES = ("path", "file", "file_path", "filePath", "filename", "file_name", "fileName")

_SQL_NAME = re.compile(r"(?:^|_)(?:sql|ddl)(?:_?(?:text|query|script|statements?))?$")
# These hold searches, prose and shell scripts too.
_MAYBE_SQL_NAME = re.compile(r"quer(?:y|ies)|statement|migration|script$|command$|^(?:up|down)$")
_PROSE_NAME = re.compile(r"message|description|comment|note|reason|title")
_OBJECT = r"(?:table|(?:unique\s+)?index|view|schema|database|user|role|function|trigger|sequence)"
_WRITE = (
    rf"\b(?:insert\s+into|delete\s+from|update\s+\S{{1,200}}\s+set|(?:create|alter|drop)\s+{_OBJECT}"
    r"|truncate\s+(?:table\b|\S{1,200}\s*+(?=;|$))|begin\s*+(?=;))(?!\w)"
)
_SKIPPED = r"(?:[\s\ufeff]|(?:--|#)[^\n]*+|/\*.*?\*/)*+"
_ANY_WRITE = re.compile(_WRITE, re.IGNORECASE)
_FIRST_IS_A_WRITE = re.compile(f"{_SKIPPED}({_WRITE})", re.IGNORECASE | re.DOTALL)
_FIRST_IS_A_VERB = re.compile(
    rf"{_SKIPPED}(?:select|insert|update|delete|merge|create|alter|drop|truncate|grant|revoke|with"
    r"|set|call|exec|do|start|explain|use|pragma|copy|replace)\b",
    re.IGNORECASE | re.DOTALL,
)
_CLAUSE = re.compile(r"\b(?:from|into|table|where|set)\b|;|\(\)", re.IGNORECASE)


def guess(text: str, name: str, path: str, *, is_a_block: bool) -> str | None:
    """Guess a text's language. The suffix of `path` settles it only for a block or a diff."""
    if name in FILE_NAMES:
        return None
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name[-80:]).lower()
    if _SQL_NAME.search(name):
        return "sql" if text.strip() else None
    suffix = "" if _PROSE_NAME.search(name) else PurePosixPath(path[-80:]).suffix.lower()
    if is_a_block and (language := _by_suffix().get(suffix)):
        return language
    if suffix == ".sql" or _MAYBE_SQL_NAME.search(name):
        is_sql = _ANY_WRITE.search(text) or (_FIRST_IS_A_VERB.match(text) and _CLAUSE.search(text))
        return "sql" if is_sql else None
    first = _FIRST_IS_A_WRITE.match(text)
    return "sql" if first and (";" in text or first[1].split()[0].isupper()) else None


@cache
def _by_suffix() -> dict[str, str]:
    """Map suffixes to languages. Of several that claim one, take the one named like it."""
    found: dict[str, str] = {}
    for _, aliases, patterns, _ in lexers.get_all_lexers(plugins=False):
        for suffix in (each[1:] for each in patterns if aliases and each.startswith("*.")):
            if suffix not in found or suffix[1:] in aliases:
                found[suffix] = aliases[0]
    return found | {".h": "c"}
