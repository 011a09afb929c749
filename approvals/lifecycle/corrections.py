"""Read what operators have recorded beside a final status."""

from collections.abc import Collection

from approvals.models import Correction, Plan
from approvals.statuses import Status
from effects import sql


def may_have_one(plan: Plan) -> bool:
    return plan.status in (Status.APPLIED, Status.NOT_APPLIED) and not plan.is_administrative


def of(plan: Plan) -> list[Correction]:
    """List the plan's corrections, the latest first."""
    found = sql.load(Correction, "plan_id", [plan.id]) if may_have_one(plan) else []
    return sorted(found, key=lambda each: -each.pk)


def latest_of(plan: Plan) -> Correction | None:
    return next(iter(of(plan)), None)


def latest_by_plan(plan_ids: Collection[str]) -> dict[str, Correction]:
    found = sql.load(Correction, "plan_id", list(plan_ids))
    return {each.plan_id: each for each in sorted(found, key=lambda each: each.pk)}
