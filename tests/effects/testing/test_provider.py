import pytest

from effects import EffectExecutor, EffectRejected, EffectStatus, ProbeStatus
from effects.testing import FakeProvider, Fault

ORDER = {"id": 1, "lines": [{"item": "bolt"}, {"item": "nut"}]}

pytestmark = pytest.mark.usefixtures("fake_clock")


def send(provider, arguments=ORDER):
    return provider.send(arguments, idempotency_key="key")


def probe(provider):
    return provider.probe(ORDER, idempotency_key="key").status


def test_a_key_is_honoured_until_its_lifetime_ends(fake_clock):
    provider = FakeProvider(key_lifetime_seconds=100)
    first = send(provider)
    fake_clock.advance(99)
    assert send(provider) == first
    fake_clock.advance(1)
    assert send(provider) != first
    assert provider.count(ORDER) == 2


def test_a_key_is_not_for_another_request(fake_provider):
    send(fake_provider)
    with pytest.raises(EffectRejected, match="another request"):
        send(fake_provider, {"id": 2})
    assert fake_provider.count() == 1


def test_a_lagging_lookup_finds_nothing_at_first(fake_clock):
    provider = FakeProvider(lookup="lagging", lag_seconds=5)
    send(provider)
    assert probe(provider) is ProbeStatus.UNKNOWN
    fake_clock.advance(5)
    assert probe(provider) is ProbeStatus.COMMITTED


def test_a_fence_stops_a_request_that_is_on_its_way():
    provider = FakeProvider(keys=False, fence=True)
    provider.inject("late-commit")
    with pytest.raises(TimeoutError):
        send(provider)
    assert provider.fence(ORDER, idempotency_key="key").status is ProbeStatus.REFUSED
    provider.release()
    assert (provider.count(), probe(provider)) == (0, ProbeStatus.REFUSED)


def test_a_late_commit_meets_the_keys_as_they_were_when_it_was_due(fake_clock):
    provider = FakeProvider(key_lifetime_seconds=100)
    provider.inject("late-commit", seconds=50)
    with pytest.raises(TimeoutError):
        send(provider)
    send(provider)
    fake_clock.advance(1000)
    assert provider.count() == 1


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("fault", Fault)
def test_the_ledger_commits_once_under_each_fault(fault, fake_provider, fake_clock):
    fake_provider.inject(fault)
    for _ in range(3):
        result = EffectExecutor().execute(
            contract=fake_provider.contract(), arguments=ORDER, handler=fake_provider.send
        )
        fake_provider.clear()
        fake_clock.advance(60)
    fake_provider.release()
    partial = fault is Fault.HALF_BATCH
    assert result.status is (EffectStatus.QUARANTINED if partial else EffectStatus.CONFIRMED)
    assert (set(fake_provider.struck), fake_provider.count()) == ({fault}, 1)
