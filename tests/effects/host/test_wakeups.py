import os
import threading
from contextlib import contextmanager, suppress

import pytest
from django.db import connection, transaction

from effects.host import liveness, wakeups
from tests.servers import DEADLINE_SECONDS, ON_POSTGRESQL

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def listening():
    with wakeups.listening("first") as first:
        assert first.wait(DEADLINE_SECONDS)  # Set once the line is open.
        first.clear()
        with wakeups.listening("second") as second:
            yield first, second


def test_a_ring_wakes_only_the_listeners_of_its_topic():
    with listening() as (first, second):
        wakeups.notify("second")
        assert second.wait(DEADLINE_SECONDS)
        assert not first.is_set()


def test_a_ring_waits_for_its_commit_and_is_lost_with_a_rollback():
    with listening() as (first, second):
        with suppress(ZeroDivisionError), transaction.atomic():
            wakeups.notify("first")
            raise ZeroDivisionError
        with transaction.atomic():
            wakeups.notify("second")
        assert second.wait(DEADLINE_SECONDS)
        assert not first.is_set()


@pytest.mark.skipif(ON_POSTGRESQL, reason="Pipes carry the bell only on SQLite.")
def test_the_pipe_of_a_killed_listener_is_cleared_away():
    folder = liveness.shared_folder()
    folder.mkdir(exist_ok=True)
    os.mkfifo(folder / "killed.bell")
    wakeups.notify(wakeups.WORK)
    assert not (folder / "killed.bell").exists()


@pytest.mark.postgresql
def test_a_listener_that_loses_its_connection_comes_back_and_looks():
    with listening() as (first, second), connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND query LIKE 'LISTEN%'"
        )
        assert first.wait(DEADLINE_SECONDS)
        assert second.wait(DEADLINE_SECONDS)
        second.clear()
        wakeups.notify("second")
        assert second.wait(DEADLINE_SECONDS)


def test_wake_ups_that_are_sent_together_wait_for_the_end_of_the_block():
    with listening() as (first, second):
        with transaction.atomic(), wakeups.sent_together():
            wakeups.notify("first")
            wakeups.notify("second")
            assert connection.run_on_commit == []
        assert first.wait(DEADLINE_SECONDS) and second.wait(DEADLINE_SECONDS)


def test_a_lingering_listener_serves_the_next_waiter_and_then_stops(monkeypatch):
    listener = wakeups._Listener()
    listener.linger_seconds = DEADLINE_SECONDS
    monkeypatch.setattr(wakeups, "_listener", listener)
    earlier = set(threading.enumerate())
    with listening():
        [thread] = set(threading.enumerate()) - earlier

    with wakeups.listening("next") as woken:
        wakeups.notify("next")
        assert woken.wait(DEADLINE_SECONDS)
        assert set(threading.enumerate()) - earlier == {thread}

    listener.linger_seconds = 0
    wakeups.notify("anything")
    thread.join(DEADLINE_SECONDS)
    assert not thread.is_alive()
