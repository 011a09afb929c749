"""The processes that call providers: workers, and scripts that use the ledger as a library."""

from contextlib import suppress
from functools import partial

from approvals.lifecycle import admit
from effects import EffectExecutor
from effects.running import due
from tests.simulator.mix import LEASE_SECONDS
from tests.simulator.network import encoded
from tests.simulator.scheduler import Process
from tests.simulator.world import DatabaseDown

JOBS_PER_LANE = 4
# Work that stays due, as under a pause, is looked for this seldom while nothing is committed.
IDLE_SECONDS = 15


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
        """The worker's loop, with a task for each thread."""
        world, in_hand, idle = self.world, set(), (None, 0)

        def run(job):
            with suppress(DatabaseDown):
                job.run()
            in_hand.discard(job.key)

        while True:
            world.sleep(world.random.uniform(0.2, 4 if world.stormy else 12))
            if idle[0] == self.observer.commits and world.time < idle[1]:
                continue
            if not (finders := self._finders()):
                continue
            search = due.Search(world.now(), LEASE_SECONDS, JOBS_PER_LANE, frozenset(in_hand))
            jobs = {job.key: job for job in due.jobs(search, finders)}
            for key in sorted(jobs):
                in_hand.add(key)
                world.spawn(partial(run, jobs[key]), world.task.process)
            if not jobs:
                idle = (self.observer.commits, world.time + IDLE_SECONDS)

    def script(self, contract, link, batch):
        for body in batch:
            self.world.note("executes", body["arguments"]["reference"], body=encoded(body))
        with suppress(DatabaseDown):
            executor = EffectExecutor(lease_seconds=LEASE_SECONDS)
            results = executor.execute_many(contract=contract, arguments=batch, handler=link.send)
            for result in results:
                self.world.note("is told", result.operation_id, status=result.status.value)

    def _finders(self):
        """Searching is most of a history's cost, so leave out each search that must be empty."""
        now, observer = self.world.now(), self.observer
        may_find = {
            due.operations: any(time <= now for time in observer.due_at["operation"]),
            due.orphans: any(map(self.world.is_dead, observer.holders)),
            admit.due_plans: any(time <= now for time in observer.due_at["plan"]),
        }
        return [finder for finder, worth_it in may_find.items() if worth_it]
