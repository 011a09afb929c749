import asyncio
import threading

import pytest
from django.db import connection, transaction

import effects
from effects import EffectStatus, OutcomeProbeResult, ProbeStatus, events
from effects.models import Incident, Operation
from effects.worker import Worker

pytestmark = pytest.mark.django_db(transaction=True)


class Shop:
    """A provider without keys, whose next calls misbehave as scripted."""

    def __init__(self, *script):
        self.script = list(script)
        self.sales = []

    def sell(self, arguments, idempotency_key):
        step = self.script.pop(0) if self.script else None
        if isinstance(step, Exception):
            raise step
        self.sales.append(idempotency_key)
        if step == "lose the reply":
            raise TimeoutError
        return {"sale": len(self.sales)}

    def find(self, arguments, idempotency_key):
        if idempotency_key in self.sales:
            return OutcomeProbeResult(ProbeStatus.COMMITTED, {"sale": 1})
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)


def contract(**terms):
    return effects.EffectContract(
        "sale", lambda a: a["id"], provider_idempotency_key=lambda a: f"key:{a['id']}", **terms
    )


def execute(handler, terms=None, timeout=None, **arguments):
    return effects.EffectExecutor().execute(
        contract=terms or contract(),
        arguments={"id": "one", **arguments},
        handler=handler,
        handler_timeout_seconds=timeout,
    )


def history():
    return [event.type for event in events.history(events.stream_of("one"))]


def test_the_claim_is_committed_before_the_handler_runs():
    def handler(arguments, idempotency_key):
        return [connection.in_atomic_block, Operation.objects.get().status]

    assert execute(handler).output == [False, "dispatched"]
    assert history() == ["prepared", "dispatched", "confirmed"]


def test_an_open_transaction_is_an_error():
    shop = Shop()
    with transaction.atomic(), pytest.raises(effects.UsageError, match="open transaction"):
        execute(shop.sell)
    assert shop.sales == []


def test_the_same_request_is_replayed_and_another_is_a_conflict():
    shop = Shop()
    first, second = execute(shop.sell, amount=1), execute(shop.sell, amount=1)
    assert (first.duplicate_suppressed, second.duplicate_suppressed) == (False, True)
    assert second.output == first.output
    with pytest.raises(effects.OperationConflictError, match=r"arguments\.amount"):
        execute(shop.sell, amount=True)
    assert shop.sales == ["key:one"]


def test_a_lost_reply_is_found_by_the_probe():
    shop = Shop("lose the reply")
    result = execute(shop.sell, contract(outcome_probe=shop.find))
    assert (result.status, result.attempts, len(shop.sales)) == (EffectStatus.CONFIRMED, 1, 1)


def test_what_nothing_could_settle_is_quarantined_and_never_sent_again():
    shop = Shop("lose the reply")
    assert execute(shop.sell).status is EffectStatus.QUARANTINED
    assert execute(shop.sell).status is EffectStatus.QUARANTINED
    assert len(shop.sales) == 1


def test_a_refused_retry_says_nothing_of_the_first_attempt():
    shop = Shop("lose the reply", effects.EffectRejected("Too many requests"))
    result = execute(shop.sell, contract(provider_idempotency_guaranteed=True))
    assert (result.status, result.attempts) == (EffectStatus.OUTCOME_UNKNOWN, 2)


def test_the_worker_sends_again_what_provably_never_left(fake_clock):
    shop = Shop(effects.NotSent(), effects.NotSent(retry_after=60))
    effects.register(contract(), shop.sell)
    assert execute(shop.sell).status is EffectStatus.PREPARED
    fake_clock.advance(59)
    Worker().run(once=True)
    assert shop.sales == []
    fake_clock.advance(1)
    Worker().run(once=True)
    assert (Operation.objects.get().status, shop.sales) == ("confirmed", ["key:one"])


def test_a_handler_past_its_deadline_blocks_a_resend_and_confirms_late():
    shop, release, senders = Shop(), threading.Event(), []

    def slow(arguments, idempotency_key):
        senders.append(threading.current_thread())
        release.wait(60)
        return shop.sell(arguments, idempotency_key)

    terms = contract(outcome_probe=lambda *a, **k: OutcomeProbeResult(ProbeStatus.NOT_COMMITTED))
    assert execute(slow, terms, timeout=0.2).status is EffectStatus.OUTCOME_UNKNOWN
    release.set()
    senders[0].join()
    assert (Operation.objects.get().status, len(shop.sales)) == ("confirmed", 1)
    assert not Incident.objects.exists()


def test_a_guard_that_does_not_say_true_stops_the_send():
    shop = Shop()
    effects.register(contract(), shop.sell, guard=lambda arguments, idempotency_key: "yes")
    result = execute(shop.sell)
    assert (result.status, result.reason, shop.sales) == ("rejected", "not_authorised", [])


@pytest.mark.parametrize("keyed", [True, False])
def test_a_batch_sends_each_operation_once(keyed):
    shop = Shop()
    results = effects.EffectExecutor().execute_many(
        contract=contract(provider_idempotency_guaranteed=keyed),
        arguments=[{"id": name} for name in "abca"],
        handler=shop.sell,
    )
    assert [result.output["sale"] for result in results] == [1, 2, 3, 1]
    assert [result.duplicate_suppressed for result in results] == [False, False, False, True]
    assert shop.sales == ["key:a", "key:b", "key:c"]


def test_an_async_handler_runs_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def handler(arguments, idempotency_key):
            return asyncio.get_running_loop() is loop

        executor = effects.EffectExecutor()
        return await executor.aexecute(contract=contract(), arguments={"id": "a"}, handler=handler)

    assert asyncio.run(main()).output is True
