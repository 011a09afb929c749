"""Long polling: holding a request open until its operation is at rest, or has a new question.

A question is new until a wait has returned it. So one that is asked between two polls ends the
second at once, and an agent that never replies still waits in full from then on.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from approvals import conf
from approvals.agents.schemas import MAX_WAIT_SECONDS, Answer, Question
from approvals.api import responses
from approvals.models import Agent, Plan
from approvals.outbound import reads
from approvals.statuses import Status
from effects.host import wakeups

# A wake-up can be lost, and an expiry sends none while no worker runs, so waiters also poll. Both
# cases are rare, and each poll takes a database connection for each waiter, so they poll seldom.
POLL_SECONDS = 10
MAX_REMEMBERED_PLANS = 10_000

_lock = threading.Lock()
_waiters = 0
# The open questions that a wait last returned, by plan. They are held in this process so that a GET
# writes nothing. In another process, or after a restart, a question ends one more wait early.
_returned: OrderedDict[str, set[tuple[int, datetime]]] = OrderedDict()


def answer_within(
    agent: Agent, operation_id: str, seconds: float, *, until_question: bool = True
) -> Answer:
    deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
    plan = responses.find(agent, operation_id)
    if not seconds or _is_at_rest(plan):
        return responses.describe(plan)
    known = _returned.get(plan.id, set())

    def has_news(plan: Plan) -> bool:
        return until_question and bool(_open(responses.questions_of(plan)) - known)

    with _waiter_slot() as has_slot:
        if has_slot:
            plan = _wait(agent, plan, deadline, has_news)
    answer = responses.describe(plan)
    if until_question and answer.open_questions:
        _remember(plan, answer.questions)
    return answer


def _wait(agent: Agent, plan: Plan, deadline: float, has_news: Callable[[Plan], bool]) -> Plan:
    with wakeups.listening(plan.stream) as wakeup:
        while True:
            wakeup.clear()
            plan = responses.find(agent, plan.operation_id)
            remaining = deadline - time.monotonic()
            if _is_at_rest(plan) or remaining <= 0 or has_news(plan):
                return plan
            reads.release_connection()
            wakeup.wait(min(remaining, POLL_SECONDS))


def _is_at_rest(plan: Plan) -> bool:
    return plan.final or plan.status == Status.QUARANTINED


def _open(questions: list[Question]) -> set[tuple[int, datetime]]:
    """Identify each open question. After a restore, another may have the same ID."""
    return {(each.id, each.asked_at) for each in questions if each.reply is None}


def _remember(plan: Plan, questions: list[Question]) -> None:
    with _lock:
        _returned[plan.id] = _open(questions)
        _returned.move_to_end(plan.id)
        if len(_returned) > MAX_REMEMBERED_PLANS:
            _returned.popitem(last=False)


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
