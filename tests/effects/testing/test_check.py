import uuid

import httpx
import pytest

from effects import (
    EffectRejected,
    NotSent,
    OutcomeProbeResult,
    ProbeStatus,
    TryLater,
    UsageError,
    seam,
)
from effects.contracts import Referenced, StateFound
from effects.testing import FakeProvider, Fault, Verdict, check_contract
from effects.testing.provider import ProviderError

# No test here has database access, so each also shows that the check opens no ledger.


def batch(reference):
    return {"id": reference, "lines": [{"item": "bolt"}, {"item": "nut"}]}


def check(provider, handler=None, *, options=None, **claims):
    options = {"provider": provider, "arguments": batch, "count": provider.count} | (options or {})
    return check_contract(provider.contract(**claims), handler or provider.send, **options)


def translating(provider, caught, raised):
    def handler(arguments, *, idempotency_key):
        try:
            return provider.send(arguments, idempotency_key=idempotency_key)
        except caught:
            raise raised from None

    return handler


def answering(status):
    return lambda arguments, idempotency_key: OutcomeProbeResult(status, {"arguments": arguments})


@pytest.mark.parametrize("keys", [True, False])
@pytest.mark.parametrize("lookup", ["prompt", "lagging", "none"])
@pytest.mark.parametrize("fence", [True, False])
def test_a_true_contract_holds_under_every_fault(keys, lookup, fence):
    world = seam.world
    report = check(FakeProvider(keys=keys, lookup=lookup, fence=fence, key_lifetime_seconds=9000))
    assert report, str(report)
    assert (report.not_tested, report.faults) == ([], tuple(Fault))
    made = [claim in report.held for claim in ("key_honoured", "probe_absent", "fence")]
    assert made == [keys, lookup != "none", fence]
    assert seam.world is world


@pytest.mark.parametrize(("statuses", "broken"), [({429}, []), ({429, 500}, ["refusal"])])
def test_try_later_must_mean_that_nothing_was_done(statuses, broken):
    provider = FakeProvider()

    def handler(arguments, *, idempotency_key):
        try:
            return provider.send(arguments, idempotency_key=idempotency_key)
        except ProviderError as error:
            if error.status in statuses:
                raise TryLater from None
            raise

    assert check(provider, handler).broken == broken


def test_a_reference_and_a_found_state_are_read_as_the_ledger_reads_them():
    provider = FakeProvider()

    def handler(arguments, *, idempotency_key):
        return Referenced(provider.send(arguments, idempotency_key=idempotency_key), "re_1")

    def probe(arguments, *, idempotency_key):
        status = ProbeStatus.COMMITTED if provider.count(arguments) else ProbeStatus.NOT_COMMITTED
        return StateFound(status, {"arguments": arguments})

    report = check(provider, handler, outcome_probe=probe)
    assert (report.broken, report.not_tested) == ([], [])


def test_a_key_that_the_provider_ignores():
    report = check(FakeProvider(keys=False), provider_idempotency_guaranteed=True)
    assert not report
    assert (report.broken, report.not_tested) == (["key_honoured"], ["key_lifetime"])


@pytest.mark.parametrize("claimed", [86_400, None])
def test_a_key_that_is_forgotten_sooner_than_claimed(claimed):
    report = check(FakeProvider(key_lifetime_seconds=3600), key_lifetime_seconds=claimed)
    assert report.broken == ["key_lifetime"]


@pytest.mark.parametrize(
    ("lookup", "truth"), [("lagging", "existed"), ("prompt", "committed afterwards")]
)
def test_a_probe_that_takes_an_empty_lookup_for_proof(lookup, truth):
    provider = FakeProvider(lookup=lookup)

    def probe(arguments, *, idempotency_key):
        answer = provider.probe(arguments, idempotency_key=idempotency_key)
        return answer if answer.output else OutcomeProbeResult(ProbeStatus.NOT_COMMITTED)

    report = check(provider, outcome_probe=probe)
    assert report.broken == ["probe_absent"]
    assert f"the effect {truth}" in report["probe_absent"].detail


def test_a_probe_that_confirms_anything(fake_provider):
    report = check(fake_provider, outcome_probe=answering(ProbeStatus.COMMITTED))
    assert report.broken == ["probe_committed"]


def test_a_probe_or_fence_that_never_works_is_not_tested(fake_provider):
    def fail(arguments, *, idempotency_key):
        raise RuntimeError("token=abcdef123456")

    report = check(fake_provider, outcome_probe=fail, fence=fail)
    assert report.not_tested == ["fence", "probe_absent", "probe_committed"]
    assert "RuntimeError: token=[secret]" in report["fence"].detail


