import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connection

from approvals.api import waiting
from approvals.lifecycle import questions
from approvals.models import Plan
from effects.host import wakeups
from tests.approvals.api.conftest import Api
from tests.fixtures.sequences import order, pay
from tests.servers import DEADLINE_SECONDS, ON_POSTGRESQL

pytestmark = pytest.mark.django_db(transaction=True)


def closing_connection(call, *arguments):
    try:
        return call(*arguments)
    finally:
        connection.close()


@pytest.fixture
def waiter(api, gateway, monkeypatch):
    """Starts a request that waits for as long as it takes, and returns once it is asleep."""
    asleep, listening, wait = queue.Queue(), wakeups.listening, threading.Event.wait

    @contextmanager
    def watched(topic):
        with listening(topic) as heard:

            def sleep(seconds):
                asleep.put(connection.connection if ON_POSTGRESQL else None)
                wait(heard, seconds)

            heard.wait = sleep
            yield heard

    def ask(path):
        return closing_connection(Api(gateway.token).send, "GET", f"{path}?wait=1000").json()

    def start(path="operations/one"):
        answer = pool.submit(ask, path)
        assert asleep.get(timeout=DEADLINE_SECONDS) is None, "It holds a database connection."
        return lambda: answer.result(DEADLINE_SECONDS / 2)

    monkeypatch.setattr(wakeups, "listening", watched)
    monkeypatch.setattr(waiting, "MAX_WAIT_SECONDS", DEADLINE_SECONDS)
    monkeypatch.setattr(waiting, "POLL_SECONDS", DEADLINE_SECONDS)
    api.propose()
    with ThreadPoolExecutor() as pool:
        yield start


def test_a_waiter_is_woken_by_the_outcome(waiter, api):
    answer = waiter()

    api.withdraw()

    assert answer()["status"] == "withdrawn"


def test_a_waiter_for_a_sequence_is_woken_by_a_question_and_then_by_the_end(waiter, shop, api):
    shop.propose(order(), pay(9_000_00))
    answer = waiter("sequences/buy")
    questions.ask("bot/buy@pay", shop.gateway.approver, "Why?")
    assert "`questions` of buy@pay" in answer()["next"]

    answer = waiter("sequences/buy")
    api.send("POST", "sequences/buy/withdraw")
    assert answer()["status"] == "withdrawn"


def test_a_waiter_is_woken_by_a_question(waiter, gateway):
    answer = waiter()

    questions.ask("bot/one", gateway.approver, "Why?")

    assert [each["text"] for each in answer()["questions"]] == ["Why?"]


def test_a_question_asked_between_polls_ends_one_wait_and_no_more(waiter, api, gateway):
    questions.ask("bot/one", gateway.approver, "Why?")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(closing_connection, api.get, "one?wait=1000")
        assert len(first.result(DEADLINE_SECONDS / 2).json()["questions"]) == 1

    answer = waiter()  # It goes to sleep, although the question has no reply.
    questions.ask("bot/one", gateway.approver, "And when?")

    assert len(answer()["questions"]) == 2


def test_a_waiter_looks_for_itself_when_a_ring_is_lost(waiter, api, monkeypatch):
    monkeypatch.setattr(waiting, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(wakeups, "notify", lambda topic: None)
    answer = waiter()

    api.withdraw()

    assert answer()["status"] == "withdrawn"


def test_a_quarantined_operation_ends_the_wait_without_being_final(waiter):
    Plan.objects.update(status="unknown")
    answer = waiter()

    Plan.objects.update(status="quarantined")
    wakeups.notify(Plan.objects.get().stream)

    assert (answer()["status"], answer()["final"]) == ("quarantined", False)


def test_past_the_bound_a_waiter_is_answered_at_once(waiter, api, settings):
    settings.COUNTERFOIL_MAX_WAITERS = 1
    answer = waiter()

    assert api.get("one?wait=1000").json()["status"] == "awaiting_approval"

    api.withdraw()
    assert answer()["status"] == "withdrawn"


def test_a_long_wait_is_cut_to_the_limit(api, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAIT_SECONDS", 0.05)
    api.propose()

    assert api.get("one?wait=1e9").json()["status"] == "awaiting_approval"
