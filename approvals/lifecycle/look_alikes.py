"""Find plans that are probably the same write, where no business key can say."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from approvals import references
from approvals.authority import business_keys
from approvals.errors import PlanAltered
from approvals.lifecycle import passing
from approvals.models import Plan
from approvals.policy.rules import plain_spelling
from approvals.statuses import IN_DOUBT, Status
from effects import canonical, sql
from effects.errors import InvalidInput

_IN_DOUBT = ", ".join(f"'{status}'" for status in sorted(IN_DOUBT))
_SENT = ", ".join(f"'{status}'" for status in sorted((Status.IN_PROGRESS, *IN_DOUBT)))


def likeness(plan: Plan, arguments: Mapping[str, Any]) -> str:
    """Two plans look alike if they pay one payee the same amount, or have the same arguments."""
    if plan.payee and plan.amount_minor:
        return _digest(plan, [plain_spelling(plan.payee), plan.amount_minor, plan.currency])
    if plan.document.references:  # The same reference means another value in another sequence.
        return _digest(plan, [plan.id, dict(arguments)])
    return _digest(plan, dict(arguments))


def like_one_in_doubt(plans: Sequence[Plan], now: datetime) -> set[str]:
    """Find the plans with a look-alike that may have been applied, and that no key tells apart."""
    likenesses = {plan: _likenesses(plan) for plan in plans}
    names = list({plan.action for plan in plans})
    # The first half finds those whose looks may depend on passed values, which no column holds.
    # A send whose lease has run out is unknown, even before a worker has written that down.
    rows = sql.query_in(
        f"SELECT id FROM approvals_plan p WHERE status IN ({_IN_DOUBT}) "
        f"AND action IN ({', '.join(['%s'] * len(names))}) "
        "AND sequence_id IS NOT NULL AND (payee IS NULL OR amount_minor IS NULL) UNION "
        f"SELECT id FROM approvals_plan p WHERE status IN ({_SENT}) AND (status <> 'in_progress' "
        "OR (SELECT lease_until FROM effects_operation WHERE id = p.id) <= %s) "
        "AND likeness IN ({keys})",
        list({each for some in likenesses.values() for each in some}),
        [*names, sql.moment(now)],
    )
    in_doubt = {
        each: {each.likeness, *_with_passed_values(each)}
        for each in sql.load(Plan, "id", [plan_id for (plan_id,) in rows])
    }
    return {
        plan.id
        for plan in plans
        for other, looks in in_doubt.items()
        if not looks.isdisjoint(likenesses[plan])
        and not business_keys.tell_apart(plan, other)
        and not (plan.sequence_id and plan.sequence_id == other.sequence_id)
    }


def _likenesses(plan: Plan) -> list[str]:
    """Add how the plan would have looked before the arguments of its key were introduced."""
    names = plan.definition.business_key if plan.definition else ()
    earlier = (
        {name: value for name, value in plan.arguments_with_defaults.items() if name not in new}
        for new in business_keys.possibly_new(names)
    )
    return [plan.likeness, *_with_passed_values(plan), *(_digest(plan, each) for each in earlier)]


def _with_passed_values(plan: Plan) -> list[str]:
    """Work out how a plan that takes values from earlier steps looks, once they are known."""
    with suppress(InvalidInput, PlanAltered):
        if plan.sequence_id and (passed := passing.values_for(plan)):
            arguments = references.filled(plan.arguments_with_defaults, json.loads(passed))
            return [_digest(plan, arguments)]
    return []


def _digest(plan: Plan, looks: object) -> str:
    return canonical.digest(canonical.encode_trusted({"action": plan.action, "arguments": looks}))
