"""Findings as the pages and the CSV show them: the ledger's side beside the destination's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from django.db.models import Case, Count, QuerySet, When

from approvals.audit import spreadsheets
from approvals.lifecycle import corrections
from approvals.models import Correction, Finding, Period, Plan
from approvals.models.reconciliation import day_of, start_of
from approvals.statuses import IN_DOUBT
from effects import events
from effects.models import Operation

ROWS_PER_QUERY = 500
COLUMNS = (
    *("finding", "action", "kind", "status", "detail"),
    *("operation_id", "operation_status", "provider_operation_id", "operation_ended_at"),
    *("operation_payee", "operation_currency", "operation_amount"),
    *("record_id", "record_key", "record_at", "record_payee", "record_currency", "record_amount"),
    *("record_values", "counterpart", "closed_by", "closed_at", "explanation"),
    *("correction", "correction_evidence"),
)


@dataclass(frozen=True)
class Row:
    """A finding with both of its sides. The side that it lacks is its counterpart's, if any."""

    finding: Finding
    plan: Plan | None
    reference: str | None  # The provider's ID for the plan's operation.
    correction: Correction | None  # The plan's latest.
    record: Finding | None  # The finding that holds the copy of the record.

    @property
    def is_correctable(self) -> bool:
        plan = self.finding.plan
        return bool(plan and corrections.may_have_one(plan))

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.plan and self.plan.status in IN_DOUBT)

    @property
    def day(self) -> date | None:
        """The record's day, if it has no hour. The reader's time zone must not shift that."""
        at = self.record.at if self.record else None
        return day_of(at) if at and at == start_of(day_of(at)) else None

    @property
    def values(self) -> list[tuple[str, object]]:
        return list(self.record.record_arguments.items()) if self.record else []


def open_in(period: Period) -> QuerySet[Finding]:
    return period.findings.filter(status=Finding.Status.OPEN)


def open_by_action() -> dict[str, int]:
    still_open = Finding.objects.filter(status=Finding.Status.OPEN)
    return dict(still_open.values_list("action").annotate(Count("id")).order_by("action"))


def ids_by_kind(findings: QuerySet[Finding]) -> QuerySet[Finding, int]:
    place = Case(*(When(kind=kind, then=number) for number, kind in enumerate(Finding.Kind)))
    return findings.order_by(place, "id").values_list("id", flat=True)


def rows(ids: Iterable[int]) -> list[Row]:
    """Load these findings, in this order."""
    wanted = list(ids)
    sides = Finding.objects.select_related("plan", "counterpart__plan")
    found = list(map(sides.in_bulk(wanted).__getitem__, wanted))
    plans = [each.plan or (each.counterpart.plan if each.counterpart else None) for each in found]
    plan_ids = [plan.id for plan in plans if plan]
    corrected = corrections.latest_by_plan(plan_ids)
    sent = Operation.objects.filter(id__in=plan_ids)
    references = dict(sent.values_list("id", "provider_operation_id"))
    return [
        Row(
            each,
            plan,
            references.get(plan.id) if plan else None,
            corrected.get(plan.id) if plan else None,
            each if each.record_id is not None else each.counterpart,
        )
        for each, plan in zip(found, plans, strict=True)
    ]


def as_csv(period: Period) -> Iterator[str]:
    ids = list(ids_by_kind(period.findings))
    batches = (rows(ids[at : at + ROWS_PER_QUERY]) for at in range(0, len(ids), ROWS_PER_QUERY))
    return spreadsheets.as_csv(COLUMNS, (map(_cells, batch) for batch in batches))


def _cells(row: Row) -> list[object]:
    """Fill in only the finding's own sides, so that no suggestion reads as a match."""
    finding, plan, correction = row.finding, row.finding.plan, row.correction
    cells: dict[str, object] = {
        "finding": finding.pk,
        "action": finding.action,
        "kind": finding.kind,
        "status": finding.status,
        "detail": finding.detail,
        "counterpart": finding.counterpart_id,
        "closed_by": finding.closed_by,
        "closed_at": finding.closed_at and events.timestamp(finding.closed_at),
        "explanation": finding.explanation,
    }
    if plan:
        cells |= {
            "operation_id": plan.id,
            "operation_status": plan.status,
            "provider_operation_id": row.reference,
            "operation_ended_at": plan.ended_at and events.timestamp(plan.ended_at),
            "operation_payee": plan.payee,
            "operation_currency": plan.currency,
            "operation_amount": spreadsheets.amount(plan.amount_minor, plan.currency),
            "correction": correction and correction.outcome,
            "correction_evidence": correction and correction.evidence,
        }
    if finding.record_id is not None:
        cells |= {
            "record_id": finding.record_id,
            "record_key": finding.record_key,
            "record_at": finding.at and events.timestamp(finding.at),
            "record_payee": finding.payee,
            "record_currency": finding.currency,
            "record_amount": spreadsheets.amount(finding.amount_minor, finding.currency),
            "record_values": " | ".join(f"{name}: {value}" for name, value in row.values),
        }
    return [cells.get(name) for name in COLUMNS]
