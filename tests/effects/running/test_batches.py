import pytest

import effects
from effects.models import Operation
from effects.running import batches
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Crash, execute_many

pytestmark = pytest.mark.django_db(transaction=True)


def statuses():
    return list(Operation.objects.order_by("id").values_list("status", flat=True))


def stopping_at(name, provider, stop):
    def handler(arguments, idempotency_key):
        output = provider.send(arguments, idempotency_key=idempotency_key)
        return stop() if arguments["id"] == name else output

    return handler


def test_without_keys_a_crash_leaves_the_rest_prepared(mortal_world):
    provider = FakeProvider(keys=False, lookup="none")
    with pytest.raises(Crash):
        execute_many(provider.contract(), stopping_at("b", provider, mortal_world.kill), "abcd")
    assert statuses() == ["confirmed", "dispatched", "prepared", "prepared"]
    results = execute_many(provider.contract(), provider.send, "abcd")
    assert [each.status for each in results] == ["confirmed", "quarantined", *["confirmed"] * 2]
    assert provider.count() == 4


def test_with_keys_a_crashed_batch_is_finished_with_no_duplicate(mortal_world):
    provider = FakeProvider(lookup="none")
    with pytest.raises(Crash):
        execute_many(provider.contract(), stopping_at("b", provider, mortal_world.kill), "abcd")
    effects.register(provider.contract(), provider.send)
    rig.work()
    assert (statuses(), provider.count()) == (["confirmed"] * 4, 4)


def test_an_interrupt_keeps_what_the_batch_had_learnt():
    def interrupt():
        raise KeyboardInterrupt

    provider = FakeProvider()
    with pytest.raises(KeyboardInterrupt):
        execute_many(provider.contract(), stopping_at("b", provider, interrupt), "abc")
    assert statuses() == ["confirmed", "outcome_unknown", "prepared"]
    assert rig.operation("b").attempts.get().stopped_at


@pytest.mark.parametrize("keys", [True, False])
def test_a_fault_in_one_item_touches_no_other(keys, monkeypatch):
    monkeypatch.setattr(batches, "ITEMS_PER_COMMIT", 2)
    provider = FakeProvider(keys=keys)
    provider.inject("after-commit-before-ack", when=lambda call: call.arguments["id"] == "c")
    results = execute_many(provider.contract(), provider.send, "abcde")
    assert [each.output["arguments"]["id"] for each in results] == list("abcde")
    assert provider.count() == 5


@pytest.mark.parametrize("recorded", [True, False])
def test_a_conflict_anywhere_stops_the_batch_before_a_send(recorded):
    provider = FakeProvider()
    items = [{"id": "a"}, {"id": "one", "amount": 2}]
    if recorded:
        rig.execute(provider.contract(), provider.send, amount=1)
    else:
        items.append({"id": "one", "amount": 1})
    with pytest.raises(effects.OperationConflictError, match=r"arguments\.amount"):
        effects.EffectExecutor().execute_many(
            contract=provider.contract(), arguments=items, handler=provider.send
        )
    assert provider.count() == Operation.objects.count() == int(recorded)


def test_an_empty_batch_does_nothing():
    provider = FakeProvider()
    assert execute_many(provider.contract(), provider.send, []) == []
