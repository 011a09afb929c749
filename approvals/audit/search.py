"""The auditor's search for plans, and its CSV export, escaped against formula injection."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial

from django.http import QueryDict

from approvals.audit import approval_list
from approvals.models import Approval, Plan
from approvals.search import conditions, paging
from approvals.search.conditions import Condition
from effects import events
from effects.models import Operation
from effects.money import format_money
from effects.text import visible

ROWS_PER_QUERY = 500
COLUMNS = (
    *("proposed_at", "operation", "action", "agent", "subject", "payee", "currency", "amount"),
    *("amount_minor", "status", "reason", "rule", "policy_revision", "approved_by", "ended_at"),
    *("provider_operation_id", "digest", "note", "approvals"),
)
# Where the decimal mark is a comma, a spreadsheet starts a new cell at each semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


@dataclass(frozen=True)
class Query:
    """Each condition that is left empty matches everything. Days are in UTC, and inclusive."""

    operation: str = ""
    person: str = ""
    agent: str = ""
    payee: str = ""
    status: str = ""
    currency: str = ""
    least: int | None = None
    most: int | None = None
    since: date | None = None
    until: date | None = None

    @property
    def condition(self) -> Condition:
        """All but the days."""
        texts: list[tuple[Callable[[str], Condition], str]] = [
            (partial(conditions.agent, any_case=True), self.agent),
            (conditions.payee, self.payee),
            (conditions.status, self.status),
            (conditions.currency, self.currency),
            (conditions.operation, self.operation),
            (conditions.involving, self.person),
        ]
        found = Condition()
        if self.least is not None or self.most is not None:
            found = conditions.amount(self.least, self.most)
        for condition, text in texts:
            if text:
                found &= condition(text)
        return found


def page(query: Query, parameters: QueryDict, size: int) -> paging.Page:
    since = datetime.combine(query.since, time.min, UTC) if query.since else None
    until = datetime.combine(query.until, time.max, UTC) if query.until else None
    plans = Plan.objects.select_related("subject").defer("canonical")
    return paging.page(plans, query.condition, parameters, size, since=since, until=until)


def with_approvers(plans: Iterable[Plan]) -> list[tuple[Plan, list[str]]]:
    """Pair each plan with the names of those who approved it and did not revoke that."""
    listed, names = list(plans), defaultdict(list)
    unrevoked = Approval.objects.filter(plan__in=listed, revoked_at=None).order_by("id")
    for each in unrevoked.select_related("person", "seat"):
        absent = "" if each.seat_id == each.person_id else f" for {each.seat.get_username()}"
        names[each.plan_id].append(each.person.get_username() + absent)
    return [(plan, names[plan.id]) for plan in listed]


def as_csv(query: Query) -> Iterator[str]:
    yield "\ufeff" + _csv([COLUMNS])  # Without a BOM, Excel does not read UTF-8.
    link: str | None = "?"
    while link:
        found = page(query, QueryDict(link[1:]), ROWS_PER_QUERY)
        operations = Operation.objects.filter(id__in=[plan.id for plan in found.plans])
        references = dict(operations.values_list("id", "provider_operation_id"))
        given = approval_list.of(found.plans)
        yield _csv(
            [*_row(plan, names, references.get(plan.id)), " | ".join(map(str, given[plan.id]))]
            for plan, names in with_approvers(found.plans)
        )
        link = found.older


def _row(plan: Plan, approvers: list[str], reference: str | None) -> list[object]:
    amount = None
    if plan.amount_minor and plan.currency:
        amount = format_money(plan.amount_minor, plan.currency).split()[1].replace(",", "")
    return [
        *(events.timestamp(plan.created_at), plan.id, plan.action, plan.agent_id),
        *(plan.subject.get_username(), plan.payee, plan.currency, amount, plan.amount_minor),
        *(plan.status, plan.reason, plan.rule, plan.revision_id, ", ".join(approvers)),
        *(plan.ended_at and events.timestamp(plan.ended_at), reference, plan.digest, plan.note),
    ]


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    return "" if value is None else _FORMULA.sub("'", visible(str(value)))
