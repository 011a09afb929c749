"""Long polling: holding a request until an operation or sequence is at rest, or has a new question.

A question is new until a wait has returned it. So one that is asked between two polls ends the
second at once, and an agent that never replies still waits in full from then on.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TypeVar

from approvals import conf
from approvals.agents.schemas import MAX_WAIT_SECONDS, Answer, Question, SequenceAnswer
from approvals.api import responses, sequences
from approvals.authority.sequences import Standing
from approvals.models import Agent, Plan, Sequence
from approvals.outbound import reads
from approvals.statuses import Status
from effects.host import wakeups

# A wake-up can be lost, and an expiry sends none while no worker runs, so waiters also poll. Both
# cases are rare, and each poll takes a database connection for each waiter, so they poll seldom.
POLL_SECONDS = 10
MAX_REMEMBERED_PLANS = 10_000

Record = TypeVar("Record", bound=Plan | Sequence)
A = TypeVar("A", Answer, SequenceAnswer)

_lock = threading.Lock()
_waiters = 0
# The open questions that a wait last returned, by topic. They are held in this process, so a GET
# writes nothing. In another process, or after a restart, a question ends one more wait early.
_returned: OrderedDict[str, set[tuple[int, datetime]]] = OrderedDict()


def for_operation(
    agent: Agent, operation_id: str, seconds: float, *, until_question: bool = True
) -> Answer:
    find = partial(responses.find, agent, operation_id)
    return _answer_within(find, responses.describe, seconds, until_question)


def for_sequence(
    agent: Agent, sequence_id: str, seconds: float, *, until_question: bool = True
) -> SequenceAnswer:
    find = partial(sequences.find, agent, sequence_id)
    return _answer_within(find, sequences.describe, seconds, until_question)


def _answer_within(
    find: Callable[[], Record],
    describe: Callable[[Record], A],
    seconds: float,
    until_question: bool,
) -> A:
    deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
    record = find()
    if not seconds or _is_at_rest(record):
        return describe(record)
    topic = record.stream if isinstance(record, Plan) else record.topic
    known = _returned.get(topic, set())

    def is_over(record: Record) -> bool:
        return _is_at_rest(record) or (until_question and bool(_open(_questions(record)) - known))

    with _waiter_slot() as has_slot:
        if has_slot:
            record = _wait(find, topic, deadline, is_over)
    answer = describe(record)
    if until_question and answer.open_questions:
        _remember(topic, answer.open_questions)
    return answer


def _wait(
    find: Callable[[], Record], topic: str, deadline: float, is_over: Callable[[Record], bool]
) -> Record:
    with wakeups.listening(topic) as wakeup:
        while True:
            wakeup.clear()
            record = find()
            remaining = deadline - time.monotonic()
            if remaining <= 0 or is_over(record):
                return record
            reads.release_connection()
            wakeup.wait(min(remaining, POLL_SECONDS))


def _is_at_rest(record: Plan | Sequence) -> bool:
    state = record if isinstance(record, Plan) else Standing.of(record.members)
    return state.final or state.status == Status.QUARANTINED


def _questions(record: Plan | Sequence) -> list[Question]:
    plans = [record] if isinstance(record, Plan) else record.members
    return [question for plan in plans for question in responses.questions_of(plan)]


def _open(questions: list[Question]) -> set[tuple[int, datetime]]:
    """Identify each open question. In another step, or after a restore, one may have its ID."""
    return {(each.id, each.asked_at) for each in questions if each.reply is None}


def _remember(topic: str, questions: list[Question]) -> None:
    with _lock:
        _returned[topic] = _open(questions)
        _returned.move_to_end(topic)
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
