"""The ledger's side of a comparison: an action's operations, read a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.db.models import QuerySet

from approvals import actions, traits
from approvals.lifecycle import corrections
from approvals.models import Correction, Plan
from approvals.models.reconciliation import day_of
from approvals.reconciliation.tables import ROWS_PER_COMMIT
from effects import sql
from effects.models import Operation


@dataclass(frozen=True)
class Entry:
    """An admitted plan, when it was sent, and its latest correction."""

    plan: Plan
    sent_at: datetime
    correction: Correction | None

    @property
    def day(self) -> date:
        return day_of(self.sent_at)

    @property
    def is_overruled(self) -> bool:
        """Whether an operator has recorded the opposite of its status."""
        return self.correction is not None and self.correction.outcome != self.plan.status

    def was_settled_by(self, moment: datetime) -> bool:
        return self.plan.ended_at is not None and self.plan.ended_at <= moment


def operations() -> QuerySet[Operation]:
    return Operation.objects.filter(guard=actions.PERMIT_GUARD)


def walk(operations: QuerySet[Operation], *fields: str) -> Iterator[list[Any]]:
    """Yield batches of the ID and these fields. No cursor stays open between them."""
    rows = operations.order_by("id").values_list("id", *fields)
    batch = list(rows[:ROWS_PER_COMMIT])
    while batch:
        yield batch
        batch = list(rows.filter(id__gt=batch[-1][0])[:ROWS_PER_COMMIT])


def keys_as_listed(action_name: str, version: str, provider_key: str) -> set[str]:
    sender = actions.find(action_name, version) or actions.current().get(action_name)
    return {provider_key, traits.of(sender).key_as_sent(provider_key)}


def entries(plan_ids: Iterable[str]) -> dict[str, Entry]:
    """Load them by ID. Each is dated by its first attempt that may have been applied, if any."""
    rows = sql.query_in(
        "SELECT operation_id, started_at, absent FROM effects_attempt "
        "WHERE operation_id IN ({keys})",
        wanted := list(plan_ids),
    )
    first_last = sorted(rows, key=lambda row: (row[2], row[1]), reverse=True)
    sent = {operation_id: sql.aware(started_at) for operation_id, started_at, _ in first_last}
    corrected = corrections.latest_by_plan(wanted)
    return {
        plan.id: Entry(plan, sent.get(plan.id, plan.created_at), corrected.get(plan.id))
        for plan in sql.load(Plan, "id", wanted)
    }
