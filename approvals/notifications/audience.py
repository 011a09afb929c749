"""Who gets mail about a plan."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet

from approvals.authority import accounts, approvers, readers, sequences
from approvals.models import Plan


def with_keys(keys: Iterable[Any]) -> QuerySet[User]:
    return accounts.active().filter(pk__in=keys)


def involved_in(plans: Iterable[Plan]) -> QuerySet[User]:
    """Return the plans' subject, their approvers and their amenders."""
    keys = set()
    for plan in plans:
        approvals = plan.approvals.filter(revoked_at=None).values_list("person", "seat")
        keys |= {plan.subject_id, *chain(*approvals), *approvers.amenders(plan)}
    return with_keys(keys)


def told_together(plan: Plan) -> list[Plan]:
    """List the plans that a message about this one speaks of."""
    return sequences.around(plan).plans if plan.sequence else [plan]


def is_private(plan: Plan) -> bool:
    return any(each.private for each in told_together(plan))


def may_be_told(person: User, plan: Plan, now: datetime) -> bool:
    """Whoever may read one private plan of a sequence may read them all."""
    private = next((each for each in told_together(plan) if each.private), None)
    return private is None or readers.may_read(person, private, now)
