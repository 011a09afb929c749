"""One warning, and the plans that it rests on."""

from collections.abc import Sequence
from dataclasses import dataclass

from approvals.web.plan.warnings.records import Record

MAX_EVIDENCE = 5


@dataclass(frozen=True)
class PlanWarning:
    """One warning. `title` and `detail` hold other people's text: show them as untrusted."""

    code: str
    title: str
    detail: str
    tone: str = "warn"
    other: Record | None = None  # The plan to compare it with.
    basis: Sequence[Record] = ()  # Further plans that it rests on.
    about: str = ""  # One word that tells it from other warnings of its code.

    @property
    def evidence(self) -> list[Record]:
        plans = [self.other, *self.basis] if self.other else self.basis
        return list(dict.fromkeys(plans))[:MAX_EVIDENCE]

    @property
    def form_key(self) -> str:
        """Identify it in a form. A look-alike that goes from sent to applied keeps its key."""
        sent = self.code.startswith("look_alike") and self.other and self.other.admitted
        parts = ("look_alike_sent" if sent else self.code, self.other and self.other.id, self.about)
        return ":".join(part for part in parts if part)
