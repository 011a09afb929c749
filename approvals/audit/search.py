"""The auditor's search for plans, and its CSV export."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial

from django.http import QueryDict

from approvals import traits
from approvals.audit import approval_list, spreadsheets
from approvals.lifecycle import corrections
from approvals.models import Approval, Plan
from approvals.search import conditions, paging, texts, words
from approvals.search.conditions import Condition
from effects import events
from effects.models import Operation

ROWS_PER_QUERY = 500
COLUMNS = (
    *("proposed_at", "operation", "action", "agent", "subject", "payee", "currency", "amount"),
    *("amount_minor", "status", "reason", "rule", "policy_revision", "approved_by", "ended_at"),
    *("provider_operation_id", "digest", "note", "approvals"),
    *("provider_key", "business_key", "operators", "correction", "correction_evidence"),
)


@dataclass(frozen=True)
class Query:
    """Each condition that is left empty matches everything. Days are in UTC, and inclusive."""

    q: str = ""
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
        typed: list[tuple[Callable[[str], Condition], str]] = [
            (partial(conditions.agent, any_case=True), self.agent),
            (words.condition, self.q),
            (conditions.payee, self.payee),
            (conditions.status, self.status),
            (conditions.currency, self.currency),
            (conditions.operation, self.operation),
            (conditions.involving, self.person),
        ]
        found = Condition()
        if self.least is not None or self.most is not None:
            found = conditions.amount(self.least, self.most)
        for condition, text in typed:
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
    return spreadsheets.as_csv(COLUMNS, map(_rows, _every_page(query)))


def _every_page(query: Query) -> Iterator[list[Plan]]:
    link: str | None = "?"
    while link:
        found = page(query, QueryDict(link[1:]), ROWS_PER_QUERY)
        yield found.plans
        link = found.older


def _rows(plans: list[Plan]) -> Iterator[spreadsheets.Row]:
    ids = [plan.id for plan in plans]
    operations = Operation.objects.only("provider_operation_id", "provider_key").in_bulk(ids)
    business_keys = {
        each.id: each.business_key for each in texts.of(Plan.objects.filter(id__in=ids))
    }
    approvals, verdicts = approval_list.of(plans), defaultdict(list)
    for plan_id, kind, operator in conditions.verdicts(ids):
        verdicts[plan_id].append(f"{operator}: {kind.replace('_', ' ')}")
    corrected = corrections.latest_by_plan(ids)
    for plan, approvers in with_approvers(plans):
        sent, correction = operations.get(plan.id), corrected.get(plan.id)
        yield [
            *(events.timestamp(plan.created_at), plan.id, plan.action, plan.agent_id),
            *(plan.subject.get_username(), plan.payee, plan.currency),
            *(spreadsheets.amount(plan.amount_minor, plan.currency), plan.amount_minor),
            *(plan.status, plan.reason, plan.rule, plan.revision_id, ", ".join(approvers)),
            *(
                plan.ended_at and events.timestamp(plan.ended_at),
                sent and sent.provider_operation_id,
            ),
            *(plan.digest, plan.note, " | ".join(map(str, approvals[plan.id]))),
            *(
                sent and _key_as_sent(plan, sent),
                business_keys[plan.id],
                " | ".join(verdicts[plan.id]),
            ),
            *((correction.outcome, correction.evidence) if correction else (None, None)),
        ]


def _key_as_sent(plan: Plan, operation: Operation) -> str | None:
    action, key = plan.definition, operation.provider_key
    return traits.of(action).key_as_sent(key) if action and key else key
