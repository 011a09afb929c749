"""Warnings for groups and delegations that are valid, but probably not what was meant."""

from collections.abc import Iterable

from approvals import actions
from approvals.administration import people
from approvals.authority import policies
from approvals.models import Delegation
from approvals.policy.action_schema import ActionSchema


def known_groups() -> list[str]:
    """List the groups that have members, or that the active policy names."""
    names = set(people.groups_in_use())
    names.update(name for name in policies.in_force().policy.groups if ":" not in name)
    return sorted(names)


def in_groups(groups: Iterable[str]) -> list[str]:
    known = known_groups()
    return [
        f'"{name}" and "{other}" are different groups, because capital letters count. '
        "A rule that names one does not ask the members of the other."
        for name in groups
        for other in known
        if name != other and name.casefold() == other.casefold()
    ]


def in_delegation(delegation: Delegation) -> list[str]:
    currency = delegation.limit_currency
    if currency is None or delegation.revoked_at:
        return []
    return [
        f"The limit is in {currency}, which {name} does not accept, so every plan for it is denied."
        for name, action in actions.current().items()
        if delegation.covers(name) and action.money and not ActionSchema(action).takes(currency)
    ]
