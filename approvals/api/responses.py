"""Building the API's responses: a plan's status with what to do next, and the list of actions."""

from collections.abc import Mapping

from approvals import actions, traits
from approvals.agents.schemas import ActionInfo, Answer, Correction, Proposal, Question, Reply
from approvals.api import delays
from approvals.authority import delegations
from approvals.lifecycle import admit, corrections, guard, propose, questions, stranded, transitions
from approvals.models import Agent, Plan
from approvals.statuses import Status
from effects import seam, sql
from effects.models import Operation

_NEXT: Mapping[str, str] = {
    Status.AWAITING_APPROVAL: (
        "Nothing has been sent yet: tell the user that an approver must decide at {url} and check "
        "this operation again later; do not propose it again."
    ),
    Status.APPROVED: (
        "It is approved but not yet sent: check this operation again shortly, and do not propose "
        "it again or report it as done."
    ),
    Status.IN_PROGRESS: (
        "It is being sent, or waiting to be: check this operation again shortly, and do not "
        "propose it again or report it as done."
    ),
    Status.UNKNOWN: (
        "It may already have been applied, and Counterfoil is finding out: do not propose it "
        "again, under this or any other ID, or do it another way; check this operation again later."
    ),
    Status.QUARANTINED: (
        "It may already have been applied, and an operator must find out: do not propose it "
        "again, under this or any other ID, or do it another way; tell the user, and give them "
        "{url} to follow it."
    ),
    Status.APPLIED: "It is done: report the result, and do not propose it again.",
    Status.NOT_APPLIED: (
        "It had no effect: tell the user why, and propose it under a new operation ID only if it "
        "is still wanted and the cause has been put right."
    ),
    Status.DENIED: (
        "It is not allowed and nothing was sent: tell the user why, and do not split, alter or "
        "repeat it to get round the refusal."
    ),
    Status.DECLINED: (
        "A person declined it and nothing was sent: tell the user why, and do not propose it "
        "again unless they ask you to."
    ),
    Status.EXPIRED: (
        "It expired and nothing was sent: tell the user, and propose it under a new operation ID "
        "only if it is still wanted."
    ),
    Status.WITHDRAWN: (
        "It was withdrawn and nothing was sent: propose it under a new operation ID only if it "
        "is wanted after all."
    ),
    Status.SUPERSEDED: (
        "An approver amended it, and operation {successor} takes its place and may be applied: "
        "check that operation from now on, and do not propose this again."
    ),
}
_NEXT_IF_STRANDED = (
    "Nothing has been sent, and it cannot be as things stand: tell the user why, and if it is "
    "still wanted, withdraw it and then propose it under a new operation ID."
)
_NEXT_IF_HELD_UP = (
    "It waits to be sent, for the reason in `detail`, and goes by itself unless it expires first: "
    "tell the user, check this operation again later, and do not propose it again, do it another "
    "way or report it as done."
)
_NEXT_IF_ASKED = (
    "An approver has asked you something in `questions`, and nothing has been sent yet: reply with "
    "the question's `id`, using the reply tool or POST /api/v1/operations/{operation_id}/replies, "
    "or else tell the user, who can follow it at {url}; then check this operation again later, and "
    "do not propose it again."
)
_NEXT_IF_CORRECTED = (
    "An operator has since recorded that it was really {outcome}, as `correction` explains: tell "
    "the user that, and do not propose it again unless they ask you to."
)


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
    return up_to_date(transitions.find(f"{agent.name}/{operation_id}"))


def up_to_date(plan: Plan) -> Plan:
    """Expire the plan if its time is up and no worker has done so yet."""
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
    url, refusal = plan.url, stranded.refusal(plan)
    reason, detail = (refusal.code, refusal.message) if refusal else _why(plan)
    delay = delays.explain(plan)
    advice = _NEXT_IF_HELD_UP if delay.reason else _NEXT[plan.status]
    asked = questions_of(plan)
    if any(each.reply is None for each in asked):
        advice = _NEXT_IF_ASKED
    advice = advice.format(url=url, successor=successor, operation_id=plan.operation_id)
    if correction := _correction_of(plan):
        advice = _NEXT_IF_CORRECTED.format(outcome=correction.outcome.replace("_", " "))
    return Answer(
        operation_id=plan.operation_id,
        action=plan.action,
        status=Status(plan.status),
        final=plan.final,
        replayed=replayed,
        next=_NEXT_IF_STRANDED if refusal else advice,
        reason=reason or delay.reason,
        detail=f"{detail} {delay.detail}" if delay.detail else detail,
        result=result,
        reference=reference,
        url=url,
        plan=plan.canonical,
        digest=plan.digest,
        created_at=plan.created_at,
        expires_at=plan.expires_at,
        ended_at=plan.ended_at,
        successor=successor,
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
        )
        for name, action in actions.current().items()
        if delegation.covers(name)
    ]
