"""Tell an agent what a plan that is cleared for sending is waiting for.

The sentences are fixed, because an error's own text or a destination's name may be an internal
host, and the reason for a pause is written for operators.
"""

from collections.abc import Mapping
from typing import NamedTuple

from approvals.models import Plan
from approvals.statuses import Status
from effects import interface
from effects.contracts import AttemptOutcome, Cause
from effects.models import Attempt
from effects.text import in_utc

REASONS = ("paused", "resting")
_BY_CAUSE_OR_OUTCOME: Mapping[str, str] = {
    AttemptOutcome.NOT_SENT: (
        "The last attempt never left, as the provider or its sign-in could not be reached or used."
    ),
    Cause.UNCHECKED: "The last attempt was held back, as the facts could not be read again.",
    Cause.TRY_LATER: "The provider asked for it later.",
}


class Delay(NamedTuple):
    reason: str | None = None  # One of `REASONS`.
    detail: str = ""


def explain(plan: Plan) -> Delay:
    if plan.status not in (Status.APPROVED, Status.IN_PROGRESS):
        return Delay()
    sentences = []
    if plan.status == Status.IN_PROGRESS:
        last = Attempt.objects.filter(operation_id=plan.id).order_by("number").last()
        if last and last.outcome == AttemptOutcome.SENDING:
            return Delay()  # It has left, and nothing recalls it.
        if last and (hint := _BY_CAUSE_OR_OUTCOME.get(last.cause or last.outcome)):
            sentences.append(hint)
    holdup = interface.holdup_of(plan.action, plan.version)
    if holdup.paused:
        sentences.append("An operator has paused sending.")
    if holdup.resting:
        until = f"until {in_utc(holdup.until, 'seconds')}" if holdup.until else "while it is tried"
        sentences.append(f"The destination is not taking sends, and is resting {until}.")
    reason = "paused" if holdup.paused else "resting" if holdup.resting else None
    return Delay(reason, " ".join(sentences))
