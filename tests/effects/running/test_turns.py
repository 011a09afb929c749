"""A destination that takes only so many calls at once. The provider counts them."""

import sqlite3
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import psycopg
import pytest
from django.core.management import CommandError
from django.db import connection, transaction
from django.urls import reverse

from effects import NotSent, ProbeStatus, UsageError, interface, registry
from effects.contracts import CallLimit
from effects.desk import resolving
from effects.errors import Refused
from effects.ledger.resolutions import Statement
from effects.models import Operation, Turn
from effects.registry import Registration
from effects.running import dispatch, queues
from effects.running.dispatch import Dispatcher
from effects.testing import loopback
from effects.testing.provider import FakeProvider
from effects.web.roles import Role
from effects.worker import Worker
from tests.effects import rig
from tests.effects.desk.scenes import ledger
from tests.effects.rig import Gate
from tests.effects.web.people import person
from tests.racing import together
from tests.servers import DEADLINE_SECONDS, ON_POSTGRESQL, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

ONE = CallLimit("store", 1)
STATEMENT = Statement("operator", "I looked.", "ticket", sender_stopped=True)
OPTIONS = ["--actor", "operator", "--reason", "I looked.", "--evidence-reference", "ticket"]


@pytest.fixture(autouse=True)
def _nobody_waits_long(monkeypatch):
    monkeypatch.setattr(dispatch, "TURN_WAIT_SECONDS", 0)
    monkeypatch.setattr(resolving, "TURN_WAIT_SECONDS", 0)


def limited(contract, handler, names, **options):
    registry.add(Registration(contract, handler, limit=ONE, **options))
    rig.queue(contract, handler, names)


def recover(name="one"):
    """Give the one operation a worker's attention."""
    others = Operation.objects.exclude(id=f"fake:{name}").values_list("id", flat=True)
    rig.serve_one_batch(queues.Operations(), registry.find("fake", "1"), skip=list(others))
    return rig.operation(name)


def is_free(limit=ONE):
    """Whether another thread could have a turn now."""

    def take():
        try:
            with interface.turn(limit, 0):
                return True
        except NotSent:
            return False

    return together(take)[0]


def while_busy(action):
    with interface.turn(ONE, 0):
        return together(action)[0]


@contextmanager
def running(worker):
    def run():
        with closing(connection):
            worker.run()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()


def test_a_turn_is_needed_once_and_only_at_its_destination():
    with interface.turn(ONE, 0):
        with interface.turn(ONE, 0):
            assert not is_free()
        assert not is_free()
        assert is_free(CallLimit("another", 1))
        assert is_free(None)
    assert is_free()
    assert not Turn.objects.exists()


def test_a_call_that_fails_gives_its_turn_back():
    with pytest.raises(ZeroDivisionError), interface.turn(ONE, 0):
        raise ZeroDivisionError
    assert is_free()


def test_a_turn_cannot_be_taken_in_a_transaction():
    with transaction.atomic(), pytest.raises(UsageError), interface.turn(ONE, 0):
        pass


def test_a_send_that_waits_is_not_in_doubt_and_spends_nothing(fake_clock):
    provider = FakeProvider(keys=False)
    limited(provider.contract(max_attempts=1), provider.send, ["one"])
    for _ in range(3):
        fake_clock.advance(3600)
        waiting = while_busy(recover)
        assert (waiting.status, waiting.attempt_count, provider.requests) == ("prepared", 0, [])
    assert (recover().status, provider.count()) == ("confirmed", 1)


def test_a_precheck_and_a_handler_may_read_in_the_turn_of_their_send():
    provider = FakeProvider()

    def read(arguments):
        with interface.turn(ONE, 0):
            assert not is_free()

    def handler(arguments, idempotency_key):
        read(arguments)
        return provider.send(arguments, idempotency_key=idempotency_key)

    limited(provider.contract(), handler, ["one"], precheck=read, handler_timeout_seconds=60)
    assert (recover().status, provider.count()) == ("confirmed", 1)


def test_a_handler_that_outlives_its_timeout_keeps_its_turn_and_its_success(fake_clock):
    provider = FakeProvider(keys=False, lookup="none")
    gate = Gate(provider.send)
    limited(provider.contract(), gate, ["one", "two"], handler_timeout_seconds=0.05)
    try:
        assert recover().status == "outcome_unknown"
        gate.reached()
        fake_clock.advance(10)
        assert (recover().status, recover("two").status) == ("quarantined", "prepared")
    finally:
        gate.opened.set()
    gate.threads[0].join()
    assert rig.operation().status == "confirmed"
    assert is_free()


def test_a_probe_and_a_resend_wait_for_a_turn(fake_clock):
    provider = FakeProvider()
    provider.inject("before-commit")
    limited(provider.contract(), provider.send, ["one"])
    recover()
    fake_clock.advance(60)
    while_busy(recover)
    assert (rig.calls(provider), rig.operation().attempt_count) == (["send"], 1)
    fake_clock.advance(60)
    assert (recover().status, rig.calls(provider)) == ("confirmed", ["send", "probe", "send"])


