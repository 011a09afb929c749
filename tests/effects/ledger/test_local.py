"""A local effect, its claim and its receipt are one commit. A Django group is the effect here."""

import pytest
from django.contrib.auth.models import Group
from django.db import OperationalError

import effects
from effects import EffectRejected, ProbeStatus
from effects.ledger import outcomes, pauses
from effects.models import Operation
from tests.effects import rig
from tests.effects.rig import Crash, execute
from tests.racing import together

pytestmark = pytest.mark.django_db(transaction=True)


def local(**terms):
    return effects.EffectContract("fake", lambda a: f"fake:{a['id']}", **{"local": True, **terms})


def made():
    return Group.objects.filter(name__startswith="made").count()


def make(arguments, idempotency_key):
    return Group.objects.create(name=f"made {made()}").name


def make_then(error):
    def handler(arguments, idempotency_key):
        make(arguments, idempotency_key)
        raise error

    return handler


def test_rivals_wait_for_the_commit_and_replay_it():
    results = together(*[lambda: execute(local(), make)] * 8)
    assert ({result.output for result in results}, made()) == ({"made 0"}, 1)


def test_a_business_refusal_undoes_the_effect_and_is_a_receipt():
    execute(local(), make_then(EffectRejected("Too little.", reason="insufficient")))
    replay = execute(local(), make)
    assert (replay.status, replay.reason, made()) == ("rejected", "insufficient", 0)


def test_an_infrastructure_error_rolls_all_of_it_back():
    with pytest.raises(OperationalError):
        execute(local(), make_then(OperationalError()))
    assert (made(), Operation.objects.count(), rig.history()) == (0, 0, [])
    assert (execute(local(), make).attempts, made()) == (1, 1)


def test_a_receipt_that_cannot_be_written_undoes_the_effect(monkeypatch):
    monkeypatch.setattr(outcomes, "record", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        execute(local(), make)
    assert (made(), Operation.objects.count()) == (0, 0)


def test_a_failed_postcondition_undoes_the_effect():
    with pytest.raises(effects.UsageError, match="postcondition"):
        execute(local(postcondition=lambda arguments, output: False), make)
    assert (made(), Operation.objects.count()) == (0, 0)


@pytest.mark.parametrize("point", [("after", "outcome"), ("before", "local"), ("after", "local")])
def test_after_a_crash_the_retry_leaves_one_effect(mortal_world, point):
    mortal_world.die(*point)
    with pytest.raises(Crash):
        execute(local(), make)
    result = execute(local(), make)
    assert (result.duplicate_suppressed, made()) == (point == ("after", "local"), 1)


def test_the_worker_applies_what_a_pause_held_back():
    effects.register(local(), make)
    pauses.pause(actor="operator")
    assert (execute(local(), make).status, made()) == ("prepared", 0)
    pauses.resume(actor="operator")
    rig.work()
    assert (rig.operation().status, made()) == ("confirmed", 1)


def test_what_was_in_doubt_before_the_contract_became_local_is_probed_and_not_run():
    probe = rig.answering(ProbeStatus.UNKNOWN)
    execute(local(local=False, outcome_probe=probe), make_then(TimeoutError()))
    assert (execute(local(outcome_probe=probe), make).status, made()) == ("outcome_unknown", 1)
