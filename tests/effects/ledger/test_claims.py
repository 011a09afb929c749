"""One sender, and authority before every send."""

import pytest

import effects
from effects import NotSent, ProbeStatus, registry
from effects.ledger import pauses
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate, answering, execute, raising
from tests.racing import together

pytestmark = pytest.mark.django_db(transaction=True)


def allowing(*answers):
    remaining = list(answers)
    return lambda arguments, idempotency_key: remaining.pop(0) if remaining else False


def test_a_rival_is_told_in_progress():
    provider = FakeProvider()
    gate = Gate(provider.send)
    with gate.holding(lambda: execute(provider.contract(), gate)):
        rival = execute(provider.contract(), provider.send)
    assert (rival.status, rival.in_progress, rival.duplicate_suppressed) == (
        "dispatched",
        True,
        True,
    )
    assert rig.calls(provider) == ["send"]


def test_threads_that_start_together_make_one_call():
    provider = FakeProvider(keys=False)
    results = together(*[lambda: execute(provider.contract(), provider.send)] * 8)
    assert sorted(result.duplicate_suppressed for result in results) == [False] + [True] * 7
    assert rig.calls(provider) == ["send"]


def test_a_guard_that_raises_refuses():
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send, guard=raising(KeyError("limit")))
    result = execute(provider.contract(), provider.send)
    assert (result.status, provider.requests) == ("rejected", [])
    assert "KeyError" in result.error


def test_a_guard_that_is_missing_refuses(fake_clock):
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send, guard=allowing(True, True, True))
    execute(provider.contract(), raising(NotSent()))
    registry.guards.pop("fake@1")
    rig.work(fake_clock, 60)
    assert (rig.operation().reason, provider.requests) == ("not_authorised", [])


def test_lapsed_authority_stops_a_resend_but_settles_nothing():
    provider = FakeProvider(lookup="lagging")
    provider.inject("after-commit-before-ack")
    effects.register(provider.contract(), provider.send, guard=allowing(True))
    result = execute(provider.contract(), provider.send)
    assert (result.status, rig.calls(provider)) == ("outcome_unknown", ["send", "probe"])


def test_a_fence_needs_no_authority():
    provider = FakeProvider(fence=True)
    provider.inject("before-commit")
    effects.register(provider.contract(), provider.send, guard=allowing(True))
    result = execute(provider.contract(), provider.send)
    assert (result.status, rig.calls(provider)) == ("rejected", ["send", "probe", "fence"])


def test_proved_absence_without_authority_rejects():
    provider = FakeProvider()
    provider.inject("before-commit")
    contract = provider.contract(outcome_probe=answering(ProbeStatus.NOT_COMMITTED))
    effects.register(contract, provider.send, guard=allowing(True))
    result = execute(contract, provider.send)
    assert (result.status, result.reason, provider.count()) == ("rejected", "not_authorised", 0)


def test_a_guard_is_asked_for_each_item_of_a_batch_in_its_turn():
    provider = FakeProvider()
    effects.register(
        provider.contract(),
        provider.send,
        guard=lambda arguments, idempotency_key: provider.count() < 2,
    )
    results = rig.execute_many(provider.contract(), provider.send, "abc")
    assert [result.status for result in results] == ["confirmed", "confirmed", "rejected"]
    assert not any(result.duplicate_suppressed for result in results)


def test_a_pause_between_the_claim_and_the_send_loses_nothing(fake_clock):
    provider = FakeProvider(keys=False)
    effects.register(provider.contract(max_attempts=1), provider.send)
    send = rig.begin(provider.contract(), provider.send)
    pauses.pause(actor="operator")
    send()
    rig.work(fake_clock, 86_400)
    assert (rig.operation().status, provider.requests) == ("prepared", [])
    pauses.resume(actor="operator")
    rig.work()
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)
