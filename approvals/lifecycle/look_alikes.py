"""Find plans that are probably the same write, where no business key can say."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q

from approvals.authority import business_keys
from approvals.models import Plan
from approvals.policy.rules import plain_spelling
from approvals.statuses import IN_DOUBT, Status
from effects import canonical
from effects.models import Operation


def likeness(plan: Plan, arguments: Mapping[str, Any]) -> str:
    """Two plans look alike if they pay one payee the same amount, or have the same arguments."""
    if plan.payee and plan.amount_minor:
        return _digest(plan, [plain_spelling(plan.payee), plan.amount_minor, plan.currency])
    return _digest(plan, dict(arguments))


def any_in_doubt(plan: Plan, now: datetime) -> bool:
    """Check for a look-alike that may have been applied, and that no key tells from this plan."""
    alike = Plan.objects.filter(
        likeness__in=_likenesses(plan), status__in=(Status.IN_PROGRESS, *IN_DOUBT)
    )
    # A send whose lease has run out is unknown, even before a worker has written that down.
    overdue = Exists(Operation.objects.filter(id=OuterRef("id"), lease_until__lte=now))
    in_doubt = alike.filter(Q(status__in=IN_DOUBT) | overdue)
    return not all(business_keys.tell_apart(plan, other) for other in in_doubt)


def _likenesses(plan: Plan) -> list[str]:
    """Add how the plan would have looked before the arguments of its key were introduced."""
    names = plan.definition.business_key if plan.definition else ()
    earlier = (
        {name: value for name, value in plan.arguments_with_defaults.items() if name not in new}
        for new in business_keys.possibly_new(names)
    )
    return [plan.likeness, *(_digest(plan, arguments) for arguments in earlier)]


def _digest(plan: Plan, looks: object) -> str:
    return canonical.digest(canonical.encode_trusted({"action": plan.action, "arguments": looks}))
