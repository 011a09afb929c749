"""Make a document's text fit to be a name, a description or a comment. Pure."""

import re
from collections.abc import Container
from itertools import count
from urllib.parse import quote

from effects.text import visible

# Descriptions are sent to a model with every list of tools, and actions.toml has a limit.
MAX_CHARACTERS = 400

_MARKUP = re.compile(r"</?(p|a|b|i|em|strong|code|ul|li)( [^<>]*)?>")


def prose(text: object, limit: int = MAX_CHARACTERS) -> str:
    """Return one short line with no hidden character, and nothing that looks like a variable."""
    line = " ".join(_MARKUP.sub("", text[: 10 * limit]).split()) if isinstance(text, str) else ""
    if len(line) > limit:
        line = line[: limit - 3].rsplit(" ", 1)[0] + "..."
    return visible(line).replace("${", "$ {")


def identifier(text: str, taken: Container[str] = ()) -> str:
    """Return a name that suits an action, and is not taken."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:56]
    name = name if name[:1].isalpha() else f"x{name}"
    return unused(name, taken)


def argument_name(text: str) -> str:
    """Return a name with no brace, dot or colon, each of which has a meaning in a placeholder."""
    return "_".join(re.findall(r"[\w-]+", text)) or "value"


def in_a_path(text: str) -> str:
    """Escape part of a URL's path. A final `$` would make a variable of the next placeholder."""
    return re.sub(r"\$$", "%24", quote(text, safe="/:@!$&'()*+,;=%", errors="replace"))


def unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in numbered if each not in taken)
