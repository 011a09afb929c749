"""Read a delegation, and check whether it covers a plan."""

from collections.abc import Iterable
from datetime import datetime

from django.contrib.auth import get_user_model

from approvals.models import Delegation, Plan
from effects import sql
from effects.errors import Refused
from effects.money import format_money


def get(delegation_id: int) -> Delegation:
    """Read a delegation and its subject from the database."""
    return by_id([delegation_id])[delegation_id]


def by_id(delegation_ids: Iterable[int]) -> dict[int, Delegation]:
    found = sql.load(Delegation, "id", list(set(delegation_ids)))
    person = get_user_model()
    subjects = sql.load(person, person._meta.pk.attname, list({each.subject_id for each in found}))
    by_key = {subject.pk: subject for subject in subjects}
    for delegation in found:
        delegation.subject = by_key[delegation.subject_id]
    return {delegation.id: delegation for delegation in found}


def latest(agent_name: str) -> Delegation:
    """Read the agent's newest delegation, whether or not it is still in force."""
    statement = "SELECT MAX(id) FROM approvals_delegation WHERE agent_id = %s"
    return get(sql.query(statement, [agent_name])[0][0])


def lapse(delegation: Delegation, now: datetime) -> Refused | None:
    if delegation.revoked_at:
        return Refused("delegation_revoked", "The agent's delegation was revoked or replaced.")
    if delegation.expires_at and now >= delegation.expires_at:
        return Refused("delegation_expired", "The agent's delegation has expired.")
    if not delegation.subject.is_active:
        return Refused("subject_inactive", "The person that the agent acts for is deactivated.")
    return None


def refusal_of_action(delegation: Delegation, action: str, now: datetime) -> Refused | None:
    if lapsed := lapse(delegation, now):
        return lapsed
    if not delegation.covers(action):
        return Refused("not_delegated", f"The agent's delegation does not cover {action}.")
    return None


def refusal(
    delegation: Delegation, plan: Plan, now: datetime, sum_minor: int | None = None
) -> Refused | None:
    """`sum_minor` is the total of the plans of its sequence that are like it."""
    if refused := refusal_of_action(delegation, plan.action, now):
        return refused
    limit, currency = delegation.limit_minor, delegation.limit_currency
    if limit is None or currency is None or plan.amount_minor is None:
        return None
    if plan.currency == currency and (sum_minor or plan.amount_minor) <= limit:
        return None
    why = f"The agent's delegation allows at most {format_money(limit, currency)} at a time."
    if sum_minor and plan.currency:
        why += f" With the steps like it, this comes to {format_money(sum_minor, plan.currency)}."
    return Refused("over_delegation_limit", why)