def lose_a_reply(provider, contract, **options):
    provider.inject("after-commit-before-ack")
    limited(contract, provider.send, ["one"], **options)
    assert recover().status == "outcome_unknown"


def refusal_of(move):
    with pytest.raises(Refused) as refused:
        move()
    return refused.value


@pytest.mark.parametrize(
    "move",
    [
        lambda: resolving.check("fake:one", actor="operator"),
        lambda: resolving.reject("fake:one", STATEMENT),
        lambda: resolving.authorize_retry("fake:one", STATEMENT),
    ],
    ids=["check", "reject", "retry"],
)
def test_an_operator_is_refused_while_the_provider_cannot_be_asked(move):
    provider = FakeProvider(keys=False)
    lose_a_reply(provider, provider.contract())
    before = len(rig.history())
    assert while_busy(lambda: refusal_of(move)).code == "busy"
    assert (rig.operation().status, len(rig.history())) == ("outcome_unknown", before)
    assert (resolving.check("fake:one", actor="operator").status, provider.count()) == (
        "confirmed",
        1,
    )


def test_the_desk_and_the_command_say_to_try_again(client):
    provider = FakeProvider(keys=False)
    lose_a_reply(provider, provider.contract())
    client.force_login(person(Role.OPERATOR))
    form = {"move": "reject", "reason": "Seen.", "evidence_reference": "T-7", "attempts_seen": 1}
    page = while_busy(lambda: client.post(reverse("effects:operation", args=["fake:one"]), form))
    assert (page.status_code, "it is busy" in page.text) == (409, True)

    def reject():
        with pytest.raises(CommandError, match=r"it is busy .* Try again"):
            ledger("reject", "fake:one", *OPTIONS)

    while_busy(reject)


def test_a_reject_is_refused_if_only_the_fence_finds_no_turn(monkeypatch):
    provider, probe = FakeProvider(), Gate(rig.answering(ProbeStatus.UNKNOWN))
    lose_a_reply(provider, replace(provider.contract(), outcome_probe=probe, fence=provider.fence))
    monkeypatch.setattr(resolving, "QUESTION_TIMEOUT_SECONDS", 0.05)
    try:
        assert refusal_of(lambda: resolving.reject("fake:one", STATEMENT)).code == "busy"
        probe.reached()
    finally:
        probe.opened.set()
    probe.threads[0].join()
    assert (rig.operation().status, rig.calls(provider)) == ("outcome_unknown", ["send"])


@pytest.mark.parametrize("question", ["outcome_probe", "fence"])
def test_the_deadline_waits_for_a_question_that_found_no_turn(fake_clock, question):
    provider = FakeProvider()
    questions = {"outcome_probe": None, "fence": None, question: provider.probe}
    lose_a_reply(provider, replace(provider.contract(), **questions))
    for _ in range(3):
        fake_clock.advance(3600)
        waiting = while_busy(recover)
        assert (waiting.status, waiting.due_at > fake_clock.now()) == ("outcome_unknown", True)
    assert not {"probed", "fenced"} & {event.type for event in rig.history()}
    fake_clock.advance(3600)
    assert (recover().status, rig.calls(provider)) == ("confirmed", ["send", "probe"])


def test_a_turn_that_runs_out_before_the_probe_decides_nothing(fake_clock, monkeypatch):
    provider, claim = FakeProvider(), Dispatcher.gate
    lose_a_reply(provider, provider.contract())

    def sleep_and_claim(*args, **kwargs):
        gate = claim(*args, **kwargs)
        fake_clock.advance(7200)
        return gate

    with monkeypatch.context() as patch:
        patch.setattr(Dispatcher, "gate", sleep_and_claim)
        assert (recover().status, rig.calls(provider)) == ("outcome_unknown", ["send"])
    assert recover().status == "confirmed"


def test_no_resend_goes_beside_a_probe_that_has_outlived_its_timeout(fake_clock):
    provider, probe = FakeProvider(), Gate(rig.answering(ProbeStatus.UNKNOWN))
    contract = provider.contract(outcome_probe=probe)
    rig.begin(contract, rig.raising(TimeoutError()))()
    limited(contract, provider.send, [], handler_timeout_seconds=0.05)
    fake_clock.advance(60)
    try:
        assert (recover().attempt_count, provider.requests) == (1, [])
        probe.reached()
        assert not is_free()
    finally:
        probe.opened.set()
    probe.threads[0].join()


def test_a_process_that_slept_through_its_turn_does_not_send(fake_clock, monkeypatch):
    provider, claim, finish = FakeProvider(), Dispatcher.gate, Dispatcher.finish
    limited(provider.contract(), provider.send, ["one"])

    def sleep_and_claim(*args, **kwargs):
        gate = claim(*args, **kwargs)
        fake_clock.advance(3600)
        return gate

    def lose_the_turn_and_finish(*args):
        assert is_free()
        return finish(*args)

    monkeypatch.setattr(Dispatcher, "gate", sleep_and_claim)
    monkeypatch.setattr(Dispatcher, "finish", lose_the_turn_and_finish)
    assert (recover().status, provider.requests) == ("prepared", [])


