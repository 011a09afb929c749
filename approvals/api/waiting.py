"""Long polling: holding a request open until its operation is final or quarantined."""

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

# A wake-up can be lost, and an expiry sends none while no worker runs, so waiters also poll. Both
# cases are rare, and each poll opens a database connection for each waiter, so they poll seldom.
POLL_SECONDS = 10

_lock = threading.Lock()
_waiters = 0


def answer_within(agent: Agent, operation_id: str, seconds: float) -> Answer:
    deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
    plan = responses.find(agent, operation_id)
    answer = responses.describe(plan)
    if answer.at_rest or not seconds:
        return answer
    with _waiter_slot() as has_slot:
        if not has_slot:
            return answer
        with wakeups.listening(plan.stream) as wakeup:
            while True:
                wakeup.clear()
                answer = responses.describe(responses.find(agent, operation_id))
                remaining = deadline - time.monotonic()
                if answer.at_rest or remaining <= 0:
                    return answer
                if not connection.in_atomic_block:  # A host project's tests run inside one.
                    connection.close()
                wakeup.wait(min(remaining, POLL_SECONDS))


@contextmanager
def _waiter_slot() -> Iterator[bool]:
    """Take a slot if one is free. Each waiter holds a thread, and other requests need some."""
    global _waiters
    with _lock:
        has_slot = _waiters < conf.settings.MAX_WAITERS
        _waiters += has_slot
    try:
        yield has_slot
    finally:
        with _lock:
            _waiters -= has_slot
