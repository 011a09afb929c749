"""Holding a request open until its operation comes to rest."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from approvals import conf
from approvals.agents.schemas import MAX_WAIT_SECONDS, Answer
from approvals.api import responses
from approvals.models import Agent
from effects.host import wakeups

# A ring can be lost, and nothing rings for an expiry while no worker runs. Both are rare, and
# each look opens a database connection, for every one of the waiters.
LOOK_AGAIN_SECONDS = 10

_lock = threading.Lock()
_waiters = 0


def answer_within(agent: Agent, operation_id: str, seconds: float) -> Answer:
    deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
    plan = responses.find(agent, operation_id)
    answer = responses.describe(plan)
    if answer.at_rest or not seconds:
        return answer
    with _seat() as seated:
        if not seated:
            return answer
        with wakeups.listening(plan.stream) as heard:
            while True:
                heard.clear()
                answer = responses.describe(responses.find(agent, operation_id))
                remaining = deadline - time.monotonic()
                if answer.at_rest or remaining <= 0:
                    return answer
                if not connection.in_atomic_block:  # As it is in a host project's tests.
                    connection.close()
                heard.wait(min(remaining, LOOK_AGAIN_SECONDS))


@contextmanager
def _seat() -> Iterator[bool]:
    """Each waiter holds a thread, and some threads must be left for everybody else."""
    global _waiters
    with _lock:
        seated = _waiters < conf.settings.MAX_WAITERS
        _waiters += seated
    try:
        yield seated
    finally:
        with _lock:
            _waiters -= seated
