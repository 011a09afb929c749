import threading

import pytest

import effects
from effects import events, seam
from effects.ledger import claims
from effects.ledger.values import Request
from effects.registry import Registration
from effects.running import leases
from effects.running.dispatch import Dispatcher
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _eager_renewal(fake_clock, monkeypatch):
    fake_clock.renews_leases = True
    monkeypatch.setattr(leases, "RENEWALS_PER_LEASE", 1000)
    yield
    # The keeper works in order, so once it has reached this hold it has left the database.
    reached = threading.Event()
    monkeypatch.setattr(claims, "renew", lambda *arguments: reached.set())
    with leases.renewing([], 1):
        assert reached.wait(DEADLINE_SECONDS)


def outlive_the_lease(clock):
    for _ in range(3):
        clock.advance(rig.LEASE_SECONDS - 1)
        wait_until(lambda: (rig.operation().lease_until - clock.now()).total_seconds() > 1)


def test_a_living_sender_keeps_its_claim_beyond_the_lease(fake_clock):
    provider = FakeProvider()
    gate = Gate(provider.send)
    effects.register(provider.contract(), provider.send)
    with gate.holding(lambda: rig.execute(provider.contract(), gate)):
        outlive_the_lease(fake_clock)
        rig.work()
        assert rig.execute(provider.contract(), provider.send).in_progress
    assert (rig.operation().status, rig.calls(provider)) == ("confirmed", ["send"])


@pytest.mark.postgresql
def test_a_lease_whose_operation_is_locked_elsewhere_holds_up_no_other(fake_clock, monkeypatch):
    monkeypatch.setattr(leases, "LOCK_WAIT_SHARE", 1 / 3000)
    contract = FakeProvider().contract()
    requests = [Request.of(contract, {"id": name}) for name in ("locked", "one")]
    locked, free = Dispatcher(Registration(contract, print), rig.LEASE_SECONDS).begin(requests)
    with seam.commit("frozen"):
        seam.lock([events.stream_of("fake:locked")])
        with (
            leases.renewing([locked.claim], rig.LEASE_SECONDS),
            leases.renewing([free.claim], rig.LEASE_SECONDS),
        ):
            outlive_the_lease(fake_clock)
        assert not rig.operation("locked").leased_at(fake_clock.now())


def test_a_renewal_that_fails_is_not_the_last(fake_clock, monkeypatch):
    renew, errors = claims.renew, [RuntimeError()]

    def flaky(*arguments):
        if errors:
            raise errors.pop()
        renew(*arguments)

    monkeypatch.setattr(claims, "renew", flaky)
    provider = FakeProvider()
    gate = Gate(provider.send)
    with gate.holding(lambda: rig.execute(provider.contract(), gate)):
        outlive_the_lease(fake_clock)
    assert errors == []


def test_a_sender_that_was_overtaken_cannot_renew_its_successors_lease(fake_clock):
    provider = FakeProvider(lookup="none")
    registration = effects.registry.Registration(provider.contract(), provider.send)
    request = claims.Request.of(provider.contract(), {"id": "one"})
    [first] = Dispatcher(registration, rig.LEASE_SECONDS).begin([request])
    fake_clock.advance(rig.LEASE_SECONDS)
    [second] = Dispatcher(registration, rig.LEASE_SECONDS).begin([request])
    claims.renew([first.claim], 9999)
    assert rig.operation().lease_until == second.operation.lease_until
    assert claims.may_still_send(registration, [first.claim, second.claim]) == [False, True]
