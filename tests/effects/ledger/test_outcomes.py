"""What a sender saw, on time and late."""

import asyncio

import pytest
from django.db import OperationalError

import effects
from effects import EffectPending, EffectRejected, NotSent, ProbeStatus
from effects.desk import resolving
from effects.ledger import outcomes
from effects.ledger.resolutions import Statement
from effects.running import dispatch
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate, answering, execute, raising

pytestmark = pytest.mark.django_db(transaction=True)

STOPPED = Statement("operator", "Not in the statement.", "ticket 1", sender_stopped=True)


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error",
    [
        ValueError("declined"),
        ConnectionRefusedError(),
        ExceptionGroup("several", [EffectRejected(), NotSent()]),
        OSError("\x00\ud800"),
        Unprintable(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_any_other_exception_is_unknown(error):
    contract = FakeProvider(keys=False).contract()
    result = execute(contract, raising(error))
    assert (result.status, result.knowledge, result.attempts) == (
        "outcome_unknown",
        "UNRESOLVED",
        1,
    )
    assert type(error).__name__ in result.error


def test_a_cancelled_async_handler_is_unknown():
    async def handler(arguments, idempotency_key):
        raise asyncio.CancelledError

    assert execute(FakeProvider(keys=False).contract(), handler).status == "outcome_unknown"


def test_a_refusal_is_final_and_is_replayed():
    provider = FakeProvider()
    execute(provider.contract(), raising(EffectRejected("No funds.", reason="funds")))
    result = execute(provider.contract(), provider.send)
    assert (result.knowledge, result.reason, result.error) == (
        "KNOWN_NOT_APPLIED",
        "funds",
        "No funds.",
    )
    assert provider.requests == []


@pytest.mark.parametrize("output", [{"arguments": "other"}, {"raw": b"bytes"}, None])
def test_a_flawed_result_is_never_sent_again_even_with_a_key(output):
    sends = []

    def handler(arguments, idempotency_key):
        sends.append(idempotency_key)
        return output

    contract = FakeProvider(lookup="none").contract()
    results = [execute(contract, handler) for _ in range(2)]
    assert ([result.status for result in results], len(sends)) == (["quarantined"] * 2, 1)
    assert "postcondition" in results[0].error or "cannot be stored" in results[0].error


def test_what_never_leaves_is_rejected_when_the_attempts_run_out(fake_clock):
    contract, refused = FakeProvider(keys=False).contract(max_attempts=3), raising(NotSent())
    effects.register(contract, refused)
    execute(contract, refused)
    for _ in range(3):
        rig.work(fake_clock, 300)
    found = rig.operation()
    assert (found.status, found.reason, found.attempt_count) == ("rejected", "proved_absent", 3)


def test_an_accepted_request_is_not_sent_again_even_with_a_key(fake_clock):
    provider = FakeProvider()
    execute(provider.contract(), raising(EffectPending()))
    fake_clock.advance(600)
    result = execute(provider.contract(), provider.send)
    assert (result.status, result.reason, provider.count()) == ("outcome_unknown", "pending", 0)


@pytest.mark.parametrize(
    ("receipt", "seconds", "status"),
    [(False, 0, "outcome_unknown"), (True, 0, "rejected"), (True, 100, "outcome_unknown")],
)
def test_a_refused_retry_ends_it_only_as_the_receipt_of_a_living_key(
    fake_clock, receipt, seconds, status
):
    errors = [TimeoutError(), EffectRejected(receipt=receipt)]

    def handler(arguments, idempotency_key):
        fake_clock.advance(seconds if len(errors) == 1 else 0)
        raise errors.pop(0)

    result = execute(FakeProvider(key_lifetime_seconds=100).contract(), handler)
    assert (result.status, result.attempts) == (status, 2)


def test_a_refused_retry_ends_it_when_the_first_attempt_never_left():
    errors = [NotSent(), EffectRejected()]

    def handler(arguments, idempotency_key):
        raise errors.pop(0)

    assert execute(FakeProvider(keys=False).contract(), handler).status == "rejected"


def test_a_stalled_worker_that_wakes_after_its_lease_sends_nothing(fake_clock):
    provider = FakeProvider(keys=False)
    contract = provider.contract(outcome_probe=answering(ProbeStatus.NOT_COMMITTED))
    effects.register(contract, provider.send)
    wake = rig.begin(contract, provider.send)
    rig.work(fake_clock, rig.LEASE_SECONDS)
    assert (rig.operation().status, provider.requests) == ("outcome_unknown", [])
    wake()
    assert provider.requests == []
    rig.work()
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)


def test_a_worker_that_stalls_after_its_last_look_is_the_only_sender(fake_clock):
    provider = FakeProvider(keys=False)
    contract = provider.contract(outcome_probe=answering(ProbeStatus.NOT_COMMITTED))
    effects.register(contract, provider.send)
    gate = Gate(provider.send)
    with gate.holding(lambda: execute(contract, gate)):
        rig.work(fake_clock, rig.LEASE_SECONDS)
        assert (rig.operation().status, provider.requests) == ("outcome_unknown", [])
        rig.work(fake_clock, 3600)
        assert (rig.operation().status, provider.requests) == ("quarantined", [])
    assert (rig.operation().status, provider.count(), rig.incidents()) == ("confirmed", 1, [])


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        (TimeoutError(), []),
        (EffectRejected(), []),
        (EffectRejected(receipt=True), ["contradicting_evidence"]),
    ],
)
def test_a_confirmation_survives_the_failure_of_an_older_attempt(fake_clock, late, expected):
    provider = FakeProvider()
    gate = Gate(raising(late))
    with gate.holding(lambda: execute(provider.contract(), gate)):
        fake_clock.advance(rig.LEASE_SECONDS)
        confirmed = execute(provider.contract(), provider.send)
    found = rig.operation()
    assert (found.status, found.output_value) == ("confirmed", confirmed.output)
    assert (rig.history()[-1 - len(expected)].type, rig.incidents()) == ("late_outcome", expected)


