"""Building the API's responses: where an operation stands, and the list of actions."""

from approvals import actions, traits
from approvals.agents.schemas import ActionInfo, Answer, Correction, Proposal, Question, Reply
from approvals.api import advice, delays
from approvals.authority import delegations, doubts
from approvals.lifecycle import (
    admit,
    advance,
    corrections,
    guard,
    propose,
    questions,
    stranded,
    transitions,
)
from approvals.models import Agent, Plan, Sequence
from approvals.statuses import Status
from effects import canonical, seam, sql
from effects.errors import NotFound
from effects.models import Operation


def to_proposal(agent: Agent, operation_id: str, body: Proposal) -> Answer:
    attachments = [each.model_dump() for each in body.attachments or ()]
    plan, replayed = propose.propose(
        agent, operation_id, body.action, body.arguments, body.note or "", attachments
    )
    return describe(up_to_date(plan) if replayed else plan, replayed=replayed)


def to_reply(agent: Agent, operation_id: str, body: Reply) -> Answer:
    plan, replayed = questions.reply(agent, operation_id, body.text, body.question)
    return describe(up_to_date(plan), replayed=replayed)


def find(agent: Agent, operation_id: str) -> Plan:
    key = canonical.storable(f"{agent.name}/{operation_id}")
    try:
        return up_to_date(transitions.find(key))
    except NotFound as error:
        if sql.find(Sequence, "id", key):  # Or a model would think it lost, and propose it anew.
            hint = "A sequence has that ID, and is recorded: ask for the sequence's status."
            raise NotFound(f"{error} {hint}") from None
        raise


def up_to_date(plan: Plan) -> Plan:
    """Expire the plan if its time is up and no worker has done so yet."""
    if plan.sequence:
        return next(each for each in advance.if_due(plan.sequence).members if each.id == plan.id)
    if not plan.open or seam.now() < plan.expires_at:
        return plan
    # Under the plan's lock, because an admission that began in time may be about to commit.
    return admit.review_now(plan)


def questions_of(plan: Plan) -> list[Question]:
    """List the questions about an open plan that people decide. Any other plan costs no query."""
    asked = questions.about(plan) if plan.open and plan.quorum else []
    return [Question(**vars(each)) for each in asked]


def describe(plan: Plan, *, replayed: bool = False) -> Answer:
    successor = plan.successor.operation_id if plan.status == Status.SUPERSEDED else None
    result = reference = None
    if plan.status == Status.APPLIED:
        operation = sql.get(Operation, plan.id)
        result, reference = operation.output_value, operation.provider_operation_id
    refusal = stranded.refusal(plan)
    reason, detail = (refusal.code, refusal.message) if refusal else _why(plan)
    delay = delays.explain(plan)
    asked, correction = questions_of(plan), _correction_of(plan)
    doubted = [] if correction else _doubts_of(plan)
    detail = doubts.qualify(detail, doubted)
    return Answer(
        operation_id=plan.operation_id,
        action=plan.action,
        status=Status(plan.status),
        final=plan.final,
        replayed=replayed,
        next=advice.for_plan(
            plan,
            is_stranded=bool(refusal),
            is_held_up=bool(delay.reason),
            is_asked=any(each.reply is None for each in asked),
            is_doubted=bool(doubted),
            corrected_to=correction.outcome if correction else None,
        ),
        reason=reason or delay.reason,
        detail=f"{detail} {delay.detail}" if delay.detail else detail,
        result=result,
        reference=reference,
        url=plan.url,
        plan=plan.canonical,
        digest=plan.digest,
        created_at=plan.created_at,
        expires_at=plan.expires_at,
        ended_at=plan.ended_at,
        successor=successor,
        sequence_id=plan.sequence.sequence_id if plan.sequence else None,
        questions=asked,
        correction=correction,
    )


def _correction_of(plan: Plan) -> Correction | None:
    if (latest := corrections.latest_of(plan)) is None:
        return None
    return Correction(
        outcome=Status(latest.outcome),
        reason=latest.reason,
        evidence=latest.evidence,
        recorded_by=latest.actor,
        recorded_at=latest.at,
    )


def _doubts_of(plan: Plan) -> list[doubts.Doubt]:
    """Look for them where an agent might repeat the plan. A sequence answers for its own."""
    had_no_effect = plan.final and plan.status not in (Status.APPLIED, Status.SUPERSEDED)
    return doubts.about([plan]) if had_no_effect and not plan.sequence else []


def _why(plan: Plan) -> tuple[str | None, str]:
    doubt = guard.doubt(plan)
    return plan.reason, f"{plan.detail} Why it is not known: {doubt}" if doubt else plan.detail


def delegated_actions(agent: Agent) -> list[ActionInfo]:
    delegation = delegations.latest(agent.name)
    if delegations.lapse(delegation, seam.now()):
        return []
    return [
        ActionInfo(
            name=name,
            version=action.version,
            title=action.label,
            description=action.description,
            read_only=action.read_only,
            arguments_schema=action.schema(),
            source=traits.of(action).source,
            from_results=list(actions.declared_names(action, "from_results")),
        )
        for name, action in actions.current().items()
        if delegation.covers(name)
    ]
