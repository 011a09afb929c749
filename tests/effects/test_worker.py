import threading
from contextlib import contextmanager
from itertools import accumulate
from types import SimpleNamespace

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection

import effects
from effects import ProbeStatus, worker
from effects.host import wakeups
from effects.ledger import claims
from effects.models import Incident, Operation
from effects.running import calls, due, failures
from effects.testing.provider import FakeProvider
from effects.worker import Worker
from tests.effects import rig
from tests.effects.rig import Crash, Gate, queue, tally
from tests.racing import closing_connections, together
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def running(**options):
    each = Worker(**options)
    thread = threading.Thread(target=closing_connections, args=[each.run])
    thread.start()
    try:
        yield each
    finally:
        each.stop()
        wakeups.notify(wakeups.WORK)
        thread.join(DEADLINE_SECONDS)


@pytest.mark.postgresql
def test_after_one_thread_finds_the_database_restarted_the_others_reconnect(monkeypatch):
    both_connected, connected, done = threading.Barrier(2), [], []

    def connect():
        connection.ensure_connection()
        connected.append(connection.connection.info.backend_pid)
        both_connected.wait(60)

    def restart():
        with connection.cursor() as cursor:
            for pid in connected:
                cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])

    def read_together():
        both_connected.wait(60)
        done.append(Operation.objects.count())

    steps = [[connect] * 2, [Operation.objects.count], [read_together] * 2]

    def one_step_at_a_time(search):
        # The search skips the jobs that are in hand and those that have failed.
        if steps and len(search.skip) <= subject.failures:
            if len(steps) == 2:
                restart()
            for number, run in enumerate(steps.pop(0)):
                yield due.Job("lane", f"{len(steps)}-{number}", run)

    monkeypatch.setattr(due, "finders", [one_step_at_a_time])
    subject = Worker(concurrency=2)
    subject.run(once=True)
    assert (subject.failures, done) == (1, [0, 0])


def test_ten_operations_finish_behind_one_that_can_never_be_settled(fake_clock):
    provider = FakeProvider(keys=False)
    provider.inject("before-commit", when=lambda call: call.arguments["id"] == "stuck")
    effects.register(provider.contract(), provider.send)
    queue(provider.contract(), provider.send, ["stuck"])
    fake_clock.advance(1)
    queue(provider.contract(), provider.send, range(10))
    Worker(concurrency=1).run(once=True)
    assert tally() == {"confirmed": 10, "outcome_unknown": 1}
    rig.work(fake_clock, 3600)
    assert (rig.operation("stuck").status, provider.count()) == ("quarantined", 10)


def test_a_slow_lane_holds_up_no_other_and_claims_only_what_it_sends():
    slow, quick = FakeProvider(), FakeProvider()
    gate = Gate(slow.send)
    effects.register(slow.contract("slow"), gate)
    effects.register(quick.contract(), quick.send)
    queue(slow.contract("slow"), gate, range(12))
    with running(concurrency=2):
        try:
            gate.reached()
            gate.reached()
            queue(quick.contract(), quick.send, range(5))
            wait_until(lambda: tally() == {"confirmed": 5})
            assert tally("slow") == {"dispatched": 2, "prepared": 10}
        finally:
            gate.opened.set()
        wait_until(lambda: tally("slow") == {"confirmed": 12})
    assert len(slow.requests) == 12


def test_the_command_waits_for_a_handler_that_has_outlived_its_timeout(monkeypatch):
    provider = FakeProvider(keys=False, lookup="none")
    gate, running_handlers = Gate(provider.send), calls.running_handlers

    def let_it_end():
        assert rig.operation().status in ("outcome_unknown", "quarantined")
        threads = running_handlers()
        gate.opened.set()
        return threads

    monkeypatch.setattr(calls, "running_handlers", let_it_end)
    effects.register(provider.contract(), gate, handler_timeout_seconds=0.05)
    queue(provider.contract(), gate, ["one"])
    call_command("worker", "--once")
    assert (rig.operation().status, provider.count()) == ("confirmed", 1)


def test_workers_that_share_a_queue_send_each_operation_once():
    provider = FakeProvider(keys=False)
    effects.register(provider.contract(), provider.send)
    queue(provider.contract(), provider.send, range(30))
    together(*[rig.work] * 3)
    assert (tally(), len(provider.requests)) == ({"confirmed": 30}, 30)


def test_a_stopped_worker_finishes_its_send_and_takes_no_other():
    provider = FakeProvider()
    gate = Gate(provider.send)
    effects.register(provider.contract(), gate)
    queue(provider.contract(), gate, "ab")
    with running(concurrency=1) as each:
        gate.reached()
        each.stop()
        gate.opened.set()
    assert tally() == {"confirmed": 1, "prepared": 1}


