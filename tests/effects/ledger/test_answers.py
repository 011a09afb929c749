"""Looking before resending: probes, fences and the deadline."""

import pytest

import effects
from effects import EffectRejected, OutcomeProbeResult, ProbeStatus, UnknownOutcomePolicy
from effects.testing.provider import FakeProvider, ProviderError
from tests.effects import rig
from tests.effects.rig import Gate, answering, execute, raising
from tests.racing import together

pytestmark = pytest.mark.django_db(transaction=True)


def lose_a_send(provider, contract, fault="before-commit"):
    """Leave the operation unknown, with no recovery pass."""
    provider.inject(fault)
    effects.register(contract, provider.send)
    assert rig.begin(contract, provider.send)().status == "outcome_unknown"


def test_a_search_that_lags_30_seconds_gives_unknown_then_confirmed_with_no_resend(fake_clock):
    provider = FakeProvider(keys=False, lookup="lagging", lag_seconds=30)
    lose_a_send(provider, provider.contract(), "after-commit-before-ack")
    statuses = []
    for _ in range(3):
        rig.work(fake_clock, 9)
        statuses.append(rig.operation().status)
    assert statuses == ["outcome_unknown"] * 3
    rig.work(fake_clock, 30)
    assert (rig.operation().status, rig.calls(provider).count("send")) == ("confirmed", 1)


@pytest.mark.parametrize(
    "probe",
    [
        raising(OSError()),
        raising(EffectRejected(receipt=True)),
        answering("no such status"),
        lambda arguments, idempotency_key: None,
        lambda arguments, idempotency_key: ProbeStatus.NOT_COMMITTED,
    ],
)
def test_a_probe_that_fails_or_talks_nonsense_proves_nothing(probe):
    provider = FakeProvider(keys=False)
    provider.inject("after-commit-before-ack")
    result = execute(provider.contract(outcome_probe=probe), provider.send)
    assert (result.status, provider.count()) == ("outcome_unknown", 1)


def test_proved_absence_allows_a_resend_without_a_key():
    provider = FakeProvider(keys=False)
    provider.inject("before-commit")
    contract = provider.contract(outcome_probe=answering(ProbeStatus.NOT_COMMITTED))
    result = execute(contract, provider.send)
    assert (result.status, result.attempts, provider.count()) == ("confirmed", 2, 1)


def test_absence_seen_by_a_probe_that_began_while_the_sender_lived_is_not_proof(fake_clock):
    provider = FakeProvider(keys=False)
    provider.inject("after-commit-before-ack")
    probe, send = Gate(answering(ProbeStatus.NOT_COMMITTED), after=True), Gate(provider.send)
    contract = provider.contract(outcome_probe=probe)
    with send.holding(rig.begin(contract, send)) as sender:
        fake_clock.advance(rig.LEASE_SECONDS)
        with probe.holding(lambda: execute(contract, provider.send)):
            send.opened.set()
            sender.result()
    assert (rig.operation().status, provider.count()) == ("outcome_unknown", 1)


def test_a_slow_probe_cannot_unlock_a_later_attempt(fake_clock):
    provider = FakeProvider(keys=False)
    absent = answering(ProbeStatus.NOT_COMMITTED)
    slow = Gate(absent, after=True)
    lose_a_send(provider, provider.contract())
    with slow.holding(lambda: execute(provider.contract(outcome_probe=slow), provider.send)):
        fake_clock.advance(rig.LEASE_SECONDS)
        provider.inject("after-commit-before-ack")
        assert execute(provider.contract(outcome_probe=absent), provider.send).attempts == 2
    assert (rig.operation().status, provider.count()) == ("outcome_unknown", 1)
    assert rig.history()[-1].data["stale"] is True


def test_of_two_recoverers_one_acts_and_the_other_is_told_in_progress():
    provider = FakeProvider(keys=False)
    probe = Gate(answering(ProbeStatus.NOT_COMMITTED))
    contract = provider.contract(outcome_probe=probe)
    lose_a_send(provider, contract)
    with probe.holding(lambda: execute(contract, provider.send)):
        rival = execute(contract, provider.send)
    assert (rival.status, rival.in_progress, len(probe.threads)) == ("reconciling", True, 1)
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)


def test_recoverers_that_start_together_resend_once(fake_clock):
    provider = FakeProvider(keys=False)
    lose_a_send(provider, provider.contract(outcome_probe=answering(ProbeStatus.NOT_COMMITTED)))
    fake_clock.advance(10)
    together(*[rig.work] * 4)
    assert (rig.operation().attempt_count, provider.count()) == (2, 1)


@pytest.mark.parametrize(
    ("older", "expected"),
    [(ProbeStatus.NOT_COMMITTED, []), (ProbeStatus.REFUSED, ["contradicting_evidence"])],
)
def test_a_final_status_survives_older_evidence(fake_clock, older, expected):
    provider = FakeProvider(keys=False)
    lose_a_send(provider, provider.contract(), "after-commit-before-ack")
    slow = Gate(answering(older))
    with slow.holding(lambda: execute(provider.contract(outcome_probe=slow), provider.send)):
        rig.work(fake_clock, rig.LEASE_SECONDS)
    assert (rig.operation().status, provider.count(), rig.incidents()) == ("confirmed", 1, expected)


