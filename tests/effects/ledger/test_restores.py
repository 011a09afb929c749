"""A send made straight to the provider stands for one that the restored ledger has forgotten."""

from datetime import timedelta

import pytest

import effects
from effects import InvalidInput, NotSent, ProbeStatus
from effects.ledger import claims, pauses, restores
from effects.ledger.restores import Gap
from effects.ledger.values import Request
from effects.registry import Registration
from effects.testing import FakeProvider
from tests.effects.rig import answering, begin, calls, execute, operation, raising, work

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = 3600
DAY = 24 * HOUR
PROVIDERS = {
    "keyed": {"lookup": "none"},
    "lookup only": {"keys": False},
    "bare": {"keys": False, "lookup": "none"},
}


def restore(clock, *, age_seconds=DAY, stopped=False):
    gap = Gap(clock.now() - timedelta(seconds=age_seconds), stopped)
    return restores.record_restore(gap, doubt_seconds=DAY, actor="operator")


def resume():
    pauses.resume(actor="operator")


def send_unrecorded(provider):
    provider.send({"id": "one"}, idempotency_key="fake:one")


def prepare(contract, provider):
    claims.prepare(Registration(contract, provider.send), [Request.of(contract, {"id": "one"})])


def never_left(contract, provider):
    execute(contract, raising(NotSent("The connection was refused.")))


def in_flight(contract, provider):
    begin(contract, provider.send)


def not_yet_asked_for(contract, provider):
    pass


@pytest.mark.parametrize("in_the_backup", [prepare, never_left, in_flight, not_yet_asked_for])
@pytest.mark.parametrize(
    ("kind", "was_sent", "status", "count"),
    [
        ("keyed", True, "confirmed", 1),
        ("keyed", False, "confirmed", 1),
        ("lookup only", True, "confirmed", 1),
        ("lookup only", False, "quarantined", 0),
        ("bare", True, "quarantined", 1),
        ("bare", False, "quarantined", 0),
    ],
)
def test_nothing_is_applied_twice(fake_clock, in_the_backup, kind, was_sent, status, count):
    provider = FakeProvider(**PROVIDERS[kind])
    contract = provider.contract()
    effects.register(contract, provider.send)
    in_the_backup(contract, provider)
    if was_sent:
        send_unrecorded(provider)
    fake_clock.advance(60)

    restore(fake_clock, age_seconds=60)
    work(fake_clock)
    assert calls(provider).count("send") == was_sent
    resume()
    execute(contract, provider.send)
    work(fake_clock, 2 * HOUR)

    assert (operation().status, provider.count()) == (status, count)


@pytest.mark.parametrize(("age", "status"), [(HOUR / 2, "confirmed"), (2 * HOUR, "quarantined")])
def test_a_keys_lifetime_is_counted_from_the_backup(fake_clock, age, status):
    provider = FakeProvider(lookup="none", key_lifetime_seconds=HOUR)
    send_unrecorded(provider)
    fake_clock.advance(age)
    restore(fake_clock, age_seconds=age)
    resume()

    assert execute(provider.contract(), provider.send).status == status
    assert provider.count() == 1


def test_new_work_with_a_lasting_key_goes_out_however_old_the_backup(fake_clock):
    provider = FakeProvider(fence=True)
    restore(fake_clock, age_seconds=30 * DAY)
    resume()

    assert execute(provider.contract(max_attempts=1), provider.send).status == "confirmed"
    assert calls(provider) == ["probe", "send"]


@pytest.mark.parametrize(("stopped", "count"), [(False, 0), (True, 1)])
def test_absence_is_proof_only_once_the_old_senders_have_stopped(fake_clock, stopped, count):
    provider = FakeProvider(keys=False)
    contract = provider.contract(outcome_probe=answering(ProbeStatus.NOT_COMMITTED))
    restore(fake_clock, stopped=stopped)
    resume()

    execute(contract, provider.send)

    assert provider.count() == count


def test_the_doubt_lasts_a_day_from_the_end_of_the_pause(fake_clock):
    provider = FakeProvider(**PROVIDERS["bare"])
    pauses.pause(actor="operator")
    resume()
    restore(fake_clock)
    fake_clock.advance(7 * DAY)
    resume()

    fake_clock.advance(DAY - 1)
    within = execute(provider.contract(), provider.send, id="within")
    fake_clock.advance(1)
    after = execute(provider.contract(), provider.send, id="after")

    assert (within.status, after.status, provider.count()) == ("quarantined", "confirmed", 1)


def test_what_was_final_in_the_backup_is_still_replayed(fake_clock, fake_provider):
    execute(fake_provider.contract(), fake_provider.send)

    assert restore(fake_clock) == 0
    assert execute(fake_provider.contract(), fake_provider.send).duplicate_suppressed
    assert calls(fake_provider) == ["send"]


def test_a_local_effect_went_back_with_the_ledger_and_is_not_doubted(fake_clock):
    provider = FakeProvider(**PROVIDERS["bare"])
    restore(fake_clock)
    resume()

    assert execute(provider.contract(local=True), provider.send).status == "confirmed"


def test_a_backup_from_the_future_is_refused(fake_clock):
    with pytest.raises(InvalidInput, match="in the future"):
        restore(fake_clock, age_seconds=-1)
