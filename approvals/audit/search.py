"""The auditor's search for plans, and its CSV export, escaped against formula injection."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from approvals.models import Approval, Plan
from effects import canonical, events
from effects.models import Operation
from effects.money import format_money
from effects.text import visible

ROWS_PER_QUERY = 500
COLUMNS = (
    *("proposed_at", "operation", "action", "agent", "subject", "payee", "currency", "amount"),
    *("amount_minor", "status", "reason", "rule", "policy_revision", "approved_by", "ended_at"),
    *("provider_operation_id", "digest", "note"),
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


def find(query: Query) -> QuerySet[Plan]:
    conditions = {
        "agent__name__iexact": query.agent,
        "payee__icontains": query.payee,
        "status": query.status,
        "currency": query.currency,
        "amount_minor__gte": query.least,
        "amount_minor__lte": query.most,
        "created_at__gte": query.since and datetime.combine(query.since, time.min, UTC),
        "created_at__lte": query.until and datetime.combine(query.until, time.max, UTC),
    }
    given = {lookup: value for lookup, value in conditions.items() if value not in (None, "")}
    found = Plan.objects.filter(_involving(query.person) if query.person else Q(), **given)
    if query.operation:
        matching = Operation.objects.filter(provider_operation_id__iexact=query.operation)
        found = found.filter(Q(id__icontains=query.operation) | Q(id__in=matching.values("id")))
    return found.select_related("subject").defer("canonical").order_by("-created_at", "-id")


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
    plans = find(query)
    batch = list(plans[:ROWS_PER_QUERY])
    while batch:
        operations = Operation.objects.filter(id__in=[plan.id for plan in batch])
        references = dict(operations.values_list("id", "provider_operation_id"))
        yield _csv(_row(*each, references.get(each[0].id)) for each in with_approvers(batch))
        last = batch[-1]
        older = plans.filter(created_at__lte=last.created_at)
        batch = list(older.exclude(created_at=last.created_at, id__gte=last.id)[:ROWS_PER_QUERY])


def _involving(name: str) -> Q:
    """Match plans that the person was the subject of, or approved, declined, amended or settled."""
    model = get_user_model()
    people = model._base_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": name})
    approved = Approval.objects.filter(Q(person__in=people) | Q(seat__in=people))
    settled = Operation.objects.filter(
        reason="operator", evidence__istartswith=f'{{"actor":{canonical.encode(name)},'
    )
    return (
        Q(subject__in=people)
        | Q(id__in=approved.values("plan"))
        | Q(declined_by__in=people)
        | Q(amended_by__in=people)
        | Q(successor__amended_by__in=people)
        | Q(id__in=settled.values("id"))
    )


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
