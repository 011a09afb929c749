"""The agent's side of the gateway. Nothing here needs Django settings or a database."""

from approvals.agents.client import AsyncClient, Client
from approvals.agents.protocol import GatewayError, NoAnswer
from approvals.agents.schemas import ActionInfo, Answer, Question, SequenceAnswer
from approvals.statuses import Outcome, Status

__all__ = [
    "ActionInfo",
    "Answer",
    "AsyncClient",
    "Client",
    "GatewayError",
    "NoAnswer",
    "Outcome",
    "Question",
    "SequenceAnswer",
    "Status",
]
