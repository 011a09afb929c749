"""The agent's side of the gateway. Nothing here needs Django settings or a database."""

from approvals.agents.client import AsyncClient, Client
from approvals.agents.protocol import GatewayError, NoAnswer
from approvals.agents.schemas import ActionInfo, Answer, Question
from approvals.statuses import Status

__all__ = [
    "ActionInfo",
    "Answer",
    "AsyncClient",
    "Client",
    "GatewayError",
    "NoAnswer",
    "Question",
    "Status",
]
