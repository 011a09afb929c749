"""What the ledger's tests share: short ways to run it, read it, stall it and crash it."""

import os
import subprocess
import sys
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django.db import transaction

import effects
from effects import OutcomeProbeResult, events
from effects.ledger import claims
from effects.ledger.values import Request
from effects.models import Incident, Operation
from effects.registry import Registration
from effects.running.dispatch import Dispatcher
from effects.running.failures import Failures
from effects.running.lanes import Lanes
from effects.running.queues import Batch
from effects.testing.clock import FakeClock
from effects.worker import Worker
from tests.racing import closing_connections
from tests.servers import DEADLINE_SECONDS

LEASE_SECONDS = 30


def execute(contract, handler, timeout=None, **arguments):
    return effects.EffectExecutor(lease_seconds=LEASE_SECONDS).execute(
        contract=contract,
        arguments={"id": "one", **arguments},
        handler=handler,
        handler_timeout_seconds=timeout,
    )


def execute_many(contract, handler, names):
    return effects.EffectExecutor().execute_many(
        contract=contract, arguments=[{"id": name} for name in names], handler=handler
    )


def begin(contract, handler, name="one"):
    """Claim the next call and return a function that makes it, as a process that has stalled."""
    dispatcher = Dispatcher(Registration(contract, handler), LEASE_SECONDS)
    [step] = dispatcher.begin([Request.of(contract, {"id": name})])
    assert step.claim
    return lambda: dispatcher.finish(step)


def queue(contract, handler, names):
    requests = [Request.of(contract, {"id": name}) for name in names]
    claims.prepare(Registration(contract, handler), requests)


def tally(name="fake"):
    return Counter(Operation.objects.filter(contract_name=name).values_list("status", flat=True))


def work(clock=None, seconds=0):
    if clock:
        clock.advance(seconds)
    worker = Worker()
    worker.run(once=True)
    assert worker.failures == 0


def work_in_this_thread(concurrency=8, failures=None):
    """One search, and all that follows from it. Whatever would have a thread runs in its turn."""
    started, unexpected = deque(), Failures()
    lanes = Lanes(
        concurrency,
        LEASE_SECONDS,
        failures or unexpected,
        start=started.append,
        stopping=lambda: False,
        on_no_jobs=lambda: None,
        on_idle=lambda: None,
    )
    lanes.search()
    while started:
        started.popleft()()
    assert unexpected.count == 0


def serve_one_batch(queue, registration, skip=()):
    """Do as a worker's thread does: take a turn, claim one row, and make its calls."""
    dispatcher = Dispatcher(registration, LEASE_SECONDS)
    with dispatcher.turn():
        for step in queue.claim(dispatcher, Batch(lambda: 1, skip=skip)):
            dispatcher.finish(step)


def operation(name="one"):
    return Operation.objects.get(id=f"fake:{name}")


def history(name="one"):
    return list(events.history(events.stream_of(f"fake:{name}")))


def incidents():
    return [incident.kind for incident in Incident.objects.all()]


def calls(provider):
    return [call.kind for call in provider.requests]


def answering(status, output=None):
    return lambda arguments, idempotency_key: OutcomeProbeResult(status, output)


def raising(error):
    def function(arguments, idempotency_key):
        raise error

    return function


class Gate:
    """Holds calls of `function`, before it runs or after, until the test opens it."""

    def __init__(self, function, *, after=False):
        self.function, self.after = function, after
        self.arrivals = threading.Semaphore(0)
        self.opened = threading.Event()
        self.threads = []

    def __call__(self, arguments, idempotency_key):
        if not self.after:
            self.hold()
        try:
            return self.function(arguments, idempotency_key=idempotency_key)
        finally:
            if self.after:
                self.hold()

    def hold(self):
        self.threads.append(threading.current_thread())
        self.arrivals.release()
        assert self.opened.wait(DEADLINE_SECONDS)

    def reached(self):
        assert self.arrivals.acquire(timeout=DEADLINE_SECONDS)

    @contextmanager
    def holding(self, action):
        """Run `action` in a thread. The block runs while it is held here; then it finishes."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(closing_connections, action)
            try:
                self.reached()
                yield future
            finally:
                self.opened.set()
            future.result()


class Crash(BaseException):
    """Like a kill, it passes every `except` in the ledger."""


class MortalWorld(FakeClock):
    """A world whose process dies at a chosen commit, and is followed by another."""

    def __init__(self):
        super().__init__()
        self.generation = 0
        self.doom = None
        self.proves_death = True

    def die(self, when, name, number=1):
        self.doom, self.to_go = (when, name), number

    def process(self):
        return f"process-{self.generation}"

    def is_dead(self, process):
        return self.proves_death and process != self.process()

    @contextmanager
    def commit(self, name):
        with transaction.atomic():
            yield
            self.pass_by("before", name)
        self.pass_by("after", name)

    def pass_by(self, *point):
        if point == self.doom:
            self.to_go -= 1
            if not self.to_go:
                self.kill()

    def kill(self):
        self.doom = None
        self.generation += 1
        raise Crash


def start_python(*arguments, cwd, **variables):
    """A Python that knows nothing of this project's settings."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("COUNTERFOIL_", "DJANGO_", "DATABASE_URL"))
    }
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=DEADLINE_SECONDS)
    finally:
        process.kill()
    assert process.returncode == status, output + errors
    return output


def python(*arguments, cwd, status=0, **variables):
    return finish(start_python(*arguments, cwd=cwd, **variables), status)
