"""Who gets mail about a plan."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from approvals.authority import standing
from approvals.models import Plan
from approvals.statuses import Status
from effects.roles import Role

if TYPE_CHECKING:
    from django.contrib.auth.models import User


def of(plan: Plan, now: datetime) -> "QuerySet[User]":
    """Those whom the plan concerns in its present status."""
    if plan.status == Status.AWAITING_APPROVAL:
        return _active().filter(pk__in=_deciders(plan, now))
    if plan.status == Status.QUARANTINED:
        operators = Q(groups__name=Role.OPERATOR.group_name) | Q(is_superuser=True)
        return _active().filter(pk__in=_active().filter(operators))
    approvals = plan.approvals.filter(revoked_at=None).values_list("person", "seat")
    approvers = {key for pair in approvals for key in pair}
    return _active().filter(pk__in={plan.subject_id, *approvers, *standing.amenders(plan)})


def _deciders(plan: Plan, now: datetime) -> set[Any]:
    """Everyone whom `standing.seats_for` would accept and who has not approved yet."""
    approved = plan.approvals.filter(revoked_at=None, expires_at__gt=now)
    left_out = {plan.subject_id, *standing.amenders(plan)}
    left_out.update(approved.values_list("person", flat=True))
    approvers = _active().filter(groups__name=Role.APPROVER.group_name)
    if plan.group is not None:
        approvers = approvers.filter(groups__name=plan.group)
    seats = set(approvers.values_list("pk", flat=True)) - left_out
    stand_ins = standing.stand_ins(now).filter(absent__in=seats).values_list("person", flat=True)
    return (seats | set(stand_ins)) - left_out


def _active() -> "QuerySet[User]":
    return get_user_model()._default_manager.filter(is_active=True)
