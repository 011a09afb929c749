"""A worker claims a batch for its free threads, and their outcomes share a commit."""

import itertools
import threading
from contextlib import contextmanager

import pytest
from django.db import OperationalError

import effects
from effects import events, seam
from effects.ledger import claims, outcomes, pauses
from effects.models import Incident, Operation
from effects.running import dispatch, group_commit
from effects.testing.provider import FakeProvider
from effects.worker import Worker
from tests.effects import rig
from tests.effects.rig import queue, tally
from tests.racing import together
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


class Counting(seam.World):
    def __init__(self):
        self.commits = []

    def commit(self, name):
        self.commits.append(name)
        return super().commit(name)


class Deaf(Counting):
    """The first commit of this name fails, either before it goes through or after."""

    def __init__(self, name, *, goes_through):
        super().__init__()
        self.name, self.goes_through = name, goes_through

    @contextmanager
    def commit(self, name):
        fails = name == self.name and name not in self.commits
        with super().commit(name):
            yield
            if fails and not self.goes_through:
                raise OperationalError("The connection was lost.")
        if fails:
            raise OperationalError("The connection was lost.")


@pytest.fixture
def patient_threads(monkeypatch):
    monkeypatch.setattr(group_commit, "LINGER_SECONDS", DEADLINE_SECONDS)


def queued(names, provider=None, handler=None, **options):
    provider = provider or FakeProvider(keys=False, lookup="none")
    effects.register(provider.contract(), handler or provider.send, **options)
    queue(provider.contract(), provider.send, names)
    return provider


def test_a_batch_is_claimed_in_one_commit_and_recorded_in_one(patient_threads):
    provider = queued("abcd")
    with seam.replaced(world := Counting()):
        rig.work()
    assert world.commits == ["claim", "outcome"]
    assert (tally(), len(provider.requests)) == ({"confirmed": 4}, 4)


def test_each_of_a_batch_gets_its_own_outcome(patient_threads):
    provider = queued("abc")
    provider.inject("after-commit-before-ack", when=lambda call: call.arguments["id"] == "b")
    rig.work()
    statuses = [rig.operation(name).status for name in "abc"]
    assert statuses == ["confirmed", "outcome_unknown", "confirmed"]


@pytest.mark.postgresql
def test_a_slow_guard_holds_up_no_other_claim():
    all_asked = threading.Barrier(3)
    queued("abc", guard=lambda _, idempotency_key: all_asked.wait(DEADLINE_SECONDS) >= 0)
    rig.work()
    assert tally() == {"confirmed": 3}


def test_a_pause_after_a_batch_is_claimed_stops_every_send():
    class PausedAfterTheClaim(seam.World):
        @contextmanager
        def commit(self, name):
            with super().commit(name):
                yield
            if name == "claim":
                pauses.pause(actor="operator")

    provider = queued("abc")
    with seam.replaced(PausedAfterTheClaim()):
        rig.work()
    assert (tally(), provider.requests) == ({"prepared": 3}, [])


@pytest.mark.parametrize(
    ("module", "name", "left"),
    [(claims, "_claim_next_call", "prepared"), (outcomes, "_record", "dispatched")],
)
def test_an_operation_that_cannot_be_written_costs_the_others_nothing(
    monkeypatch, patient_threads, module, name, left
):
    def unless_b(locked, *rest):
        if locked.operation.id == "fake:b":
            raise ZeroDivisionError
        return real(locked, *rest)

    real, worker = getattr(module, name), Worker()
    monkeypatch.setattr(module, name, unless_b)
    queued("abc")
    worker.run(once=True)
    assert (tally(), worker.failures) == ({"confirmed": 2, left: 1}, 1)
    assert Incident.objects.get().operation_id == "fake:b"


@pytest.mark.parametrize("goes_through", [True, False])
def test_a_batch_whose_commit_is_in_doubt_is_sent_once(goes_through):
    provider = queued("abc")
    with seam.replaced(Deaf("claim", goes_through=goes_through)):
        rig.work()
    assert (tally(), len(provider.requests)) == ({"confirmed": 3}, 3)


@pytest.mark.parametrize("goes_through", [True, False])
def test_a_caller_whose_claim_is_in_doubt_is_told_and_its_next_call_sends_once(goes_through):
    provider = FakeProvider(keys=False, lookup="none")
    with seam.replaced(Deaf("claim", goes_through=goes_through)), pytest.raises(OperationalError):
        rig.execute(provider.contract(), provider.send)
    assert provider.requests == []
    assert (rig.execute(provider.contract(), provider.send).status, provider.count()) == (
        "confirmed",
        1,
    )


@pytest.mark.parametrize("goes_through", [True, False])
def test_a_resend_whose_claim_is_in_doubt_raises_no_incident(goes_through):
    provider = queued("a", FakeProvider())
    provider.inject("before-commit")
    rig.work()
    Operation.objects.update(due_at=seam.now())
    worker = Worker()
    with seam.replaced(Deaf("answer", goes_through=goes_through)):
        worker.run(once=True)
    assert (worker.failures, rig.incidents(), rig.calls(provider)) == (1, [], ["send", "probe"])


class Unwritable(seam.World):
    """So many commits of outcomes fail, as when the database is away or its disk is full."""

    def __init__(self, failures):
        self.failures = iter(range(failures))

    def commit(self, name):
        if name == "outcome" and next(self.failures, None) is not None:
            raise OperationalError("database or disk is full")
        return super().commit(name)


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr(dispatch, "RECORD_WAITS_SECONDS", (0, 0))
    monkeypatch.setattr(dispatch, "ENDLESS_WAITS_SECONDS", itertools.repeat(0))


def test_a_worker_keeps_an_outcome_until_it_can_be_written(no_waits):
    provider = queued("a")
    with seam.replaced(Unwritable(300)):
        rig.work()
    assert (tally(), provider.count()) == ({"confirmed": 1}, 1)


def test_a_script_that_was_told_of_the_failure_still_keeps_the_outcome(no_waits):
    provider = FakeProvider(keys=False, lookup="none")
    with seam.replaced(Unwritable(300)):
        with pytest.raises(OperationalError):
            rig.execute(provider.contract(), provider.send)
        for thread in threading.enumerate():
            if thread.name == "outcomes":
                thread.join(DEADLINE_SECONDS)
    assert (tally(), provider.count()) == ({"confirmed": 1}, 1)


def test_nobody_waits_long_for_a_slow_send():
    provider = FakeProvider()

    def send(arguments, idempotency_key):
        if arguments["id"] == "a":
            wait_until(lambda: tally()["confirmed"] == 2)
        return provider.send(arguments, idempotency_key=idempotency_key)

    queued("abc", provider, send)
    rig.work()
    assert tally() == {"confirmed": 3}


@pytest.mark.postgresql
@pytest.mark.parametrize(
    "lock",
    [
        lambda: seam.lock([events.stream_of("fake:a")]),
        lambda: Operation.objects.select_for_update().get(id="fake:a"),
    ],
    ids=["stream", "row"],
)
def test_an_operation_that_is_locked_elsewhere_holds_up_no_other(lock):
    provider = queued("abc")
    with seam.commit("frozen"):
        lock()
        together(lambda: Worker(concurrency=1).run(once=True))
        assert (tally(), rig.operation("a").status) == ({"confirmed": 2, "prepared": 1}, "prepared")
    rig.work()
    assert (tally(), len(provider.requests)) == ({"confirmed": 3}, 3)
