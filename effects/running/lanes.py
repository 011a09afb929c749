"""Shares a worker's threads among its work. Nothing here waits, so a simulator can drive it.

Each contract has a lane. When the lane has free threads and a queue may hold work for it, one
thread claims a batch with a row for each free thread, and every call of the batch starts at once.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from effects import databases, registry, seam
from effects.host import log_context
from effects.ledger.values import Step
from effects.running import connection_pool, due, queues
from effects.running.dispatch import Dispatcher
from effects.running.due import Job
from effects.running.failures import Failures
from effects.running.group_commit import Group
from effects.running.queues import Batch

# Threads, in multiples of what one lane may use. A lane with none at work may always start one.
THREADS_IN_ALL = 8
THREADS_FOR_A_DESTINATION = 4
# Claims that run the user's code hold a database connection meanwhile, and must leave some.
SLOW_CLAIMS_IN_ALL = 5
SLOW_CLAIMS_FOR_A_LANE = 3
JOBS_FOUND_PER_THREAD = 32


class _Source(NamedTuple):
    queue: int  # Its place in `queues.queues`.
    version: str


@dataclass(eq=False)
class _Claim:
    source: _Source
    threads: int = 1
    taken: list[str] = field(default_factory=list)


@dataclass(eq=False)
class _Lane:
    name: str
    destination: str
    most: int
    threads: int = 0  # At work, or set aside for a claim.
    jobs: deque[Job] = field(default_factory=deque)
    sources: set[_Source] = field(default_factory=set)  # Those that may have work for it.
    claim: _Claim | None = None  # One at a time, so that free threads gather for the next.
    # After a full batch of quick calls, free threads wait for one to end, or for the next search.
    # Otherwise a backlog goes on for ever in two half batches, at nearly twice the cost.
    gathering: bool = False
    singly: int = 0  # After a batch has failed, so many claims take one row, to find the bad one.
    in_hand: set[str] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)  # Left to others until the next search.
    outcomes: dict[str, Group] = field(default_factory=dict)  # By version.


class Lanes:
    def __init__(
        self,
        concurrency: int,
        lease_seconds: float,
        failures: Failures,
        *,
        start: Callable[[Callable[[], object]], object],
        stopping: Callable[[], bool],
        on_no_jobs: Callable[[], object],
        on_idle: Callable[[], object],
    ) -> None:
        """`start` runs a function in a thread. When a lane has no jobs left, more may be due."""
        self.concurrency, self.lease_seconds, self.failures = concurrency, lease_seconds, failures
        self._start, self._stopping = start, stopping
        self._on_no_jobs, self._on_idle = on_no_jobs, on_idle
        self._lock = threading.Lock()
        self._lanes: dict[str, _Lane] = {}
        self._job_keys: set[str] = set()
        self._threads: Counter[str] = Counter()  # By destination.
        self._slow_claims: Counter[_Lane] = Counter()
        self.done = 0  # How many jobs and rows have been taken up.

    @property
    def idle(self) -> bool:
        with self._lock:
            return not self._threads.total()

    def search(self) -> None:
        """Look in the database for all that is due, and start on it."""
        now, limit = seam.now(), self.concurrency * JOBS_FOUND_PER_THREAD
        with self._lock:
            search = due.Search(now, limit, self._job_keys | self.failures.backing_off())
        jobs = [job for finder in due.finders for job in self._find(finder, search)]
        found = [
            (place, name, version)
            for place, queue in enumerate(queues.queues)
            for name, version in queue.contracts_due(now)
        ]
        with self._lock:
            for job in jobs:
                lane = self._lane(job.lane)
                if job.key not in self._job_keys and len(lane.jobs) < limit:
                    self._job_keys.add(job.key)
                    lane.jobs.append(job)
            for lane in self._lanes.values():
                lane.passed.clear()
                lane.gathering = False
            for source in found:
                self._add_source(*source)
        self._advance()

    def expect_new_work(self, name: str, version: str) -> None:
        """Claim for the contract from the last queue, which is the one that new work enters."""
        with self._lock:
            self._add_source(len(queues.queues) - 1, name, version)
        self._advance()

    def _find(self, finder: due.Finder, search: due.Search) -> list[Job]:
        """Run one finder. If it fails, back it off like a job and let the others go on."""
        if (key := f"the search {finder!r}") in search.skip:
            return []
        try:
            return [job for job in finder(search) if job.key not in search.skip]
        except databases.OUTAGES:
            raise
        except Exception as error:
            self.failures.note(key, error)
            return []

    def _lane(self, name: str, destination: str | None = None) -> _Lane:
        if name not in self._lanes:
            self._lanes[name] = _Lane(name, destination or name, self.concurrency)
        return self._lanes[name]

    def _add_source(self, place: int, name: str, version: str) -> None:
        if registration := registry.find(name, version):
            lane, limit = self._lane(name, registration.destination), registration.limit
            lane.most = min(self.concurrency, limit.at_once if limit else self.concurrency)
            lane.sources.add(_Source(place, version))

    def _room(self, lane: _Lane) -> int:
        """Count the threads that the lane may start now."""
        if self._stopping():
            return 0
        shared = min(
            THREADS_IN_ALL * self.concurrency - self._threads.total(),
            THREADS_FOR_A_DESTINATION * self.concurrency - self._threads[lane.destination],
        )
        return max(min(lane.most - lane.threads, shared), 0 if lane.threads else 1)

    def _may_claim(self, lane: _Lane) -> bool:
        if lane.claim or lane.gathering or not lane.sources:
            return False
        slow = self._slow_claims
        has_room = slow[lane] < SLOW_CLAIMS_FOR_A_LANE and slow.total() < SLOW_CLAIMS_IN_ALL
        return has_room or not _is_slow(lane, min(lane.sources))

    def _occupy(self, lane: _Lane, count: int) -> None:
        lane.threads += count
        self._threads[lane.destination] += count

    def _advance(self) -> None:
        """Start whatever there is room for."""
        starts: list[tuple[_Lane, Callable[[], object]]] = []
        with self._lock:
            for lane in self._lanes.values():
                while (lane.jobs or self._may_claim(lane)) and self._room(lane):
                    self._occupy(lane, 1)
                    if lane.jobs:
                        starts.append((lane, partial(self._run_job, lane, lane.jobs.popleft())))
                    else:
                        lane.claim = _Claim(min(lane.sources))
                        lane.sources.remove(lane.claim.source)
                        self._slow_claims[lane] += _is_slow(lane, lane.claim.source)
                        starts.append((lane, partial(self._serve, lane, lane.claim)))
        for lane, work in starts:
            self._in_a_thread(lane, work)

    def _in_a_thread(self, lane: _Lane, work: Callable[[], object]) -> None:
        """Run work for which a thread has been set aside, and then free that thread."""

        def run() -> None:
            try:
                work()
            finally:
                with self._lock:
                    self._occupy(lane, -1)
                self._advance()
                if self.idle:
                    self._on_idle()

        self._start(run)

    def _run_job(self, lane: _Lane, job: Job) -> None:
        try:
            with (
                connection_pool.borrowed(),
                log_context.about(job.key if job.is_operation else None),
            ):
                job.run()
        except BaseException as error:
            self.failures.note(job.key, error, is_operation=job.is_operation)
        with self._lock:
            self.done += 1
            self._job_keys.discard(job.key)
        if not lane.jobs:
            self._on_no_jobs()

    def _serve(self, lane: _Lane, claim: _Claim) -> None:
        """Claim a batch. Make its first call in this thread, and each other in one of its own."""
        registration = registry.registrations[lane.name, claim.source.version]
        dispatcher = Dispatcher(registration, self.lease_seconds, self._stopping, in_a_worker=True)
        with ExitStack() as turn:
            steps = self._claim(lane, claim, dispatcher, turn)
            operation_ids = [step.operation.id for step in steps]
            with self._lock:
                self._occupy(lane, max(1, len(steps)) - claim.threads)
                self._slow_claims[lane] -= _is_slow(lane, claim.source)
                lane.in_hand -= set(claim.taken).difference(operation_ids)
                outcomes = lane.outcomes.setdefault(claim.source.version, Group())
                is_full = len(steps) == claim.threads and not dispatcher.claims_singly
                lane.gathering = is_full and outcomes.is_quick
                if lane.claim is claim:
                    lane.claim = None
            if not steps:
                return
            checks = Group()
            checks.expect(operation_ids)
            outcomes.expect(operation_ids)
            dispatcher = replace(dispatcher, checks=checks, outcomes=outcomes)
            for step in steps[1:]:
                self._in_a_thread(lane, partial(self._call, lane, dispatcher, step))
            self._advance()
            self._call(lane, dispatcher, steps[0])

    def _claim(
        self, lane: _Lane, claim: _Claim, dispatcher: Dispatcher, turn: ExitStack
    ) -> list[Step]:
        """Return the steps that have a call to make."""
        key = f"the queue of {lane.name}"
        with self._lock:
            skip = lane.in_hand | lane.passed | self.failures.backing_off()
        if key in skip:
            return []
        try:
            has_turn = turn.enter_context(dispatcher.turn())
            batch = Batch(
                partial(self._reserve, lane, claim, dispatcher),
                partial(self._note_taken, lane, claim, dispatcher, has_turn),
                skip,
            )
            with connection_pool.borrowed():
                steps = queues.queues[claim.source.queue].claim(dispatcher, batch)
        except BaseException as error:
            with self._lock:
                if isinstance(error, databases.OUTAGES):
                    lane.sources.clear()  # Until the next search.
                elif claim.taken:
                    lane.sources.add(claim.source)
                if len(claim.taken) > 1:
                    lane.singly = len(claim.taken)
                    return []
            self.failures.note((claim.taken or [key])[0], error, is_operation=bool(claim.taken))
            return []
        return [step for step in steps if step.claim]

    def _reserve(self, lane: _Lane, claim: _Claim, dispatcher: Dispatcher) -> int:
        """Set aside the lane's free threads for the claim. Return how many rows it may take."""
        with self._lock:
            if not (lane.singly or dispatcher.claims_singly):
                self._occupy(lane, more := self._room(lane))
                claim.threads += more
            lane.singly = max(0, lane.singly - 1)
        return claim.threads

    def _note_taken(
        self,
        lane: _Lane,
        claim: _Claim,
        dispatcher: Dispatcher,
        has_turn: bool,
        taken: list[str],
        passed: list[str],
    ) -> None:
        with self._lock:
            claim.taken = taken
            self.done += len(taken)
            lane.in_hand.update(taken)
            lane.passed.update(passed)
            if has_turn and len(taken) + len(passed) == claim.threads:
                lane.sources.add(claim.source)  # It may hold more.
            # The user's code may be slow, and the next claim does not wait for that.
            if dispatcher.registration.runs_in_the_claim:
                lane.claim = None
        self._advance()

    def _call(self, lane: _Lane, dispatcher: Dispatcher, step: Step) -> None:
        operation_id = step.operation.id
        try:
            with log_context.about(operation_id):
                dispatcher.finish(step)
        except BaseException as error:
            self.failures.note(operation_id, error, is_operation=True)
        dispatcher.excuse(operation_id)
        with self._lock:
            lane.in_hand.discard(operation_id)
            lane.gathering = False


def _is_slow(lane: _Lane, source: _Source) -> bool:
    return registry.registrations[lane.name, source.version].runs_in_the_claim
