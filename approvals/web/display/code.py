"""Draw text of several lines as a numbered block, highlighted where its language is known."""

from collections.abc import Iterator
from functools import lru_cache
from html import escape
from typing import Any

from pygments import lexers
from pygments.lexer import Lexer
from pygments.token import Token
from pygments.util import ClassNotFound

from approvals.web.display import text as texts
from approvals.web.display.budget import Budget
from approvals.web.display.text import escaped
from effects.text import visible

# The budget is checked between tokens, and a lexer can spend long on a single one.
MAX_HIGHLIGHTED_CHARACTERS = 40_000
_CLASSES: dict[Any, str] = {
    Token.Comment: "c",
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.Name.Tag: "k",
    Token.String: "s",
    Token.Number: "n",
    Token.Name.Function: "f",
    Token.Name.Class: "f",
    Token.Name.Decorator: "f",
}


def block(text: str, language: str | None, budget: Budget, first_line: int = 1) -> str:
    if not budget.take(text.count("\n") + 1):
        return plain_block(text)
    lines = enumerate(highlighted(text, language, budget), first_line)
    rows = "".join(f'<span data-line="{number}">{line}</span>' for number, line in lines)
    return f'<pre class="code">{rows}</pre>'


def plain_block(text: str) -> str:
    return f'<pre class="plain"><bdi dir="ltr">{escaped(text, multiline=True)}</bdi></pre>'


def highlighted(text: str, language: str | None, budget: Budget) -> list[str]:
    """Write each line as HTML. One with a hidden character has no colours to distract from it."""
    lines = texts.lines_of(text)
    coloured: list[str] = []
    if language and len(text) <= MAX_HIGHLIGHTED_CHARACTERS:
        coloured = list(_coloured_lines(text, _lexer(language), budget))
    return [
        coloured[number]
        if number < len(coloured) and visible(line, multiline=True) == line
        else escaped(line, multiline=True)
        for number, line in enumerate(lines)
    ]


def _coloured_lines(text: str, lexer: Lexer, budget: Budget) -> Iterator[str]:
    """Yield whole lines for as long as the budget lasts and the tokens spell the text."""
    line, position = "", 0
    # Most lexers know a last comment only by its line end.
    for _, kind, token in lexer.get_tokens_unprocessed(f"{text}\n"):
        token = token[: len(text) - position]
        if not (budget.may_highlight and text.startswith(token, position)):
            return
        position += len(token)
        name = next((name for each, name in _CLASSES.items() if kind in each), None)
        for piece in texts.lines_of(token):
            html = escape(piece)
            line += f'<span class="{name}">{html}</span>' if name and budget.take() else html
            if piece.endswith("\n"):
                yield line
                line = ""
        if position == len(text):
            yield line
            return


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer:
    try:
        return lexers.get_lexer_by_name(language)
    except ClassNotFound:  # Hints allow no such name but "sqlite".
        return lexers.get_lexer_by_name("sql")
