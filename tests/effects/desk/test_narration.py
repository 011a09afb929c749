import pytest

from effects.desk import narration, resolving
from effects.models import Event
from tests.effects.desk.scenes import STOPPED, Scene, history, work

pytestmark = pytest.mark.django_db(transaction=True)


def told():
    lines = map(narration.narrate, history())
    return [(line.tone, line.sentence) for line in lines if not line.routine]


def test_a_lost_reply_that_a_probe_settles():
    Scene(lookup="prompt").lose(committed=True)
    assert told() == [
        ("info", "Recorded in the ledger."),
        ("info", "Attempt 1 began."),
        ("warn", "Attempt 1: no answer came that says what happened. The outcome is unknown."),
        ("good", "Counterfoil probed the provider: it was applied."),
        ("good", "Applied: a probe of the provider says so."),
    ]


@pytest.mark.parametrize("body", ["{", "[]", '{"actor": null, "data": {}}'])
def test_a_damaged_event_is_told_as_such(body):
    line = narration.narrate(Event(type="probed", body=body))
    assert (line.tone, line.sentence) == ("bad", "An event that cannot be read (probed).")


def test_a_silent_sender_and_an_operators_retry(fake_clock):
    Scene().claim()
    fake_clock.advance(31)
    work()
    resolving.authorize_retry("one", STOPPED)
    work()
    assert [tone for tone, _ in told()] == ["info", "info", "warn", "bad", "info", "info", "good"]
    [retry] = [narration.narrate(each) for each in history() if each.type == "retry_authorised"]
    assert retry.sentence == "operator authorised a retry."
    assert retry.detail == (
        "“Killed the process.” Evidence: TICKET-7. Stated that every sender had stopped."
    )
