"""A payee's latest plans, laid out as a list and as the bars of a chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User

from approvals.models import Plan
from approvals.web.plan.warnings import queries
from approvals.web.plan.warnings.records import Record

CHARTED = 12
LISTED = 5
# In the units of the chart's view box.
WIDTH, HEIGHT, BAR_WIDTH, LOWEST_BAR = 312, 64, 18, 2


@dataclass(frozen=True)
class Bar:
    plan: Record
    kind: str  # "own", "authorised" or "other".
    x: int
    height: int
    width: int = BAR_WIDTH

    @property
    def y(self) -> int:
        return HEIGHT - self.height


@dataclass(frozen=True)
class PayeeHistory:
    listed: Sequence[Record]  # The latest first.
    bars: Sequence[Bar]  # The earliest first. There are none unless amounts can be compared.
    view_box: str = f"0 0 {WIDTH} {HEIGHT}"

    @property
    def tallest(self) -> Record:
        return max((bar.plan for bar in self.bars), key=lambda each: each.amount_minor or 0)


def of(plan: Plan, reader: User, now: datetime) -> PayeeHistory | None:
    """Return None if the payee has no other plan under this action."""
    if plan.payee is None:
        return None
    [own] = queries.records_of([plan])
    if not (others := queries.recent(own, CHARTED, reader, now)):
        return None
    comparable = [each for each in others if each.amount_minor and each.currency == own.currency]
    return PayeeHistory(others[:LISTED], _bars(own, comparable) if comparable else ())


def _bars(own: Record, others: Sequence[Record]) -> list[Bar]:
    plans = sorted([*reversed(others), own], key=lambda each: each.created_at)
    most = max(each.amount_minor or 1 for each in plans)
    return [
        Bar(
            each,
            "own" if each is own else "authorised" if each.authorised else "other",
            x=place * (WIDTH // (CHARTED + 1)) + 1,
            height=max(LOWEST_BAR, (HEIGHT - 1) * (each.amount_minor or 0) // most),
        )
        for place, each in enumerate(plans)
    ]
