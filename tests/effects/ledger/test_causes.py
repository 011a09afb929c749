"""Replies that say more than yes or no: later, a failure inside a success, a reference, a state."""

from dataclasses import replace
from importlib import import_module

import pytest
from django.apps import apps

import effects
from effects import ProbeStatus, TryLater
from effects.contracts import Referenced, StateFound
from effects.desk import narration, next_step, resolving
from effects.errors import ReportsFailure
from effects.models import Operation
from effects.running import calls
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate, execute, raising

pytestmark = pytest.mark.django_db(transaction=True)

FAILURE = 'The reply has "ok": false.'


def story():
    return " ".join(narration.narrate(event).sentence for event in rig.history())


def finding_state(arguments, idempotency_key):
    return StateFound(ProbeStatus.COMMITTED, {"state": "cancelled"})


def setting_state(probe=finding_state):
    contract = FakeProvider(keys=False).contract()
    return replace(contract, outcome_probe=probe, postcondition=None)


def test_try_later_is_sent_again_after_its_retry_after(fake_clock):
    provider = FakeProvider(keys=False)
    contract = provider.contract()
    effects.register(contract, provider.send)
    result = execute(contract, raising(TryLater("Too many requests.", retry_after=60)))
    assert (result.status, result.error) == ("prepared", "Too many requests.")
    rig.work(fake_clock, 59)
    assert provider.requests == []
    rig.work(fake_clock, 1)
    assert (rig.operation().status, rig.calls(provider)) == ("confirmed", ["send"])
    assert "asked for it later" in story()
    assert not any(words in story() for words in ("refused", "never left", "not sent"))


def test_try_later_cannot_put_a_send_off_for_ever(fake_clock):
    execute(FakeProvider(lookup="none").contract(), raising(TryLater(retry_after=1e300)))
    waited = rig.operation().due_at - fake_clock.now()
    assert waited.total_seconds() == calls.MAX_RETRY_AFTER_SECONDS


def test_try_later_uses_up_attempts(fake_clock):
    contract = replace(FakeProvider(keys=False).contract(), max_attempts=2)
    effects.register(contract, raising(TryLater("Busy.")))
    rig.queue(contract, print, ["one"])
    for _ in range(3):
        rig.work(fake_clock, 60)
    operation = rig.operation()
    assert (operation.status, operation.attempt_count) == ("rejected", 2)
    assert "Busy." in operation.error


def test_try_later_leaves_an_earlier_doubt(fake_clock):
    contract = replace(FakeProvider(lookup="none").contract(), max_attempts=2)
    execute(contract, raising(TimeoutError()))
    effects.register(contract, raising(TryLater()))
    rig.work(fake_clock, 60)
    rig.work(fake_clock, 60)
    assert (rig.operation().status, rig.operation().attempt_count) == ("quarantined", 2)


def test_a_reported_failure_is_never_sent_again_and_says_why(fake_clock):
    provider = FakeProvider(lookup="none")
    effects.register(provider.contract(), provider.send)
    assert execute(provider.contract(), raising(ReportsFailure(FAILURE))).knowledge == "UNRESOLVED"
    rig.work(fake_clock, 60)
    operation = rig.operation()
    assert (operation.status, operation.error, provider.requests) == ("quarantined", FAILURE, [])
    assert "reported a failure" in next_step.why_held(operation, fake_clock.now())


@pytest.mark.parametrize("applied", [True, False])
def test_a_probe_may_settle_a_reported_failure_but_allows_no_resend(fake_clock, applied):
    provider = FakeProvider()
    contract = provider.contract()
    effects.register(contract, provider.send)

    def handler(arguments, idempotency_key):
        if applied:
            provider.send(arguments, idempotency_key=idempotency_key)
        raise ReportsFailure(FAILURE)

    execute(contract, handler)
    rig.work(fake_clock, 60)
    assert (rig.operation().status == "confirmed") is applied
    assert rig.operation().attempt_count == 1


def test_a_reported_failure_is_still_the_reason_at_the_deadline(fake_clock):
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send)
    execute(provider.contract(), raising(ReportsFailure(FAILURE)))
    rig.work(fake_clock, 60)
    rig.work(fake_clock, 3600)
    operation = rig.operation()
    assert (operation.status, operation.reason) == ("quarantined", "reports_failure")
    assert operation.error == FAILURE