@pytest.mark.parametrize("accepted_only", [False, True])
def test_a_rejection_stands_against_a_late_success_but_raises_an_incident(
    fake_clock, accepted_only
):
    provider = FakeProvider(keys=False)
    gate = Gate(raising(EffectPending()) if accepted_only else provider.send)
    with gate.holding(lambda: execute(provider.contract(), gate)):
        fake_clock.advance(rig.LEASE_SECONDS)
        resolving.reject("fake:one", STOPPED)
    assert (rig.operation().status, rig.incidents()) == ("rejected", ["contradicting_evidence"])


@pytest.mark.parametrize("retry_is_heard", [True, False])
def test_a_success_from_a_sender_said_to_have_stopped_raises_an_incident(
    fake_clock, retry_is_heard
):
    provider = FakeProvider(keys=False, lookup="none")
    gate = Gate(provider.send)
    with gate.holding(lambda: execute(provider.contract(), gate)):
        fake_clock.advance(rig.LEASE_SECONDS)
        resolving.authorize_retry("fake:one", STOPPED)
        if not retry_is_heard:
            provider.inject("after-commit-before-ack")
        execute(provider.contract(), provider.send)
    assert (rig.operation().status, provider.count(), len(rig.incidents())) == ("confirmed", 2, 1)


def test_an_outcome_outlasts_a_database_that_is_briefly_away(monkeypatch):
    record, failures = outcomes.record, [OperationalError(), OperationalError()]

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return record(*arguments)

    monkeypatch.setattr(outcomes, "record", flaky)
    monkeypatch.setattr(dispatch, "RECORD_WAITS_SECONDS", (0, 0))
    provider = FakeProvider(keys=False, lookup="none")
    assert execute(provider.contract(), provider.send).status == "confirmed"
    assert rig.calls(provider) == ["send"]