def test_another_version_is_skipped_then_quarantined_and_its_own_worker_can_still_probe(fake_clock):
    provider = FakeProvider()
    provider.inject("after-commit-before-ack")
    rig.begin(provider.contract(), provider.send)()
    effects.register(provider.contract(version="2"), provider.send)
    rig.work(fake_clock, 3599)
    assert rig.operation().status == "outcome_unknown"
    rig.work(fake_clock, 1)
    assert (rig.operation().reason, rig.calls(provider)) == ("contract_not_registered", ["send"])
    effects.register(provider.contract(), provider.send)
    rig.work()
    assert (rig.operation().status, rig.calls(provider)) == ("confirmed", ["send", "probe"])


def test_probes_back_off(fake_clock):
    provider = FakeProvider(keys=False)
    provider.inject("before-commit")
    effects.register(provider.contract(), provider.send)
    start = fake_clock.now()
    rig.begin(provider.contract(), provider.send)()
    for _ in range(32):
        rig.work(fake_clock, 1)
    probes = [event.at - start for event in rig.history() if event.type == "probed"]
    assert [each.total_seconds() for each in probes] == [2, 6, 14, 30]


def test_a_lease_too_short_to_send_under_does_not_make_the_worker_spin(fake_clock, monkeypatch):
    monkeypatch.setattr(claims, "may_still_send", lambda *_: [False])
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send)
    queue(provider.contract(), provider.send, ["one"])
    rig.work()
    assert (rig.operation().status, rig.operation().attempt_count) == ("prepared", 2)


@pytest.mark.parametrize("error", [Crash(), SystemExit()], ids=repr)
def test_a_job_that_blows_up_costs_its_lane_nothing(error):
    provider = FakeProvider(keys=False)

    def handler(arguments, idempotency_key):
        if arguments["id"] == "bad":
            raise error
        return provider.send(arguments, idempotency_key=idempotency_key)

    effects.register(provider.contract(outcome_probe=rig.answering(ProbeStatus.UNKNOWN)), handler)
    queue(provider.contract(), handler, ["bad", "a", "b"])
    each = Worker(concurrency=1)
    each.run(once=True)
    assert (each.failures, provider.count()) == (1, 2)


def test_a_job_that_keeps_failing_backs_off_and_a_busy_database_is_no_incident_at_first(
    monkeypatch,
):
    expected = list(accumulate([5, 10, 20, 40, 80, 160, 300, 300], initial=0))
    tries, incidents, failed = [], {}, failures.Failures()

    def handler(arguments, idempotency_key):
        tries.append(moment)
        raise OperationalError("locked, token=abcdef123456")

    contract = effects.EffectContract("fake", lambda each: each["id"], local=True)
    effects.register(contract, handler)
    queue(contract, handler, ["one"])
    monkeypatch.setattr(failures, "time", SimpleNamespace(monotonic=lambda: moment))
    # The worker's clock stops just before each back-off should end, and then at its end.
    for moment in [0, *(moment for end in expected[1:] for moment in (end - 0.01, end))]:
        rig.work_in_this_thread(failures=failed)
        incidents[moment] = Incident.objects.count()
    assert tries == expected
    assert [incidents[moment] for moment in tries] == [0, 0, 1, 1, 1, 1, 1, 1, 1]
    assert "abcdef123456" not in Incident.objects.get(kind="work_failed").detail


def test_a_finder_that_fails_is_logged_once_and_the_others_go_on(monkeypatch, caplog):
    def broken(search):
        raise ValueError("token=abcdef123456")

    monkeypatch.setattr(due, "finders", [broken, *due.finders])
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send)
    queue(provider.contract(), provider.send, "ab")
    each = Worker()
    each.run(once=True)
    assert (each.failures, provider.count()) == (1, 2)
    assert caplog.text.count("Work on the search") == 1
    assert "abcdef123456" not in caplog.text


def test_the_bell_wakes_a_worker_that_would_sleep_all_day(monkeypatch):
    looks = threading.Semaphore(0)
    monkeypatch.setattr(worker, "POLL_SECONDS", 86_400)
    monkeypatch.setattr(due, "finders", [*due.finders, lambda search: looks.release() or []])
    provider = FakeProvider()
    effects.register(provider.contract(), provider.send)
    with running():
        assert looks.acquire(timeout=DEADLINE_SECONDS)
        queue(provider.contract(), provider.send, ["one"])
        wakeups.notify(wakeups.WORK)
        wait_until(lambda: tally() == {"confirmed": 1})


@pytest.mark.parametrize(
    ("fenced", "at_the_deadline"), [(True, "outcome_unknown"), (False, "quarantined")]
)
def test_only_a_contracts_last_fence_waits_out_a_retry_after_beyond_the_deadline(
    fake_clock, fenced, at_the_deadline
):
    provider, error = FakeProvider(lookup="none", fence=fenced), TimeoutError()
    error.retry_after = 120
    contract = provider.contract(settle_within_seconds=60)
    effects.register(contract, rig.raising(error))
    queue(contract, provider.send, ["one"])
    rig.work()
    rig.work(fake_clock, 60)
    assert (rig.operation().status, provider.requests) == (at_the_deadline, [])
    rig.work(fake_clock, 60)
    assert rig.calls(provider) == ["fence"] * fenced
