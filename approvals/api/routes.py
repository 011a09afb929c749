"""The routes. Their docstrings are published in the OpenAPI document."""

from typing import Any

import ninja
from django.http import HttpRequest
from ninja.errors import HttpError, ValidationError
from ninja.params.functions import Query as Parameter

from approvals.agents.schemas import (
    MAX_WAIT_SECONDS,
    ActionList,
    Answer,
    Proposal,
    Query,
    QueryResult,
    Reply,
    SequenceAnswer,
    SequenceProposal,
    StoredFile,
)
from approvals.api import bodies, openapi, problems, responses, sequences, waiting
from approvals.api.access import AgentRequest, agent_token
from approvals.files import uploads
from approvals.lifecycle import propose as proposals
from approvals.lifecycle import readings

api = ninja.NinjaAPI(
    title="Counterfoil",
    version="1",
    description="Agents propose writes here. Only the exact plan that was authorised is sent.",
    urls_namespace="approvals:api",
    auth=agent_token,
    openapi_url=None,
    docs_url=None,
)
for kind in (Exception, HttpError, ValidationError):
    api.add_exception_handler(kind, problems.for_error)  # type: ignore[arg-type]

WAIT: Any = Parameter(
    0,
    ge=0,
    allow_inf_nan=False,
    description=f"Seconds to wait. More than {MAX_WAIT_SECONDS} counts as {MAX_WAIT_SECONDS}.",
)


@api.post(
    "/operations/{operation_id}/withdraw",
    operation_id="withdraw",
    response=Answer,
    openapi_extra=openapi.extra(404, 409),
)
def withdraw(request: AgentRequest, operation_id: str) -> Answer:
    """Take a proposal back. Repeatable. Once the plan is admitted it is too late: a 409."""
    return responses.describe(proposals.withdraw(request.auth, operation_id))


@api.post(
    "/operations/{operation_id}/replies",
    operation_id="reply",
    response={200: Answer, 201: Answer},
    openapi_extra=openapi.extra(404, 409, body=Reply),
)
def reply(request: AgentRequest, operation_id: str) -> ninja.Status[Answer]:
    """Reply to one of the answer's `questions`: 201 if the reply is new, and 200 for a repeat.

    A question takes one reply. Once the plan is admitted or has ended it is too late: a 409.
    """
    answer = responses.to_reply(request.auth, operation_id, bodies.parse(request, Reply))
    return ninja.Status(200 if answer.replayed else 201, answer)


# `path:`, so that an ID with a slash gets a validation error instead of a bare 404.
@api.put(
    "/operations/{path:operation_id}",
    operation_id="propose",
    response={200: Answer, 201: Answer},
    openapi_extra=openapi.extra(404, 409, body=Proposal),
)
def propose(request: AgentRequest, operation_id: str) -> ninja.Status[Answer]:
    """Propose a write: 201 if it is new, even if denied, and 200 for a replay. Safe to repeat."""
    answer = responses.to_proposal(request.auth, operation_id, bodies.parse(request, Proposal))
    return ninja.Status(200 if answer.replayed else 201, answer)


@api.get(
    "/operations/{path:operation_id}",
    operation_id="get_operation",
    response=Answer,
    openapi_extra=openapi.extra(404, 422),
)
def get_operation(request: AgentRequest, operation_id: str, wait: float = WAIT) -> Answer:
    """Where an operation stands. With `wait`, answers once it is final or quarantined.

    A new question from an approver ends a wait too, but one that is left without a reply does
    not end every wait. A busy gateway may answer sooner, so look at the status.
    """
    return waiting.for_operation(request.auth, operation_id, wait)


@api.post(
    "/sequences/{sequence_id}/withdraw",
    operation_id="withdraw_sequence",
    response=SequenceAnswer,
    openapi_extra=openapi.extra(404, 409),
)
def withdraw_sequence(request: AgentRequest, sequence_id: str) -> SequenceAnswer:
    """Take a sequence back. Repeatable. Once its first step is admitted it is too late: a 409."""
    return sequences.to_withdrawal(request.auth, sequence_id)


@api.put(
    "/sequences/{path:sequence_id}",
    operation_id="propose_sequence",
    response={200: SequenceAnswer, 201: SequenceAnswer},
    openapi_extra=openapi.extra(404, 409, body=SequenceProposal),
)
def propose_sequence(request: AgentRequest, sequence_id: str) -> ninja.Status[SequenceAnswer]:
    """Propose writes that are approved together and sent in order. Safe to repeat.

    201 if the sequence is new, even if denied, and 200 for a replay. After an error, none of its
    steps is recorded.
    """
    body = bodies.parse(request, SequenceProposal)
    answer = sequences.to_proposal(request.auth, sequence_id, body)
    return ninja.Status(200 if answer.replayed else 201, answer)


@api.get(
    "/sequences/{path:sequence_id}",
    operation_id="get_sequence",
    response=SequenceAnswer,
    openapi_extra=openapi.extra(404, 422),
)
def get_sequence(request: AgentRequest, sequence_id: str, wait: float = WAIT) -> SequenceAnswer:
    """Where a sequence and each of its steps stand. `wait` works as for an operation.

    A question is in the `questions` of a step or undo, and the reply goes to that operation.
    """
    return waiting.for_sequence(request.auth, sequence_id, wait)


@api.get(
    "/actions", operation_id="list_actions", response=ActionList, openapi_extra=openapi.extra()
)
def list_actions(request: AgentRequest) -> ActionList:
    """The actions that this agent's delegation covers. Policy may still deny a proposal."""
    return ActionList(actions=responses.delegated_actions(request.auth))


@api.post(
    "/reads/{action}",
    operation_id="read",
    response=QueryResult,
    openapi_extra=openapi.extra(403, 404, body=Query),
)
def read(request: AgentRequest, action: str) -> QueryResult:
    """Call a read-only action. It needs no approval and leaves no record."""
    arguments = bodies.parse(request, Query).arguments
    return QueryResult(action=action, result=readings.query(request.auth, action, arguments))


@api.post(
    "/files",
    operation_id="upload",
    response={200: StoredFile, 201: StoredFile},
    openapi_extra=openapi.extra(400, 403, 413, 415, 422) | openapi.FILE_BODY,
)
def upload(request: AgentRequest) -> ninja.Status[StoredFile]:
    """Store the body, of up to 10 MiB, as a file to attach: 201 if it is new, and else 200.

    A file that no proposal attaches is deleted 24 hours after it was last uploaded.
    """
    content = bodies.read_file(request)
    sha256, repeated = uploads.store(request.auth, content)
    return ninja.Status(200 if repeated else 201, StoredFile(sha256=sha256, size=len(content)))


@api.get("/openapi.json", auth=None, include_in_schema=False)
def openapi_document(request: HttpRequest) -> dict[str, Any]:
    return openapi.document(api)
