"""The processes that call providers: workers, and scripts that use the ledger as a library."""

import traceback
from contextlib import ExitStack, suppress
from functools import partial
from itertools import compress
from unittest.mock import patch

from approvals.lifecycle import admit, advance
from effects import EffectExecutor
from effects.running import due, queues
from effects.running.failures import Failures
from effects.running.lanes import Lanes
from tests.simulator.mix import LEASE_SECONDS
from tests.simulator.network import encoded, version
from tests.simulator.scheduler import Process
from tests.simulator.world import DatabaseDown

# Work that stays due, as under a pause, is looked for this seldom while nothing is written.
IDLE_SECONDS = 15
FINDERS = (due.orphans, admit.due_reviews, advance.due)


class NotedFailures(Failures):
    """A worker survives any error, so the history must be told of those that nothing explains."""

    def __init__(self, world):
        super().__init__()
        self.world = world

    def note(self, key, error, **options):
        if self.world.closed:
            raise error
        if not isinstance(error, DatabaseDown):
            self.world.note("raised", error="".join(traceback.format_exception(error)))
        super().note(key, error, **options)


class Senders:
    def __init__(self, world, observer, contracts):
        self.world = world
        self.observer = observer
        self.contracts = contracts  # Each with its link.

    def begin(self):
        world, random = self.world, self.world.random
        for _ in range(world.mix.workers):
            world.spawn(self.supervise, Process("supervisor"), background=True)
        contract, link = random.choice(self.contracts)
        bodies = [
            {"arguments": {"reference": f"script/{number + 1}"}, "expected": {}}
            for number in range(world.mix.scripted)
        ]
        while bodies:
            size = random.randint(1, len(bodies))
            batch, bodies = bodies[:size], bodies[size:]
            for _ in range(random.choice([1, 2, 3])):  # A rerun, or a rival.
                script = partial(self.script, contract, link, batch)
                world.spawn(script, world.start("script", sends=True), after=random.uniform(0, 25))

    def supervise(self):
        while True:
            process = self.world.start("worker", sends=True)
            self.world.spawn(self.work, process, background=True)
            while not process.dead:
                self.world.sleep(self.world.random.uniform(2, 12))

    def work(self):
        """The worker's loop, around the real lanes."""
        world, observer, idle = self.world, self.observer, (None, 0)
        world.note("starts", at_once=world.mix.concurrency)
        lanes = Lanes(
            world.mix.concurrency,
            LEASE_SECONDS,
            NotedFailures(world),
            start=world.thread,
            stopping=lambda: world.closed,
            on_no_jobs=lambda: None,
            on_idle=lambda: None,
        )
        while True:
            world.sleep(world.random.uniform(0.2, 4 if world.stormy else 12))
            if idle[0] == observer.changes and world.time < idle[1]:
                continue
            if world.stormy and observer.ids("plan", "approved") and self._is_woken():
                name = world.random.choice(world.mix.providers).name
                lanes.expect_new_work(name, version(world.mix))
            elif self._search(lanes):
                idle = (observer.changes, world.time + IDLE_SECONDS)

    def _is_woken(self):
        """Most plans of a sequence are approved long before their turn, and wake nobody."""
        return self.world.random.random() < (0.05 if self.world.mix.sequences else 0.3)

    def script(self, contract, link, batch):
        # With keys, a claim that a crash leaves unsent is simply sent again.
        self.world.note("starts", at_once=None if link.terms.keyed else 1)
        for body in batch:
            self.world.note("executes", body["arguments"]["reference"], body=encoded(body))
        with suppress(DatabaseDown):
            executor = EffectExecutor(lease_seconds=LEASE_SECONDS)
            results = executor.execute_many(contract=contract, arguments=batch, handler=link.send)
            for result in results:
                self.world.note("is told", result.operation_id, status=result.status.value)

    def _search(self, lanes):
        """Searching is most of a history's cost, so leave out each query that must be empty."""
        now, observer = self.world.now(), self.observer
        operations, plans = (
            any(time <= now for time in observer.due_at[table]) for table in ("operation", "plan")
        )
        sequences = observer.sequences_are_due
        orphans = any(map(self.world.is_dead, observer.holders))
        if not (operations or plans or sequences or orphans):
            return False
        finders = compress(FINDERS, [orphans, plans, sequences])
        with patch.object(due, "finders", list(finders)), ExitStack() as stack:
            for queue in compress(queues.queues, [not operations, not plans]):
                stack.enter_context(patch.object(queue, "contracts_due", lambda now: ()))
            lanes.search()
        return True
