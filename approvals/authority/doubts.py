"""Find the reasons to doubt a final status. It never changes, but later evidence can dispute it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.utils.text import capfirst

from approvals.authority import sequences
from approvals.authority.sequences import Standing
from approvals.models import Correction, Finding, Plan
from approvals.plans import Role
from approvals.statuses import RESTORED, Status
from effects import interface, sql
from effects.models import Incident


@dataclass(frozen=True)
class Doubt:
    detail: str
    since: datetime


def about(plans: list[Plan]) -> list[Doubt]:
    """List those about one plan, or about a sequence's plans in their order. Oldest first."""
    found = [
        Doubt(f"{capfirst(sequences.named(plan)) if plan.step else 'It'} {what}.", since)
        for plan, what, since in _reasons(plans)
    ]
    return sorted(found, key=lambda each: each.since)


def qualify(claim: str, found: list[Doubt]) -> str:
    if not found:
        return claim
    return " ".join([claim, "But that may be wrong.", *(each.detail for each in found)])


def what_stands(standing: Standing) -> str:
    """Say what stands by the statuses, and why that may be wrong. Empty if nothing can stand."""
    found = about(standing.plans)
    return qualify(sequences.what_stands(standing), found) if standing.started or found else ""


def _reasons(plans: list[Plan]) -> Iterator[tuple[Plan, str, datetime]]:
    ended = {plan.id: plan for plan in plans if plan.admitted and plan.final}
    for correction in sql.load(Correction, "plan_id", list(ended)):
        outcome = correction.get_outcome_display().lower()
        yield ended[correction.plan_id], f"was corrected to {outcome}", correction.at
    refused = [key for key, plan in ended.items() if plan.status == Status.NOT_APPLIED]
    for finding in sql.load(Finding, "plan_id", refused):
        if finding.plan_id and finding.kind == Finding.Kind.APPLIED_AFTER_ALL and finding.open:
            what = "is recorded as not applied, but reconciliation found it at the destination"
            yield ended[finding.plan_id], what, finding.opened_at
    for incident in sql.load(Incident, "operation_id", list(ended)):
        if incident.kind == interface.CONTRADICTION:
            what = "has had a late reply that contradicts what was recorded"
            yield ended[incident.operation_id], what, incident.raised_at
    for plan in (each for each in plans if each.role != Role.UNDO):
        # After a refused step, no later one can have been sent.
        if plan.escalation == RESTORED and plan.ended_at and not (plan.admitted or refused):
            what = "was open in a backup that has been restored, and may have been applied since"
            yield plan, what, plan.ended_at
            return
