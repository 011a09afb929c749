"""Limits the markup and time spent on one plan. Past a limit, values are shown as plain text."""

import time

from approvals.web.display import sql

# About 1.5 MB of markup. Past it, values are shown as plain text.
MAX_ELEMENTS = 30_000
# Some lexers take quadratic time on odd text. Past it, code has no colours.
HIGHLIGHTING_SECONDS = 0.5
# About a second of parsing. Past it, SQL counts as not understood.
SQL_CHARACTERS = 50_000
MIN_SQL_CHARACTERS = 200  # What a shorter text counts as.


class Budget:
    def __init__(self, elements: int = MAX_ELEMENTS) -> None:
        self._elements = elements
        self._sql_characters = SQL_CHARACTERS
        self._deadline = time.thread_time() + HIGHLIGHTING_SECONDS

    def take(self, elements: int = 1) -> bool:
        """Use up this many elements, if they are left."""
        if enough := elements <= self._elements:
            self._elements -= elements
        return enough

    def read_sql(self, text: str, language: str) -> tuple[sql.Statement, ...]:
        if (cost := max(len(text), MIN_SQL_CHARACTERS)) > self._sql_characters:
            return sql.unread(text)
        self._sql_characters -= cost
        return sql.statements(text, language)

    @property
    def may_highlight(self) -> bool:
        return self._elements > 0 and time.thread_time() < self._deadline