def test_a_contract_whose_key_changes(fake_provider):
    report = check(fake_provider, provider_idempotency_key=lambda arguments: str(uuid.uuid4()))
    assert report.broken == ["stable_key"]


def test_a_handler_that_makes_its_own_key(fake_provider):
    def handler(arguments, *, idempotency_key):
        return fake_provider.send(arguments, idempotency_key=str(uuid.uuid4()))

    assert check(fake_provider, handler).broken == ["key_honoured", "stable_key"]


def test_a_key_that_two_operations_share(fake_provider):
    report = check(fake_provider, provider_idempotency_key=lambda arguments: "capture")
    assert "same for two operations" in report["stable_key"].detail


@pytest.mark.parametrize("raised", [EffectRejected, NotSent])
def test_a_timeout_taken_for_a_refusal(fake_provider, raised):
    report = check(fake_provider, translating(fake_provider, TimeoutError, raised))
    assert report.broken == ["refusal", "timeout"]


def test_a_500_taken_for_a_refusal(fake_provider):
    handler = translating(fake_provider, ProviderError, EffectRejected)
    assert check(fake_provider, handler).broken == ["refusal"]


def test_an_error_taken_for_a_result(fake_provider):
    def handler(arguments, *, idempotency_key):
        try:
            return fake_provider.send(arguments, idempotency_key=idempotency_key)
        except ProviderError:
            return {"arguments": arguments}

    assert check(fake_provider, handler).broken == ["success"]


def test_a_client_that_retries_without_keys():
    provider = FakeProvider(keys=False)

    def handler(arguments, *, idempotency_key):
        try:
            return provider.send(arguments, idempotency_key=idempotency_key)
        except TimeoutError:
            return provider.send(arguments, idempotency_key=idempotency_key)

    assert check(provider, handler).broken == ["one_send"]


def test_a_fence_that_stops_nothing(fake_provider):
    assert check(fake_provider, fence=answering(ProbeStatus.REFUSED)).broken == ["fence"]


def test_a_postcondition_that_refuses_the_truth(fake_provider):
    report = check(fake_provider, postcondition=lambda arguments, output: output["missing"])
    assert report.broken == ["postcondition"]


def test_an_async_handler_is_awaited(fake_provider):
    async def handler(arguments, *, idempotency_key):
        return fake_provider.send(arguments, idempotency_key=idempotency_key)

    assert "key_honoured" in check(fake_provider, handler).held


def test_an_actions_contract_is_given_a_key(fake_provider):
    report = check(fake_provider, operation_id=None, provider_idempotency_key=None)
    assert (report.broken, report.not_tested) == ([], [])


@pytest.mark.parametrize(
    ("read_seconds", "patience_seconds", "verdict"),
    [(1, 600, Verdict.BROKEN), (600, 0.05, Verdict.NOT_TESTED)],
)
def test_a_real_timeout_is_tried_if_the_handler_has_one(
    fake_provider, fault_proxy, read_seconds, patience_seconds, verdict
):
    def handler(arguments, *, idempotency_key):
        try:
            headers = {"Idempotency-Key": idempotency_key}
            return (
                client.post("/effects", json=arguments, headers=headers).raise_for_status().json()
            )
        except httpx.TimeoutException:
            raise EffectRejected from None

    with fake_provider.serve() as url:
        proxy = fault_proxy(url)
        options = {"provider": proxy, "patience_seconds": patience_seconds}
        with httpx.Client(base_url=proxy.url, timeout=read_seconds, trust_env=False) as client:
            report = check(fake_provider, handler, options=options, outcome_probe=None)
    assert report["timeout"].verdict is verdict
    assert report["key_lifetime"].verdict is Verdict.NOT_TESTED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": FakeProvider()}, "did not go through"),
        ({"provider": "http://127.0.0.1"}, "must be a FakeProvider"),
        ({"count": lambda arguments: 0}, "found 0 effects"),
        ({"count": lambda arguments: []}, "whole number"),
        ({"arguments": lambda reference: {"id": 1}}, "never sent"),
        ({"when": lambda request: False}, "No fault struck"),
    ],
)
def test_a_set_up_that_could_show_nothing_is_refused(fake_provider, options, message):
    with pytest.raises(UsageError, match=message):
        check(fake_provider, options=options)


def test_a_local_contract_is_refused(fake_provider):
    with pytest.raises(UsageError, match="local"):
        check(fake_provider, local=True)
    assert fake_provider.requests == []
