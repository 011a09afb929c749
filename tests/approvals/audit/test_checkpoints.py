import json
import threading

import pytest
from django.db import connection

from approvals.audit import checkpoints, verification
from approvals.audit.checkpoint_checks import SavedCheckpoint
from approvals.models import Checkpoint, Head, Message
from effects import events, seam
from effects.errors import InvalidInput
from effects.models import Event
from tests.approvals.audit.scenes import problems
from tests.racing import race

pytestmark = pytest.mark.django_db(transaction=True)


def note(stream):
    with seam.commit("note"):
        events.append(stream, "noted", seam.now())


def heads(checkpoint):
    return set(checkpoint.heads.values_list("stream", "sequence"))


def everything_is_pinned():
    report = verification.of_database()
    return (problems(report), report.counts["covered event"]) == ([], Event.objects.count())


def test_a_checkpoint_holds_only_the_streams_that_have_grown():
    assert checkpoints.make() == []
    for stream in "aab":
        note(stream)
    assert heads(*checkpoints.make()) == {("a", 2), ("b", 1)}
    assert checkpoints.make() == []
    note("b")
    assert heads(*checkpoints.make()) == {("b", 2)}
    assert everything_is_pinned()


def test_a_long_backlog_is_signed_in_short_commits(monkeypatch):
    monkeypatch.setattr(checkpoints, "EVENTS_PER_CHECKPOINT", 2)
    for stream in "ababa":
        note(stream)
    assert [each.number for each in checkpoints.make()] == [1, 2, 3]
    assert everything_is_pinned()


def test_rivals_sign_once_between_them():
    note("a")
    race(*[checkpoints.make] * 4)
    assert (Checkpoint.objects.count(), Head.objects.count()) == (1, 1)


@pytest.mark.postgresql
def test_an_event_that_commits_after_a_later_one_is_not_missed(monkeypatch):
    monkeypatch.setattr(checkpoints, "WRITER_WAIT_SECONDS", 0.05)
    written, finish = threading.Event(), threading.Event()

    def slowly():
        with seam.commit("slow"):
            events.append("slow", "noted", seam.now())
            written.set()
            finish.wait(60)
        connection.close()

    writer = threading.Thread(target=slowly)
    writer.start()
    written.wait(60)
    note("quick")
    assert heads(*checkpoints.make()) == {("quick", 1)}
    finish.set()
    writer.join()

    assert ("slow", 1) in heads(*checkpoints.make())
    assert checkpoints.make() == []
    assert everything_is_pinned()


def test_the_worker_signs_at_intervals_and_only_what_is_new(gateway, fake_clock, settings):
    settings.COUNTERFOIL_CHECKPOINT_SECONDS = 600

    def after(seconds):
        fake_clock.advance(seconds)
        gateway.work()
        return Checkpoint.objects.count()

    assert (after(1), after(700), after(7000)) == (0, 1, 1)
    note("a")
    assert (after(599), after(1)) == (1, 2)


def test_a_host_project_without_a_key_is_left_in_peace(gateway, fake_clock, settings):
    settings.COUNTERFOIL_CHECKPOINT_SECONDS = 600
    del settings.COUNTERFOIL_HOME
    fake_clock.advance(7000)
    gateway.work()
    assert not Checkpoint.objects.exists()


def test_the_webhooks_body_serves_as_a_kept_checkpoint(settings):
    settings.COUNTERFOIL_WEBHOOK_URL = "http://127.0.0.1:9/never-called"
    settings.COUNTERFOIL_WEBHOOK_SECRET = "whsec_" + "A" * 32
    note("a")
    checkpoints.make()
    body = Message.objects.get(event_type="audit.checkpoint").body

    assert verification.of_database(saved=[SavedCheckpoint.read(body)]).saved == [1]
    with pytest.raises(InvalidInput, match="signature does not hold"):
        SavedCheckpoint.read(body.replace("null", "1"))
    with pytest.raises(InvalidInput, match="not a checkpoint"):
        SavedCheckpoint.read(json.dumps([body]))


def test_after_a_change_of_key_the_old_one_must_be_named(settings, caplog):
    note("a")
    old = json.loads(checkpoints.make()[0].statement)["key"]
    settings.COUNTERFOIL_AUDIT_KEY = "07" * 32
    note("a")
    checkpoints.make()

    assert "Checkpoint 1 was signed with another key" in caplog.text
    assert "not a trusted one" in problems(verification.of_database())[0]
    assert problems(verification.of_database(trusted=[old])) == []
