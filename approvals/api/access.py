"""Authenticating agents by bearer token, and limiting their rate of requests."""

import math
import threading
import time
from collections import defaultdict, deque

from django.http import HttpRequest
from ninja.security import HttpBearer

from approvals import conf
from approvals.administration import agents
from approvals.models import Agent
from effects.errors import CounterfoilError

WINDOW_SECONDS = 60


class RateLimited(CounterfoilError):
    code = "rate_limited"

    def __init__(self, rate_per_minute: int, retry_after: int) -> None:
        super().__init__(
            f"This agent may make {rate_per_minute:,} requests a minute. Nothing was recorded, "
            f"so repeat the same call in {retry_after} s."
        )
        self.retry_after = retry_after


class RateLimit:
    """A sliding window, held in this process so that a request costs no database write."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: defaultdict[str, deque[float]] = defaultdict(deque)

    def count(self, caller: str, now: float) -> None:
        """Count a call or raise `RateLimited`. Refused calls do not count, or prolong the wait."""
        limit = conf.settings.RATE_PER_MINUTE
        with self._lock:
            calls = self._calls[caller]
            while calls and calls[0] <= now - WINDOW_SECONDS:
                calls.popleft()
            if len(calls) >= limit:
                oldest = calls[0] if calls else now
                raise RateLimited(limit, math.ceil(oldest + WINDOW_SECONDS - now))
            calls.append(now)


class AgentToken(HttpBearer):
    """The API's only authentication: it never looks at a session."""

    def __init__(self) -> None:
        super().__init__()
        self._rate_limit = RateLimit()

    def authenticate(self, request: HttpRequest, token: str) -> Agent | None:
        if agent := agents.authenticate(token.strip()):
            self.count(agent)
        return agent

    def count(self, agent: Agent) -> None:
        self._rate_limit.count(agent.token_digest, time.monotonic())


#: One for the routes and `/mcp`, so that both count against the same limit.
agent_token = AgentToken()


class AgentRequest(HttpRequest):
    auth: Agent
