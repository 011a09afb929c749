"""Tell an agent what a plan in progress is waiting for.

The sentences are fixed, because an error's own text may name internal hosts.
"""

from collections.abc import Mapping

from approvals.models import Plan
from approvals.statuses import Status
from effects.contracts import AttemptOutcome, Cause
from effects.models import Attempt

_BY_CAUSE_OR_OUTCOME: Mapping[str, str] = {
    AttemptOutcome.NOT_SENT: (
        "The last attempt never left, as the provider or its sign-in could not be reached or used."
    ),
    Cause.UNCHECKED: "The last attempt was held back, as the facts could not be read again.",
    Cause.TRY_LATER: "The provider asked for it later.",
}


def explain(plan: Plan) -> str:
    if plan.status != Status.IN_PROGRESS:
        return ""
    last = Attempt.objects.filter(operation_id=plan.id).order_by("number").last()
    return _BY_CAUSE_OR_OUTCOME.get(last.cause or last.outcome, "") if last else ""
