"""Who gets mail about a plan."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from approvals.authority import approvers, readers
from approvals.models import Plan
from effects.web.roles import Role


def with_keys(keys: Iterable[Any]) -> QuerySet[User]:
    return _active().filter(pk__in=keys)


def operators() -> QuerySet[User]:
    in_role = Q(groups__name=Role.OPERATOR.group_name) | Q(is_superuser=True)
    return with_keys(_active().filter(in_role))


def involved_in(plan: Plan) -> QuerySet[User]:
    """Return the plan's subject, its approvers and its amenders."""
    approvals = plan.approvals.filter(revoked_at=None).values_list("person", "seat")
    approved = {key for pair in approvals for key in pair}
    return with_keys({plan.subject_id, *approved, *approvers.amenders(plan)})


def may_be_told(person: User, plan: Plan, now: datetime) -> bool:
    return not plan.private or readers.may_read(person, plan, now)


def _active() -> QuerySet[User]:
    return get_user_model()._default_manager.filter(is_active=True)
