import asyncio

import pytest

import effects
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate

pytestmark = pytest.mark.django_db(transaction=True)


def aexecute(contract, handler, name="one"):
    return effects.EffectExecutor().aexecute(
        contract=contract, arguments={"id": name}, handler=handler
    )


def test_concurrent_tasks_send_each_operation_once():
    provider = FakeProvider(keys=False)

    async def handler(arguments, idempotency_key):
        return await asyncio.to_thread(provider.send, arguments, idempotency_key=idempotency_key)

    async def main():
        await asyncio.gather(*(aexecute(provider.contract(), handler, n) for n in "abcabcabc"))

    asyncio.run(main())
    assert sorted(call.key for call in provider.requests) == ["fake:a", "fake:b", "fake:c"]


def test_a_blocking_call_works_inside_a_running_loop_with_an_async_probe():
    provider = FakeProvider(keys=False)
    provider.inject("after-commit-before-ack")

    async def probe(arguments, idempotency_key):
        return provider.probe(arguments, idempotency_key=idempotency_key)

    async def main():
        return rig.execute(provider.contract(outcome_probe=probe), provider.send)

    assert (asyncio.run(main()).status, provider.count()) == ("confirmed", 1)


def test_the_outcome_is_recorded_after_the_caller_is_cancelled():
    provider = FakeProvider()
    gate = Gate(provider.send)

    async def main():
        task = asyncio.create_task(aexecute(provider.contract(), gate))
        await asyncio.to_thread(gate.reached)
        task.cancel()

    asyncio.run(main())
    gate.opened.set()
    gate.threads[0].join()
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)
