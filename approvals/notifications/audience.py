"""Who gets mail about a plan."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet

from approvals.authority import accounts, approvers, readers
from approvals.models import Plan


def with_keys(keys: Iterable[Any]) -> QuerySet[User]:
    return accounts.active().filter(pk__in=keys)


def involved_in(plan: Plan) -> QuerySet[User]:
    """Return the plan's subject, its approvers and its amenders."""
    approvals = plan.approvals.filter(revoked_at=None).values_list("person", "seat")
    approved = {key for pair in approvals for key in pair}
    return with_keys({plan.subject_id, *approved, *approvers.amenders(plan)})


def may_be_told(person: User, plan: Plan, now: datetime) -> bool:
    return not plan.private or readers.may_read(person, plan, now)
