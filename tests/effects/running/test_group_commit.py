import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from django.db import OperationalError

import effects
from effects import events, seam
from effects.ledger import outcomes, pauses
from effects.models import Operation
from effects.registry import Registration
from effects.running import group_commit
from effects.running.dispatch import Dispatcher
from effects.testing.provider import FakeProvider
from tests.effects import rig
from tests.effects.rig import queue, tally
from tests.racing import closing_connections, together
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


class Counting(seam.World):
    def __init__(self):
        self.commits = []

    def commit(self, name):
        self.commits.append(name)
        return super().commit(name)


@pytest.fixture(autouse=True)
def patient_crews(monkeypatch):
    monkeypatch.setattr(group_commit, "LINGER_SECONDS", DEADLINE_SECONDS)


def as_a_group(*jobs):
    group, all_joined = group_commit.ThreadGroup(), threading.Barrier(len(jobs))

    def member(job):
        with group.joined():
            all_joined.wait(DEADLINE_SECONDS)
            return job()

    return together(*[lambda job=job: member(job) for job in jobs])


def recovering(registration, names):
    queue(registration.contract, registration.handler, names)
    dispatcher = Dispatcher(registration, rig.LEASE_SECONDS)
    return [lambda each=each: dispatcher.recover(each) for each in map(rig.operation, names)]


def test_a_crew_claims_in_one_commit_and_records_in_one():
    provider = FakeProvider(keys=False)
    jobs = recovering(Registration(provider.contract(), provider.send), "abcd")
    with seam.replaced(world := Counting()):
        ended = as_a_group(*jobs)
    assert world.commits == ["claim", "outcome"]
    assert [each.id for each in ended] == [f"fake:{name}" for name in "abcd"]
    assert (tally(), len(provider.requests)) == ({"confirmed": 4}, 4)


def test_each_of_a_crew_gets_its_own_outcome():
    provider = FakeProvider(keys=False)
    provider.inject("after-commit-before-ack", when=lambda call: call.arguments["id"] == "b")
    jobs = recovering(Registration(provider.contract(), provider.send), "abc")
    assert [each.status for each in as_a_group(*jobs)] == [
        "confirmed",
        "outcome_unknown",
        "confirmed",
    ]


def test_a_guard_is_asked_in_a_commit_of_its_own():
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send, guard=lambda _, idempotency_key: True)
    jobs = recovering(effects.registry.find("fake", "1"), "abc")
    with seam.replaced(world := Counting()):
        as_a_group(*jobs)
    assert Counter(world.commits) == {"claim": 3, "outcome": 1}


def test_a_pause_after_a_shared_claim_stops_every_send():
    class PausedAfterTheClaim(seam.World):
        def commit(self, name):
            if name == "claim":
                return self.then_pause(super().commit(name))
            return super().commit(name)

        @contextmanager
        def then_pause(self, commit):
            with commit:
                yield
            pauses.pause(actor="operator")

    provider = FakeProvider()
    jobs = recovering(Registration(provider.contract(), provider.send), "abc")
    with seam.replaced(PausedAfterTheClaim()):
        as_a_group(*jobs)
    assert (tally(), provider.requests) == ({"prepared": 3}, [])


def test_an_outcome_that_cannot_be_written_costs_the_others_nothing(monkeypatch):
    def unless_b(entry, *rest):
        if entry.operation.id == "fake:b":
            raise ZeroDivisionError
        record(entry, *rest)

    def failing(job):
        with pytest.raises(ZeroDivisionError):
            job()

    record, provider = outcomes._record, FakeProvider()
    monkeypatch.setattr(outcomes, "_record", unless_b)
    a, b, c = recovering(Registration(provider.contract(), provider.send), "abc")
    as_a_group(a, lambda: failing(b), c)
    assert (tally(), len(provider.requests)) == ({"confirmed": 2, "dispatched": 1}, 3)


def test_a_shared_claim_whose_acknowledgement_is_lost_sends_nothing():
    class Deaf(Counting):
        @contextmanager
        def commit(self, name):
            with super().commit(name):
                yield
            if self.commits == ["claim"]:
                raise OperationalError("The connection was lost.")

    provider = FakeProvider(keys=False)
    jobs = recovering(Registration(provider.contract(), provider.send), "abc")
    with seam.replaced(Deaf()):
        as_a_group(*jobs)
    assert (tally(), provider.requests) == ({"dispatched": 3}, [])


def test_nobody_waits_long_for_a_slow_send(monkeypatch):
    monkeypatch.setattr(group_commit, "LINGER_SECONDS", 0.005)
    provider = FakeProvider()

    def send(arguments, idempotency_key):
        if arguments["id"] == "a":
            wait_until(lambda: tally()["confirmed"] == 2)
        return provider.send(arguments, idempotency_key=idempotency_key)

    as_a_group(*recovering(Registration(provider.contract(), send), "abc"))
    assert tally() == {"confirmed": 3}


@pytest.mark.postgresql
def test_an_operation_that_is_locked_elsewhere_holds_up_no_other(monkeypatch):
    provider = FakeProvider()
    jobs = recovering(Registration(provider.contract(), provider.send), "abc")
    monkeypatch.setattr(group_commit, "LINGER_SECONDS", 0.5)  # Later steps wait for "a" in vain.
    group = threading.Thread(target=closing_connections, args=[lambda: as_a_group(*jobs)])
    with seam.commit("frozen"):
        seam.lock([events.stream_of("fake:a")])
        group.start()
        wait_until(lambda: Operation.objects.filter(status="confirmed").count() == 2)
        assert rig.operation("a").status == "prepared"
    group.join(DEADLINE_SECONDS)
    assert (tally(), len(provider.requests)) == ({"confirmed": 3}, 3)
