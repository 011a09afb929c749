"""The check that runs after a send is claimed and before it leaves."""

import pytest

from effects import EffectRejected, registry
from effects.ledger import pauses
from effects.registry import Registration
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate, raising

pytestmark = pytest.mark.django_db(transaction=True)

STALE = EffectRejected("The bank account has changed.", True, reason="stale")


def queue(precheck, timeout=None, **contract):
    """Queue a send whose precheck is `precheck`, which takes a handler's parameters."""
    provider = FakeProvider(lookup="none")
    registration = Registration(
        provider.contract(**contract),
        provider.send,
        handler_timeout_seconds=timeout,
        precheck=lambda arguments: precheck(arguments, None),
    )
    registry.add(registration)
    rig.queue(registration.contract, provider.send, ["one"])
    return provider


def failing(*errors):
    """Raise each error in turn, passing where it is None, and pass from then on."""
    left = list(errors)

    def precheck(arguments, idempotency_key):
        if left and (error := left.pop(0)):
            raise error

    return precheck


@pytest.mark.parametrize("local", [False, True])
def test_a_refusal_ends_an_operation_that_is_not_in_doubt(local):
    provider = queue(raising(STALE), local=local)
    rig.work()
    operation = rig.operation()
    assert (operation.status, operation.reason, provider.requests) == ("rejected", "stale", [])


def test_a_refusal_after_an_attempt_in_doubt_only_stops_resends(fake_clock):
    provider = queue(failing(None, STALE))
    provider.inject("after-commit-before-ack")
    for _ in range(4):
        rig.work(fake_clock, 60)
    assert (rig.operation().status, rig.calls(provider)) == ("quarantined", ["send"])


def test_any_other_error_delays_the_send_and_uses_up_no_attempt(fake_clock):
    provider = queue(failing(TimeoutError()), max_attempts=1)
    rig.work()
    assert (rig.operation().status, provider.requests) == ("prepared", [])
    rig.work(fake_clock, 60)
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)


def test_a_precheck_that_hangs_leaves_no_doubt():
    gate = Gate(failing())
    provider = queue(gate, timeout=0.05)
    rig.work()
    gate.reached()
    gate.opened.set()
    gate.threads[0].join()
    assert (rig.operation().status, provider.requests) == ("prepared", [])


def test_a_pause_that_begins_during_the_precheck_holds_the_send():
    gate = Gate(failing())
    provider = queue(gate)
    with gate.holding(rig.work):
        pauses.pause(actor="operator", reason="Checking.")
    assert (rig.operation().status, provider.requests) == ("prepared", [])
