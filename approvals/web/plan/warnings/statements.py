"""Warn of SQL that destroys data, and of SQL that could not be read."""

from collections.abc import Iterator

from approvals.models import Plan
from approvals.web import display
from approvals.web.display.sql import NOT_UNDERSTOOD
from approvals.web.plan.warnings.warning import PlanWarning

MAX_NAMED = 5


def check(plan: Plan) -> Iterator[PlanWarning]:
    found = [(f"statement {n} of {name}", each) for name, n, each in display.doubtful_sql(plan)]
    if dangers := [f"{danger} ({where})" for where, each in found for danger in each.dangers]:
        yield PlanWarning("sql_dangerous", "Dangerous SQL", f"{_listed(dangers)}.", "bad")
    if unread := [where for where, each in found if each.kind == NOT_UNDERSTOOD]:
        detail = f"Nothing was checked in {_listed(unread)}. It may do anything, so read it."
        yield PlanWarning("sql_not_understood", "SQL that was not understood", detail)


def _listed(items: list[str]) -> str:
    more = f"; and {len(items) - MAX_NAMED:,} more" if len(items) > MAX_NAMED else ""
    return "; ".join(items[:MAX_NAMED]) + more
