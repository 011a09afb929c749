"""What a notification says of a sequence. `wording` makes the text safe, and lays it out."""

from datetime import datetime

from approvals.authority import doubts
from approvals.authority.sequences import Standing, named, what_became_of
from approvals.models import Plan, Sequence
from approvals.notifications.outbox import timestamp
from approvals.statuses import Status
from effects.money import format_money

MAX_LABELS = 3


def title(standing: Standing) -> str:
    labels = list(dict.fromkeys(label(step.plan) for step in standing.steps))
    shown = [*labels[:MAX_LABELS], "…"] if len(labels) > MAX_LABELS else labels
    count = len(standing.steps)
    return f"Sequence of {count} step{'s' * (count != 1)} ({', '.join(shown)})"


def label(plan: Plan) -> str:
    return plan.definition.label if plan.definition else plan.action


def with_amount(text: str, plan: Plan) -> str:
    if plan.amount_minor and plan.currency:
        return f"{text}, {format_money(plan.amount_minor, plan.currency)}"
    return text


def steps(standing: Standing) -> dict[str, str]:
    """Describe each step. Only the values hold an agent's free text."""
    lines = {}
    for number, step in enumerate(standing.steps, 1):
        status = "undone" if step.undone else step.plan.status.replace("_", " ")
        state = with_amount(status, step.plan)
        lines[f'Step {number}, "{step.plan.step}" ({state})'] = step.plan.summary
    return lines


def waiting(standing: Standing) -> list[Plan]:
    return [plan for plan in standing.plans if plan.status == Status.AWAITING_APPROVAL]


def expires_at(standing: Standing) -> datetime | None:
    """When the first of the plans that wait for approval expires."""
    return min((plan.expires_at for plan in waiting(standing)), default=None)


def detail(standing: Standing) -> str:
    """Say what stands, what has stopped the sequence, and what it now waits for."""
    if plan := standing.unsettled:
        applied = ", ".join(f'"{each.step}"' for each in standing.stands) or "none"
        return f"It is at {named(plan)}. Steps applied before: {applied}. {plan.detail}"
    sentences = [stands] if (stands := doubts.what_stands(standing)) else []
    for plan in filter(None, (standing.cause, standing.failed_undo)):
        sentences += [what_became_of(plan), plan.detail]
    return " ".join([*sentences, *(plan.detail for plan in waiting(standing)[:1])])


def data(sequence: Sequence, standing: Standing) -> dict[str, object]:
    """The fields of a webhook's event, but for those of its `steps`."""
    decisive = standing.failed_undo or standing.cause or next(iter(waiting(standing)), None)
    expiry = expires_at(standing)
    return {
        "agent": sequence.agent_id,
        "sequence_id": sequence.sequence_id,
        "subject": standing.plans[0].subject.get_username(),
        "status": standing.status.value,
        "reason": decisive.reason if decisive else None,
        "detail": detail(standing),
        "stands": [plan.step for plan in standing.stands],
        "digest": sequence.digest,
        "private": sequence.private,
        "expires_at": timestamp(expiry) if expiry else None,
        "url": sequence.url,
    }
