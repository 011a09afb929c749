"""Work out how a file writes its dates or its amounts, from all of them. Pure."""

from collections.abc import Mapping
from itertools import combinations

from approvals.reconciliation.statements.columns import CHOICES, Question
from effects.text import visible

_QUESTIONS = {
    "dates": "Which comes first in a date, the day or the month?",
    "decimal": "Which is the decimal mark, the point or the comma?",
}


class Convention:
    """One value that only one convention can read decides for the file, such as 31/01/2026."""

    def __init__(self, field: str) -> None:
        self.field = field
        self.possible = list(CHOICES[field])
        #: The last value that ruled a convention out.
        self.proof = ""
        self._disagreements: dict[tuple[str, str], str] = {}

    def observe(self, readings: Mapping[str, object], where: str) -> bool:
        """Take a value into account. Return False if no remaining convention can read it."""
        remaining = [each for each in self.possible if each in readings]
        if not remaining:
            return False
        if remaining != self.possible:
            self.possible, self.proof = remaining, where
        for one, other in combinations(remaining, 2):
            if readings[one] != readings[other]:
                self._disagreements.setdefault((one, other), where)
        return True

    def settle(self, answer: str | None) -> str:
        """Name the convention. A person's answer counts where the file leaves a choice."""
        if answer in self.possible:
            return answer
        for pair in combinations(self.possible, 2):
            if where := self._disagreements.get(pair):
                question = f"{_QUESTIONS[self.field]} It could be either: {visible(where)}."
                raise Question(question, self.field)
        return self.possible[0]