def test_a_reported_failure_stays_the_reason_after_the_last_fence(fake_clock):
    fences = []

    def fence(arguments, idempotency_key):
        fences.append(idempotency_key)
        raise TimeoutError

    contract = FakeProvider().contract(unknown_outcome=effects.UnknownOutcomePolicy.KEEP_UNKNOWN)
    contract = replace(contract, fence=fence)
    effects.register(contract, raising(ReportsFailure(FAILURE)))
    execute(contract, raising(ReportsFailure(FAILURE)))
    fences.clear()
    for _ in range(3):
        rig.work(fake_clock, 3600)
    operation = rig.operation()
    assert (operation.status, operation.reason) == ("outcome_unknown", "reports_failure")
    assert len(fences) == 1


def test_an_upgrade_does_not_repeat_the_last_fence(fake_clock):
    fences = []

    def fence(arguments, idempotency_key):
        fences.append(arguments["id"])
        raise TimeoutError

    contract = FakeProvider().contract(unknown_outcome=effects.UnknownOutcomePolicy.KEEP_UNKNOWN)
    contract = replace(contract, fence=fence)
    effects.register(contract, raising(TimeoutError()))
    execute(contract, raising(TimeoutError()))
    rig.work(fake_clock, 3600)
    rig.begin(contract, raising(TimeoutError()), "two")
    assert rig.operation().reason == "deadline_passed"

    Operation.objects.update(given_up_at=None)  # As the first release left it.
    import_module("effects.migrations.0003_given_up_at").copy_from_reason(apps, None)

    assert rig.operation("two").given_up_at is None
    fences.clear()
    rig.work(fake_clock, 3600)
    assert fences == ["two"]


def test_a_failure_reported_after_quarantine_becomes_its_reason(fake_clock):
    contract, gate = (
        FakeProvider(keys=False, lookup="none").contract(),
        Gate(raising(ReportsFailure(FAILURE))),
    )
    effects.register(contract, gate)
    with gate.holding(rig.begin(contract, gate)):
        rig.work(fake_clock, rig.LEASE_SECONDS)
        assert rig.operation().reason == "cannot_settle"
    assert (rig.operation().reason, rig.operation().error) == ("reports_failure", FAILURE)


def test_a_failure_that_a_probe_finds_stops_resends(fake_clock):
    provider = FakeProvider(lookup="none")
    contract = replace(provider.contract(), outcome_probe=raising(ReportsFailure(FAILURE)))
    effects.register(contract, provider.send)
    execute(contract, raising(TimeoutError()))
    rig.work(fake_clock, 60)
    operation = rig.operation()
    assert (operation.status, operation.error) == ("outcome_unknown", FAILURE)
    assert provider.requests == []


def test_a_reference_is_kept_beside_the_result():
    result = execute(setting_state(), lambda arguments, idempotency_key: Referenced([1], "re_1"))
    assert (result.output, rig.operation().provider_operation_id) == ([1], "re_1")


def test_a_found_state_confirms_once_the_sender_has_stopped(fake_clock):
    contract, gate = setting_state(), Gate(raising(TimeoutError()))
    effects.register(contract, gate)
    with gate.holding(rig.begin(contract, gate)):
        rig.work(fake_clock, rig.LEASE_SECONDS)
        assert resolving.check("fake:one", actor="operator").status == "outcome_unknown"
    rig.work(fake_clock, 60)
    assert (rig.operation().status, rig.operation().attempt_count) == ("confirmed", 1)


def test_a_state_found_by_a_probe_that_began_too_early_confirms_nothing(fake_clock):
    probe, send = Gate(finding_state), Gate(raising(TimeoutError()))
    contract = setting_state(probe)
    with send.holding(rig.begin(contract, send)):
        fake_clock.advance(rig.LEASE_SECONDS)
        ask = rig.begin(contract, send)
    with probe.holding(ask):
        pass
    assert rig.operation().status == "outcome_unknown"


def test_a_state_found_after_a_refusal_is_no_contradiction(fake_clock):
    probe, send = Gate(finding_state), Gate(raising(effects.EffectRejected()))
    contract = setting_state(probe)
    with send.holding(rig.begin(contract, send)):
        fake_clock.advance(rig.LEASE_SECONDS)
        ask = rig.begin(contract, send)
    with probe.holding(ask):
        pass
    assert (rig.operation().status, rig.incidents()) == ("rejected", [])


def test_a_missing_state_allows_no_resend(fake_clock):
    contract = setting_state(lambda *_, **__: StateFound(ProbeStatus.NOT_COMMITTED))
    effects.register(contract, raising(TimeoutError()))
    execute(contract, raising(TimeoutError()))
    rig.work(fake_clock, 60)
    assert (rig.operation().status, rig.operation().attempt_count) == ("outcome_unknown", 1)
