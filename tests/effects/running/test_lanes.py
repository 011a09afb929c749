"""A worker's threads and connections are bounded, and no destination can take them all."""

import threading

import pytest
from django.db import connection

from effects import EffectContract, registry, worker
from effects.registry import Registration
from effects.running import calls, connection_pool, lanes
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import Gate, queue, tally
from tests.effects.test_worker import running
from tests.servers import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def hanging(count, destination=None):
    """So many contracts with three operations each, whose calls wait at the returned gate."""
    provider = FakeProvider()
    gate = Gate(provider.send)
    for name in (f"slow-{number}" for number in range(count)):
        registry.add(Registration(provider.contract(name), gate, destination=destination or name))
        queue(provider.contract(name), gate, "abc")
    return gate


@pytest.mark.parametrize(
    ("destination", "shared"),
    [("one host", lanes.THREADS_FOR_A_DESTINATION), (None, lanes.THREADS_IN_ALL)],
)
def test_calls_that_hang_leave_a_thread_for_every_other_contract(destination, shared):
    gate, quick = hanging(13, destination), FakeProvider()
    registry.add(Registration(quick.contract(), quick.send))
    with running(concurrency=2):
        try:
            wait_until(lambda: all(tally(f"slow-{n}")["dispatched"] for n in range(13)))
            queue(quick.contract(), quick.send, range(5))
            wait_until(lambda: tally() == {"confirmed": 5})
            assert 13 <= len(gate.threads) <= min(2 * shared + 13, 25)
        finally:
            gate.opened.set()
        wait_until(lambda: all(tally(f"slow-{n}") == {"confirmed": 3} for n in range(13)))


def test_no_connection_is_held_during_a_call(monkeypatch):
    monkeypatch.setattr(worker, "CONNECTIONS", 1)
    provider, all_calling, held = FakeProvider(), threading.Barrier(4), []

    def send(arguments, idempotency_key):
        held.append(connection.connection)
        all_calling.wait(60)
        with connection_pool.borrowed():  # The only one is free.
            return provider.send(arguments, idempotency_key=idempotency_key)

    registry.add(Registration(provider.contract(), send))
    queue(provider.contract(), send, "abcd")
    rig.work()
    assert (tally(), held) == ({"confirmed": 4}, [None] * 4)


@pytest.mark.parametrize("lookup", ["none", "prompt"])
def test_calls_that_outlive_their_timeout_neither_pile_up_nor_put_off_the_deadline(
    fake_clock, monkeypatch, lookup
):
    monkeypatch.setattr(calls, "MAX_OVERDUE_CALLS", 2)
    provider = FakeProvider(lookup=lookup)
    gate = Gate(provider.send)
    registry.add(Registration(provider.contract(), gate, None, 0.01, destination="host"))
    queue(provider.contract(), gate, "abc")
    try:
        for seconds in (0, 60, 3600):
            fake_clock.advance(seconds)
            worker.Worker(concurrency=1).run(once=True)
        assert tally() == {"quarantined": 2, "prepared": 1}
    finally:
        gate.opened.set()
        for thread in calls.running_handlers():
            thread.join()
    rig.work(fake_clock, 60)
    assert (tally(), len(provider.requests)) == ({"confirmed": 3}, 3)


@pytest.mark.postgresql
def test_slow_local_effects_leave_connections_for_the_rest():
    quick, gate = FakeProvider(), Gate(lambda arguments, idempotency_key: {})
    for name in ("local-1", "local-2", "local-3"):
        contract = EffectContract(name, lambda each, name=name: name + each["id"], local=True)
        registry.add(Registration(contract, gate))
        queue(contract, gate, "abcdefgh")
    registry.add(Registration(quick.contract(), quick.send))
    with running():
        try:
            wait_until(lambda: len(gate.threads) >= lanes.SLOW_CLAIMS_IN_ALL)
            queue(quick.contract(), quick.send, range(3))
            wait_until(lambda: tally() == {"confirmed": 3})
        finally:
            gate.opened.set()
        wait_until(lambda: all(tally(f"local-{n}") == {"confirmed": 8} for n in (1, 2, 3)))
