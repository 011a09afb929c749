"""A process dies at each commit in turn, and a worker takes over unasked."""

import pytest

import effects
from effects import OutcomeProbeResult, ProbeStatus
from effects.models import Operation
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Crash, execute

pytestmark = pytest.mark.django_db(transaction=True)


def with_keys():
    provider = FakeProvider(lookup="none")
    return provider, provider.contract()


def with_proof():
    provider = FakeProvider(keys=False)

    def probe(arguments, idempotency_key):
        answer = provider.probe(arguments, idempotency_key=idempotency_key)
        return answer if answer.output else OutcomeProbeResult(ProbeStatus.NOT_COMMITTED)

    return provider, provider.contract(outcome_probe=probe)


def with_neither():
    provider = FakeProvider(keys=False, lookup="none")
    return provider, provider.contract()


def crash(world, point, provider, contract):
    effects.register(contract, provider.send)
    world.die(*point)
    with pytest.raises(Crash):
        execute(contract, provider.send)


def test_a_crash_before_the_claim_leaves_nothing(mortal_world):
    provider, contract = with_neither()
    crash(mortal_world, ("before", "claim"), provider, contract)
    assert (Operation.objects.count(), rig.history(), provider.requests) == (0, [], [])


@pytest.mark.parametrize(
    ("point", "kind", "status", "count"),
    [
        (("after", "claim"), with_keys, "confirmed", 1),
        (("after", "claim"), with_proof, "confirmed", 1),
        (("after", "claim"), with_neither, "quarantined", 0),
        (("before", "outcome"), with_keys, "confirmed", 1),
        (("before", "outcome"), with_proof, "confirmed", 1),
        (("before", "outcome"), with_neither, "quarantined", 1),
        (("after", "outcome"), with_neither, "confirmed", 1),
    ],
)
def test_a_crash_in_the_first_send(mortal_world, point, kind, status, count):
    provider, contract = kind()
    crash(mortal_world, point, provider, contract)
    rig.work()
    assert (rig.operation().status, provider.count()) == (status, count)


@pytest.mark.parametrize("fault", ["before-commit", "after-commit-before-ack"])
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("commit", [("outcome", 1), ("claim", 2), ("answer", 1)], ids=str)
def test_a_crash_in_recovery_still_ends_in_one_effect(mortal_world, fault, when, commit):
    provider, contract = with_proof()
    provider.inject(fault)
    crash(mortal_world, (when, *commit), provider, contract)
    rig.work(mortal_world, 5)
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)


def test_a_crash_before_a_fences_answer_is_recorded_fences_again(mortal_world):
    provider = FakeProvider(keys=False, lookup="none", fence=True)
    provider.inject("before-commit")
    crash(mortal_world, ("before", "answer"), provider, provider.contract())
    rig.work()
    assert (rig.operation().status, rig.calls(provider)) == ("rejected", ["send", "fence", "fence"])


def test_without_proof_of_death_absence_never_allows_a_resend(mortal_world):
    mortal_world.proves_death = False
    provider, contract = with_proof()
    crash(mortal_world, ("after", "claim"), provider, contract)
    rig.work(mortal_world, rig.LEASE_SECONDS - 1)
    assert rig.operation().status == "dispatched"
    rig.work(mortal_world, 1)
    assert rig.operation().status == "outcome_unknown"
    rig.work(mortal_world, 3600)
    assert (rig.operation().status, provider.count()) == ("quarantined", 0)
