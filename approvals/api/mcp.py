"""`/mcp`: MCP's Streamable HTTP transport. Each POST stands alone, and is answered with JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from ninja.errors import AuthenticationError
from ninja.responses import NinjaJSONEncoder

from approvals import conf
from approvals.agents import GatewayError, schemas
from approvals.agents.mcp_server import messages
from approvals.agents.mcp_server.messages import Code, Reply, RpcError
from approvals.agents.mcp_server.server import Server
from approvals.agents.schemas import ActionInfo, Answer, Proposal, Query, SequenceAnswer
from approvals.api import bodies, problems, responses, sequences, waiting
from approvals.api.access import agent_token
from approvals.files import uploads
from approvals.lifecycle import propose as proposals
from approvals.lifecycle import readings
from approvals.models import Agent


def endpoint(request: HttpRequest) -> HttpResponse:
    try:
        _refuse_other_origins(request)
        if request.method != "POST":  # There is no stream to open, and no session to end.
            return HttpResponseNotAllowed(["POST"])
        return _response(_reply(request))
    except RpcError as error:
        return _response(error.reply())
    except Exception as error:
        return problems.for_error(request, error)


def _refuse_other_origins(request: HttpRequest) -> None:
    address = urlsplit(conf.settings.URL)
    own = f"{address.scheme}://{address.netloc}".lower()
    if request.headers.get("Origin", own).lower() != own:
        message = f"Send no Origin header, or {own}. Pages of other sites may not call this."
        raise RpcError(Code.INVALID_REQUEST, message, status=403)


def _reply(request: HttpRequest) -> Reply | None:
    if not (agent := agent_token(request)):
        raise AuthenticationError
    revision = request.headers.get("MCP-Protocol-Version", messages.DEFAULT_REVISION).strip()
    message = messages.read(bodies.read(request), revision)
    if isinstance(message, list):
        for _ in message[1:]:  # Signing in has counted the first.
            agent_token.count(agent)
    return Server(_LocalGateway(agent)).reply(message, request.headers)


def _response(reply: Reply | None) -> HttpResponse:
    text, status = (reply.text, reply.status) if reply else ("", 202)
    return HttpResponse(text, status=status, content_type="application/json")


@contextmanager
def _failing_as_the_api_does() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        problem = problems.describe(error, "/mcp")
        raise GatewayError(problem.code, problem.detail, problem.status, problem.field) from None


@dataclass(frozen=True)
class _LocalGateway:
    """What `Client` would get from the routes, without the way there and back."""

    agent: Agent

    @_failing_as_the_api_does()
    def actions(self) -> list[ActionInfo]:
        return responses.delegated_actions(self.agent)

    @_failing_as_the_api_does()
    def read(self, action: str, arguments: Any) -> Any:
        query = bodies.validate({"arguments": arguments}, Query)
        result = readings.query(self.agent, action, query.arguments)
        return json.loads(json.dumps(result, cls=NinjaJSONEncoder))

    @_failing_as_the_api_does()
    def propose(
        self, operation_id: str, action: str, arguments: Any, *, note: Any, attachments: Any
    ) -> Answer:
        body = {"action": action, "arguments": arguments, "note": note, "attachments": attachments}
        return responses.to_proposal(self.agent, operation_id, bodies.validate(body, Proposal))

    @_failing_as_the_api_does()
    def upload(self, content: bytes) -> str:
        return uploads.store(self.agent, content)[0]

    @_failing_as_the_api_does()
    def wait(self, operation_id: str, *, timeout_seconds: float, until_question: bool) -> Answer:
        return waiting.for_operation(
            self.agent, operation_id, timeout_seconds, until_question=until_question
        )

    @_failing_as_the_api_does()
    def reply(self, operation_id: str, text: Any, *, question: Any) -> Answer:
        body = bodies.validate({"text": text, "question": question}, schemas.Reply)
        return responses.to_reply(self.agent, operation_id, body)

    @_failing_as_the_api_does()
    def withdraw(self, operation_id: str) -> Answer:
        return responses.describe(proposals.withdraw(self.agent, operation_id))

    @_failing_as_the_api_does()
    def propose_sequence(self, sequence_id: str, steps: Any, *, note: Any) -> SequenceAnswer:
        body = bodies.validate({"steps": steps, "note": note}, schemas.SequenceProposal)
        return sequences.to_proposal(self.agent, sequence_id, body)

    @_failing_as_the_api_does()
    def wait_sequence(
        self, sequence_id: str, *, timeout_seconds: float, until_question: bool
    ) -> SequenceAnswer:
        return waiting.for_sequence(
            self.agent, sequence_id, timeout_seconds, until_question=until_question
        )

    @_failing_as_the_api_does()
    def withdraw_sequence(self, sequence_id: str) -> SequenceAnswer:
        return sequences.to_withdrawal(self.agent, sequence_id)
