"""Who gets mail about a plan."""

from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from approvals.authority import approvers
from approvals.models import Approval, Plan, Turn
from approvals.statuses import Status
from effects.web.roles import Role


def recipients(plan: Plan, now: datetime) -> QuerySet[User]:
    """Return the people whom the plan concerns in its present status."""
    if plan.status == Status.AWAITING_APPROVAL:
        return _active().filter(pk__in=_pending_approvers(plan, now))
    if plan.status == Status.QUARANTINED:
        operators = Q(groups__name=Role.OPERATOR.group_name) | Q(is_superuser=True)
        return _active().filter(pk__in=_active().filter(operators))
    approvals = plan.approvals.filter(revoked_at=None).values_list("person", "seat")
    approved = {key for pair in approvals for key in pair}
    return _active().filter(pk__in={plan.subject_id, *approved, *approvers.amenders(plan)})


def _pending_approvers(plan: Plan, now: datetime) -> set[Any]:
    """Return the IDs of those whose turn it is, and who have yet to approve."""
    groups = set(
        Turn.objects.filter(plan=plan.id, starts_at__lte=now).values_list("group", flat=True)
    )
    if Turn.SUBJECT in groups:
        return {plan.subject_id}
    given = Approval.objects.filter(plan=plan.id, revoked_at=None, expires_at__gt=now)
    left_out = {plan.subject_id, *approvers.amenders(plan), *(each.person_id for each in given)}
    eligible = _active().filter(groups__name=Role.APPROVER.group_name)
    seats = set(eligible.filter(groups__name__in=groups).values_list("pk", flat=True)) - left_out
    seats -= {each.seat_id for each in given}
    stand_ins = approvers.stand_ins(now).filter(absent__in=seats).values_list("person", flat=True)
    return (seats | set(stand_ins)) - left_out


def _active() -> QuerySet[User]:
    return get_user_model()._default_manager.filter(is_active=True)
