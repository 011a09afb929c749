import threading

import pytest
from django.db import OperationalError, connection

from effects import seam
from effects.models import Event, Heartbeat
from effects.running import due, heartbeats
from tests.effects import rig
from tests.effects.test_worker import running
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

SILENCE_SECONDS = heartbeats.SILENCE.total_seconds()


def workers():
    return heartbeats.live_workers(seam.now())


def test_a_worker_is_heard_until_it_stops_and_leaves_no_history():
    with running():
        assert wait_until(workers) == [seam.world.process()]

    assert workers() == []
    assert not Event.objects.exists()


def test_a_worker_that_runs_once_writes_no_heartbeat(django_assert_max_num_queries):
    with django_assert_max_num_queries(100) as queries:
        rig.work()

    assert queries and not any(Heartbeat._meta.db_table in each["sql"] for each in queries)


@pytest.mark.parametrize("trouble", ["hangs", "cannot read"])
def test_a_worker_whose_search_does_not_finish_falls_silent(fake_clock, monkeypatch, trouble):
    broken, reached, mended = threading.Event(), threading.Semaphore(0), threading.Event()

    def finder(search):
        if broken.is_set() and not mended.is_set():
            reached.release()
            if trouble == "cannot read":
                raise OperationalError("disk I/O error")
            mended.wait(DEADLINE_SECONDS)
        return []

    monkeypatch.setattr(due, "finders", [finder])
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 0)
    with running():
        wait_until(workers)
        broken.set()
        assert reached.acquire(timeout=DEADLINE_SECONDS)
        fake_clock.advance(SILENCE_SECONDS)
        if trouble == "cannot read":
            assert all(reached.acquire(timeout=DEADLINE_SECONDS) for _ in range(2))
        heard = workers()
        mended.set()

        assert heard == []
        wait_until(workers)


def test_a_busy_loop_writes_no_more_often_than_an_idle_one(django_assert_num_queries, monkeypatch):
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 3600)
    writer = heartbeats.Writer()
    writer.beat()

    with django_assert_num_queries(0):
        writer.beat()


def test_a_killed_worker_is_missed_at_once_where_that_can_be_proved(mortal_world):
    heartbeats.Writer().beat()
    mortal_world.generation += 1

    assert workers() == []
    mortal_world.proves_death = False  # As it looks from another host.
    assert workers() == ["process-0"]
    mortal_world.advance(SILENCE_SECONDS)
    assert workers() == []


def test_a_new_worker_clears_away_only_the_silent(mortal_world):
    for _ in range(3):
        heartbeats.Writer().beat()
        mortal_world.generation += 1
        mortal_world.advance(SILENCE_SECONDS / 2)

    assert {each.worker for each in Heartbeat.objects.all()} == {"process-1", "process-2"}


def test_a_heartbeat_that_cannot_be_written_is_logged_and_stops_nothing(caplog):
    def refuse(*query):
        raise OperationalError("database or disk is full")

    writer = heartbeats.Writer()
    with connection.execute_wrapper(refuse):
        writer.beat()
        writer.stop()

    assert "disk is full" in caplog.text
