"""Building the API's responses about a sequence, from those about its plans."""

from approvals.agents.schemas import Answer, SequenceAnswer, SequenceProposal, StepAnswer, Write
from approvals.api import advice, delays, responses
from approvals.authority import doubts
from approvals.authority.sequences import Standing, named
from approvals.lifecycle import advance, stranded
from approvals.models import Agent, Plan, Sequence
from approvals.sequences import propose
from approvals.statuses import Status


def to_proposal(agent: Agent, sequence_id: str, body: SequenceProposal) -> SequenceAnswer:
    steps = [
        propose.Step(step.id, _write(step), _write(step.undo) if step.undo else None)
        for step in body.steps
    ]
    sequence, replayed = propose.propose_sequence(agent, sequence_id, steps, body.note or "")
    return describe(advance.if_due(sequence) if replayed else sequence, replayed=replayed)


def to_withdrawal(agent: Agent, sequence_id: str) -> SequenceAnswer:
    return describe(propose.withdraw(agent, sequence_id))


def find(agent: Agent, sequence_id: str) -> Sequence:
    return advance.if_due(propose.find(agent.name, sequence_id))


def describe(sequence: Sequence, *, replayed: bool = False) -> SequenceAnswer:
    standing = Standing.of(sequence.members)
    answers = {plan: responses.describe(plan, replayed=replayed) for plan in standing.plans}
    deciding = _deciding(standing)
    latest = answers[deciding[-1]] if deciding else None
    return SequenceAnswer(
        sequence_id=sequence.sequence_id,
        status=standing.status,
        final=standing.final,
        replayed=replayed,
        next=advice.for_sequence(
            standing,
            sequence.url,
            is_stranded=bool(latest and latest.reason == stranded.REASON),
            is_held_up=bool(latest and latest.reason in delays.REASONS),
            is_doubted=standing.final and bool(doubts.about(standing.plans)),
            asked=next((a.operation_id for a in answers.values() if a.open_questions), None),
            corrected=next((plan for plan, a in answers.items() if a.correction), None),
        ),
        reason=latest.reason if latest else None,
        detail=" ".join([*(_detail(p, answers[p]) for p in deciding), *_stands(standing)]),
        url=sequence.url,
        digest=sequence.digest,
        created_at=sequence.created_at,
        ended_at=sequence.ended_at,
        steps=[
            StepAnswer(
                **dict(answers[step.plan]),
                id=step.plan.step or "",
                undo=answers[step.undo] if step.undo else None,
            )
            for step in standing.steps
        ],
    )


def _write(given: Write) -> propose.Write:
    attachments = [each.model_dump() for each in given.attachments or ()]
    return propose.Write(given.action, given.arguments, attachments)


def _deciding(standing: Standing) -> list[Plan]:
    """List the plans that explain the status: what stopped the sequence, and where it is now."""
    required = standing.required
    candidates = [
        standing.unsettled,
        standing.failed_undo,
        *filter(stranded.refusal, required),
        *(plan for plan in required if plan.status == Status.AWAITING_APPROVAL),
        standing.next,
    ]
    return list(filter(None, (standing.cause, next(filter(None, candidates), None))))


def _detail(plan: Plan, answer: Answer) -> str:
    name = named(plan)
    return f"{name[0].upper()}{name[1:]}: {answer.detail}"


def _stands(standing: Standing) -> list[str]:
    """Say what stands, but only once nothing more will be sent."""
    return [stands] if standing.final and (stands := doubts.what_stands(standing)) else []