def test_a_stopped_worker_gives_up_its_place(monkeypatch):
    monkeypatch.setattr(dispatch, "TURN_WAIT_SECONDS", 86_400)
    provider, worker = FakeProvider(), Worker()
    limited(provider.contract(), provider.send, ["one"])
    with interface.turn(ONE, 0), running(worker):
        wait_until(lambda: Turn.objects.count() == 2)
        worker.stop()
        wait_until(lambda: Turn.objects.count() == 1)
    assert (rig.operation().attempt_count, provider.requests) == (0, [])


def test_a_worker_that_is_stopped_during_a_probe_does_not_resend(fake_clock):
    provider, worker = FakeProvider(), Worker()

    def probe(arguments, idempotency_key):
        worker.stop()
        return provider.probe(arguments, idempotency_key=idempotency_key)

    provider.inject("before-commit")
    limited(replace(provider.contract(), outcome_probe=probe), provider.send, ["one"])
    recover()
    fake_clock.advance(60)
    worker.run()
    assert (rig.operation().attempt_count, rig.calls(provider)) == (1, ["send", "probe"])


def test_a_worker_that_is_stopped_during_a_precheck_does_not_send():
    provider, worker = FakeProvider(), Worker()
    limited(provider.contract(), provider.send, ["one"], precheck=lambda arguments: worker.stop())
    worker.run()
    assert (rig.operation().status, provider.requests) == ("prepared", [])


PROCESS = """
import sys, urllib.request, effects
from django.conf import settings

ledger, url, at_once, poll_seconds, role, *names = sys.argv[1:]
effects.setup(ledger)
settings.COUNTERFOIL_HOME, settings.COUNTERFOIL_LEASE_SECONDS = ".", 86_400

from effects import interface, registry, worker
from effects.ledger import claims
from effects.running import dispatch, turns

worker.POLL_SECONDS = turns.POLL_SECONDS = float(poll_seconds)
dispatch.TURN_WAIT_SECONDS = 86_400
limit = interface.CallLimit("store", int(at_once))


def call(arguments, idempotency_key=None):
    urllib.request.urlopen(f"{url}/{arguments['id']}").close()


contract = effects.EffectContract("store", lambda arguments: arguments["id"])
registration = interface.Registration(contract, call, limit=limit)
registry.add(registration)
if role == "worker":
    claims.prepare(registration, [interface.Request.of(contract, {"id": n}) for n in names])
    worker.Worker(lease_seconds=86_400).run()
for name in names:
    with interface.turn(limit, 86_400):
        call({"id": name})
"""


class Store:
    """Holds every call until it is opened, and keeps the most that were under way at once."""

    def __init__(self):
        self.lock, self.opened = threading.Lock(), threading.Event()
        self.calls, self.under_way, self.most = [], 0, 0

    def answer(self, request):
        with self.lock:
            self.calls.append(request.path.removeprefix("/"))
            self.under_way += 1
            self.most = max(self.most, self.under_way)
        self.opened.wait(DEADLINE_SECONDS)
        with self.lock:
            self.under_way -= 1
        return loopback.Reply.of(200, {})


@pytest.fixture
def store(new_ledger, tmp_path):
    """A `Store` on loopback. Its `start` runs a worker or a reader in a process of its own."""
    store = Store()
    with ExitStack() as stack:
        url = stack.enter_context(loopback.serving(store.answer, lambda: None))
        stack.callback(store.opened.set)

        def start(role, names, at_once=1, poll_seconds=86_400):
            arguments = [new_ledger, url, at_once, poll_seconds, role, *names]
            process = stack.enter_context(rig.start_python("-c", PROCESS, *arguments, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        store.start, store.queued = start, lambda: processes_in_queue(new_ledger)
        yield store


def processes_in_queue(ledger):
    connect = psycopg.connect if ON_POSTGRESQL else sqlite3.connect
    with closing(connect(ledger)) as connection:
        return connection.execute("SELECT count(DISTINCT holder) FROM effects_turn").fetchone()[0]


@pytest.mark.parametrize("at_once", [1, 2])
def test_two_workers_and_a_reader_keep_to_the_limit_with_no_polling(store, at_once):
    writes, reads = [f"write-{n}" for n in range(20)], [f"read-{n}" for n in range(5)]
    for role, names in [("worker", writes), ("worker", writes), ("reader", reads)]:
        store.start(role, names, at_once)
    wait_until(lambda: len(store.calls) >= at_once)
    wait_until(lambda: store.queued() == 3)
    store.opened.set()
    wait_until(lambda: len(store.calls) >= 25)
    assert (sorted(store.calls), store.most) == (sorted(writes + reads), at_once)


def test_the_turn_of_a_killed_worker_is_freed_before_it_runs_out(store):
    worker = store.start("worker", ["first"])
    wait_until(lambda: store.calls)
    store.start("reader", ["second"], poll_seconds=0.05)
    wait_until(lambda: store.queued() == 2)
    assert store.calls == ["first"]
    worker.kill()
    wait_until(lambda: store.calls == ["first", "second"])
