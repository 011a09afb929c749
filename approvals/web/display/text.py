"""Write untrusted text as HTML, and point out what is hard to see in it."""

import re
from collections.abc import Iterator

from effects.templatetags.counterfoil import marked
from effects.text import counted

_LIKE_ANOTHER_TYPE = re.compile(r"-?[0-9]+(\.[0-9]+)?|true|false|null|\[\]|\{\}")


def escaped(text: str, *, multiline: bool = False) -> str:
    """Escape markup, and show hidden characters. With `multiline`, tabs and line ends stay."""
    return str(marked(text, multiline=multiline))


def remark(*words: str) -> str:
    said = ", ".join(filter(None, words))
    return f' <span class="remark">{escaped(said)}</span>' if said else ""


def lines_of(text: str) -> list[str]:
    """Split after each line feed, and nowhere else."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def could_be_mistaken(text: str) -> bool:
    return _LIKE_ANOTHER_TYPE.fullmatch(text) is not None


def easy_to_miss(text: str) -> Iterator[str]:
    """Point out the spaces and line ends that a reader could not see."""
    if not text:
        yield "empty text"
    if leading := len(text) - len(text.lstrip(" ")):
        yield f"{'only' if leading == len(text) else 'starts with'} {counted(leading, 'space')}"
    if 0 < (trailing := len(text) - len(text.rstrip(" "))) < len(text):
        yield f"ends with {counted(trailing, 'space')}"
    if tabs := text.count("\t"):
        yield counted(tabs, "tab")
    if windows := text.count("\r\n"):
        yield counted(windows, "CRLF line end")
    if "\n" in text and not text.endswith("\n"):
        yield "no line end after the last line"


def label(name: str, title: str) -> str:
    """Label a field by its title, and by its name too where that says something else.

    An MCP server writes its own titles, so a title alone could pass one field off as another.
    """
    key = f"<code>{escaped(name)}</code>{'' if name else remark('empty name')}"
    if not title:
        return key
    same = title.lower() == name.lower().replace("_", " ")
    return f"<bdi>{escaped(title)}</bdi>{'' if same else f' {key}'}"
