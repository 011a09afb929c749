"""Bounds the markup and the time that one plan's view takes. No value is left out for it."""

import time

# About 1.5 MB of markup. Past it, values are shown as plain text.
MAX_ELEMENTS = 30_000
# Some lexers take quadratic time on odd text. Past it, code has no colours.
HIGHLIGHTING_SECONDS = 0.5


class Budget:
    def __init__(self, elements: int = MAX_ELEMENTS) -> None:
        self._elements = elements
        self._deadline = time.thread_time() + HIGHLIGHTING_SECONDS

    def take(self, elements: int = 1) -> bool:
        """Use up this many elements, if they are left."""
        if enough := elements <= self._elements:
            self._elements -= elements
        return enough

    @property
    def may_highlight(self) -> bool:
        return self._elements > 0 and time.thread_time() < self._deadline
