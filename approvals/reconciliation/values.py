"""Read a record's business key and payee, and say how the record differs from a plan."""

import json
from contextlib import suppress
from typing import Any

from approvals import traits
from approvals.actions import Action
from approvals.authority import business_keys
from approvals.errors import PlanAltered
from approvals.models import Plan, RunRecord
from approvals.policy.rules import plain_spelling
from effects.money import format_money


def business_key(action: Action, row: RunRecord) -> str | None:
    """Digest the record's business key, if it has every part of it."""
    arguments = _arguments(action, row)
    whole = all(arguments.get(name) not in (None, "") for name in action.business_key)
    return business_keys.value_of(action, arguments) if whole else None


def business_key_of_plan(action: Action, plan: Plan) -> str | None:
    with suppress(PlanAltered):
        return business_keys.value_of(action, plan.arguments_with_defaults)
    return None


def payee(action: Action, row: RunRecord) -> str | None:
    name = json.loads(row.arguments).get(action.payee)
    return None if name in (None, "") else str(name)


def money_differs(row: RunRecord, plan: Plan) -> bool:
    """What either side leaves out is no difference."""
    pairs = [(row.amount_minor, plan.amount_minor), (row.currency, plan.currency)]
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)


def differences(action: Action, row: RunRecord, plan: Plan, *, by_name: bool) -> list[str]:
    """Say in a sentence each how they differ.

    With `by_name`, the record's texts are the action's own arguments, and are compared. A bank
    spells a payee in its own way, and rewrites a reference.
    """
    found = []
    if money_differs(row, plan):
        theirs, ours = (
            money(row.amount_minor, row.currency),
            money(plan.amount_minor, plan.currency),
        )
        found.append(f"The destination has {theirs}, and the ledger {ours}.")
    if not by_name:
        return found
    named = payee(action, row)
    if named and plan.payee and plain_spelling(named) != plain_spelling(plan.payee):
        found.append("The payee is not the same.")
    if (key := business_key(action, row)) and key != business_key_of_plan(action, plan):
        found.append(f"The business key ({', '.join(action.business_key)}) is not the same.")
    return found


def money(amount_minor: int | None, currency: str | None) -> str:
    return currency or "" if amount_minor is None else format_money(amount_minor, currency or "")


def _arguments(action: Action, row: RunRecord) -> dict[str, Any]:
    """Add the record's money under the action's names, since a business key may include it."""
    arguments: dict[str, Any] = json.loads(row.arguments)
    if action.money:
        arguments.setdefault(action.money[1], row.currency)
        if traits.of(action).money_is_minor:
            arguments.setdefault(action.money[0], row.amount_minor)
    return arguments