def test_any_effect_found_after_a_rejection_raises_an_incident(fake_clock):
    provider = FakeProvider(keys=False, fence=True)
    lose_a_send(provider, provider.contract())
    slow = Gate(answering(ProbeStatus.COMMITTED, {"arguments": "another amount"}))
    with slow.holding(lambda: execute(provider.contract(outcome_probe=slow), provider.send)):
        rig.work(fake_clock, rig.LEASE_SECONDS)
    assert (rig.operation().status, rig.incidents()) == ("rejected", ["contradicting_evidence"])


def test_a_found_effect_that_fails_the_postcondition_is_quarantined_with_the_cause():
    provider = FakeProvider()
    provider.inject("after-commit-before-ack")
    probe = answering(ProbeStatus.COMMITTED, {"arguments": "another amount"})
    result = execute(provider.contract(outcome_probe=probe), provider.send)
    assert (result.status, result.reason, result.attempts) == (
        "quarantined",
        "postcondition_failed",
        1,
    )
    assert result.evidence == {"result": {"arguments": "another amount"}}


def test_a_late_refusal_does_not_explain_away_an_effect_that_was_seen(fake_clock):
    contract = FakeProvider().contract(outcome_probe=answering(ProbeStatus.COMMITTED, {}))
    gate = Gate(raising(EffectRejected()))
    with gate.holding(rig.begin(contract, gate)):
        fake_clock.advance(rig.LEASE_SECONDS)
        execute(contract, gate)
    assert rig.operation().status == "quarantined"


@pytest.mark.parametrize("evidence", [None, {}, {"reason": "stale", "detail": "It changed."}])
def test_a_receipt_found_by_the_probe_rejects(evidence):
    def probe(arguments, idempotency_key):
        return OutcomeProbeResult(ProbeStatus.REFUSED, evidence=evidence)

    result = execute(FakeProvider().contract(outcome_probe=probe), raising(TimeoutError()))
    assert (result.status, result.reason) == ("rejected", "stale" if evidence else "refused")


@pytest.mark.parametrize(
    ("fault", "status", "count"),
    [("after-commit-before-ack", "confirmed", 1), ("late-commit", "rejected", 0)],
)
def test_a_fence_settles_it_either_way(fake_clock, fault, status, count):
    provider = FakeProvider(keys=False, lookup="none", fence=True)
    provider.inject(fault)
    result = execute(provider.contract(), provider.send)
    fake_clock.advance(86_400)
    assert (result.status, provider.count()) == (status, count)


@pytest.mark.parametrize("answer", [ProbeStatus.REFUSED, ProbeStatus.NOT_COMMITTED])
def test_a_fence_after_the_keys_lifetime_proves_nothing(fake_clock, answer):
    provider = FakeProvider(lookup="none", key_lifetime_seconds=3600)
    lose_a_send(provider, provider.contract(fence=answering(answer)), "after-commit-before-ack")
    rig.work(fake_clock, 3600)
    assert "fenced" in [event.type for event in rig.history()]
    assert (rig.operation().status, provider.count()) == ("quarantined", 1)


@pytest.mark.parametrize(("seconds", "status"), [(69, "confirmed"), (70, "quarantined")])
def test_a_keyed_resend_must_be_able_to_finish_within_the_keys_lifetime(
    fake_clock, seconds, status
):
    provider = FakeProvider(lookup="none", key_lifetime_seconds=70 + rig.LEASE_SECONDS)
    lose_a_send(provider, provider.contract(), "after-commit-before-ack")
    rig.work(fake_clock, seconds)
    assert (rig.operation().status, provider.count()) == (status, 1)


def test_retry_after_holds_back_the_worker_and_callers_alike(fake_clock):
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send)
    execute(provider.contract(), raising(ProviderError(429, retry_after=120)))
    rig.work(fake_clock, 119)
    execute(provider.contract(), provider.send)
    assert provider.requests == []
    rig.work(fake_clock, 1)
    assert rig.calls(provider) == ["probe", "send"]


def test_quarantine_stops_sending_but_not_looking(fake_clock):
    provider = FakeProvider(lookup="lagging", lag_seconds=7200)
    lose_a_send(provider, provider.contract(), "after-commit-before-ack")
    rig.work(fake_clock, 3600)
    assert rig.operation().status == "quarantined"
    rig.work(fake_clock, 3600)
    assert (rig.operation().status, rig.calls(provider).count("send")) == ("confirmed", 1)


def test_a_contract_may_keep_it_unknown_past_the_deadline(fake_clock):
    provider = FakeProvider()
    lose_a_send(provider, provider.contract(unknown_outcome=UnknownOutcomePolicy.KEEP_UNKNOWN))
    for _ in range(3):
        rig.work(fake_clock, 3600)
    assert (rig.operation().status, rig.calls(provider)) == (
        "outcome_unknown",
        ["send", "probe", "probe", "probe"],
    )
