"""An answer's `next`: one sentence that tells a model what stands, and what to do and not to do."""

from collections.abc import Mapping

from approvals.authority import sequences
from approvals.authority.sequences import Standing
from approvals.models import Plan
from approvals.statuses import IN_DOUBT, Outcome, Status

_BY_STATUS: Mapping[str, str] = {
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
_IF_STRANDED = (
    "Nothing has been sent, and it cannot be as things stand: tell the user why, and if it is "
    "still wanted, withdraw it and then propose it under a new operation ID."
)
_IF_HELD_UP = (
    "It waits to be sent, for the reason in `detail`, and goes by itself unless it expires first: "
    "tell the user, check this operation again later, and do not propose it again, do it another "
    "way or report it as done."
)
_IF_ASKED = (
    "An approver has asked you something in `questions`, and nothing has been sent yet: reply with "
    "the question's `id`, using the reply tool or POST /api/v1/operations/{operation_id}/replies, "
    "or else tell the user, who can follow it at {url}; then check this operation again later, and "
    "do not propose it again."
)
_IF_CORRECTED = (
    "An operator has since recorded that it was really {outcome}, as `correction` explains: tell "
    "the user that, and do not propose it again unless they ask you to."
)
_IF_DOUBTED = (
    "It may have been applied whatever its status says, for the reason in `detail`: tell the user "
    "that, and do not propose it again or do it another way unless they ask you to."
)

_NO_REPEAT = "do not propose the sequence or any of its steps again"
_NO_OTHER_WAY = f"{_NO_REPEAT}, under any ID, or do them another way"
_LATER = "check this sequence again later"
_IF_STILL_WANTED = "propose it under a new sequence ID only if it is still wanted"
#: A sequence that has ended. `cause` says what stopped it.
_BY_ENDING: Mapping[str, str] = {
    Status.APPLIED: f"Every step is done: report the results, and {_NO_REPEAT}.",
    Status.NOT_APPLIED: (
        f"No step had any effect, as {{cause}}: tell the user why, and {_IF_STILL_WANTED} and the "
        "cause has been put right."
    ),
    Status.DENIED: (
        "Nothing was sent, as {cause}: tell the user why, and do not split, alter or repeat the "
        "sequence, or propose its steps singly, to get round the refusal."
    ),
    Status.DECLINED: (
        f"A person declined it and nothing was sent: tell the user why, and {_NO_REPEAT} unless "
        "they ask you to."
    ),
    Status.EXPIRED: f"It expired and nothing was sent: tell the user, and {_IF_STILL_WANTED}.",
    Status.WITHDRAWN: f"It was withdrawn and nothing was sent: {_IF_STILL_WANTED}.",
    Outcome.UNDONE: (
        "No step stands, as {cause} and all that had been applied was undone: tell the user why, "
        "undo nothing yourself, do not split or alter it to get round a refusal, and "
        f"{_IF_STILL_WANTED} and the cause has been put right."
    ),
    Outcome.PARTLY_APPLIED: (
        "{stands}, but {cause}, so an operator takes over: tell the user what stands and give "
        f"them {{url}}; {_NO_REPEAT}, and do not finish or undo it yourself unless they ask you to."
    ),
}


def for_plan(
    plan: Plan,
    *,
    is_stranded: bool,
    is_held_up: bool,
    is_asked: bool,
    is_doubted: bool,
    corrected_to: Status | None,
) -> str:
    if corrected_to:
        alone = _IF_CORRECTED.format(outcome=corrected_to.replace("_", " "))
        return _for_corrected(plan) if plan.sequence else alone
    if plan.sequence:
        return _for_member(plan, plan.sequence.sequence_id, is_asked=is_asked)
    if is_doubted:
        return _IF_DOUBTED
    if is_stranded:
        return _IF_STRANDED
    advice = _IF_ASKED if is_asked else _IF_HELD_UP if is_held_up else _BY_STATUS[plan.status]
    successor = plan.successor.operation_id if plan.status == Status.SUPERSEDED else None
    return advice.format(url=plan.url, successor=successor, operation_id=plan.operation_id)


def for_sequence(
    standing: Standing,
    url: str,
    *,
    is_stranded: bool,
    is_held_up: bool,
    is_doubted: bool,
    asked: str | None,
    corrected: Plan | None,
) -> str:
    """`asked` is the ID of an operation that has a question without a reply."""
    if corrected:
        return _for_corrected(corrected)
    if is_doubted:
        return (
            "The statuses may not show what stands, for the reason in `detail`: tell the user "
            f"that, and {_NO_REPEAT} unless they ask you to."
        )
    cause = " and ".join(map(_became_of, filter(None, (standing.cause, standing.failed_undo))))
    if standing.final:
        stands = sequences.what_stands(standing).removesuffix(".")
        return _BY_ENDING[standing.status].format(cause=cause, stands=stands, url=url)
    so_far = _so_far(standing) + (
        f", but {cause}, so the sequence is to be undone" if cause else ""
    )
    if (plan := standing.unsettled) and plan.status in IN_DOUBT:
        doubt = f"{so_far}; {sequences.named(plan)} may already have been applied"
        if plan.status == Status.UNKNOWN:
            return f"{doubt}, and Counterfoil is finding out: {_NO_OTHER_WAY}; {_LATER}."
        return f"{doubt}, and an operator must find out: {_NO_OTHER_WAY}; give the user {url}."
    if is_stranded and not standing.started:
        return (
            f"{so_far}, and it cannot be as things stand: tell the user why, and if it is still "
            "wanted, withdraw the sequence and then propose it under a new sequence ID."
        )
    if is_stranded:
        todo = "it cannot go on as things stand: tell the user why"
    elif asked:
        todo = f"an approver has asked you something in the `questions` of {asked}: {_reply(asked)}"
    elif standing.status is Status.AWAITING_APPROVAL:
        todo = f"an approver must decide at {url}: tell the user"
    elif is_held_up:
        todo = "it waits, for the reason in `detail`, and goes on by itself: tell the user"
    else:
        todo = "it goes on by itself: do not report it as done"
    return f"{so_far}; {todo}, {_LATER}, and {_NO_OTHER_WAY}."


def _for_member(plan: Plan, sequence_id: str, *, is_asked: bool) -> str:
    """Point to the sequence, since what to do never depends on one of its plans alone."""
    if plan.status in IN_DOUBT:
        state = "may already have been applied"
    elif plan.is_an_undone_step:
        state = "was applied and has been undone"
    else:
        state = f"{'has ended as' if plan.final else 'is'} {plan.status.replace('_', ' ')}"
    first = f"answer its `questions` ({_reply(plan.operation_id)}), then " if is_asked else ""
    return (
        f"This is {sequences.named(plan)} of the sequence {sequence_id}, and it {state}: {first}"
        "check that sequence and follow its `next`, and never propose or withdraw this alone."
    )


def _for_corrected(plan: Plan) -> str:
    return (
        f"An operator has corrected the outcome of {sequences.named(plan)}, so the statuses may "
        f"not show what stands: tell the user what its `correction` says, and {_NO_REPEAT} unless "
        "they ask you to."
    )


def _so_far(standing: Standing) -> str:
    if not standing.started:
        return "Nothing has been sent yet"
    names = ", ".join(f'"{plan.step}"' for plan in standing.stands)
    if len(standing.stands) > 1:
        return f"Steps {names} have been applied"
    return f"Step {names} has been applied" if names else "No step is known to be applied"


def _became_of(plan: Plan) -> str:
    sentence = sequences.what_became_of(plan)
    return sentence[0].lower() + sentence[1:-1]


def _reply(operation_id: str) -> str:
    return (
        "reply with that `operation_id` and the question's `id`, using the reply tool or POST "
        f"/api/v1/operations/{operation_id}/replies"
    )
