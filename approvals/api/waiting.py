"""Long polling: holding a request open until its operation is final or quarantined."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from approvals import conf
from approvals.agents.schemas import MAX_WAIT_SECONDS, Answer
from approvals.api import responses
from approvals.models import Agent, Plan
from approvals.outbound import reads
from approvals.statuses import Status
from effects.host import wakeups

# A wake-up can be lost, and an expiry sends none while no worker runs, so waiters also poll. Both
# cases are rare, and each poll takes a database connection for each waiter, so they poll seldom.
POLL_SECONDS = 10

_lock = threading.Lock()
_waiters = 0


def answer_within(agent: Agent, operation_id: str, seconds: float) -> Answer:
    deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
    plan = responses.find(agent, operation_id)
    if seconds and not _is_at_rest(plan):
        with _waiter_slot() as has_slot:
            if has_slot:
                plan = _wait(agent, plan, deadline)
    return responses.describe(plan)


def _wait(agent: Agent, plan: Plan, deadline: float) -> Plan:
    with wakeups.listening(plan.stream) as wakeup:
        while True:
            wakeup.clear()
            plan = responses.find(agent, plan.operation_id)
            remaining = deadline - time.monotonic()
            if _is_at_rest(plan) or remaining <= 0:
                return plan
            reads.release_connection()
            wakeup.wait(min(remaining, POLL_SECONDS))


def _is_at_rest(plan: Plan) -> bool:
    return plan.final or plan.status == Status.QUARANTINED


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
