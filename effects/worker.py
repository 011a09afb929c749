"""The worker: it polls for due jobs and runs them in threads, so that no caller has to retry."""

import logging
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from django.db import Error, connections

from effects import conf, databases, redaction, seam
from effects.host import log_context, wakeups
from effects.ledger import incidents
from effects.running import calls, due, group_commit, heartbeats
from effects.running.due import Job

# New work sends a wake-up. Polling finds what falls due by the clock, and covers a lost wake-up.
POLL_SECONDS = 0.5
# A job that raises is backed off, twice as long each time, so that it cannot spin or fill the log.
FIRST_BACKOFF_SECONDS = 5
LONGEST_BACKOFF_SECONDS = 300
# A database outage is usually brief, so it raises an incident only at a job's third failure.
OUTAGE_BACKOFF_SECONDS = 4 * FIRST_BACKOFF_SECONDS
# A thread keeps its database connection for the next job, but not all night.
IDLE_THREAD_SECONDS = 30
# Inside the 30 seconds that systemd and Kubernetes are commonly given before SIGKILL.
SHUTDOWN_SECONDS = 20
JOBS_FOUND_PER_THREAD = 32

logger = logging.getLogger(__name__)


@dataclass
class _Lane:
    waiting: deque[Job] = field(default_factory=deque)
    group: group_commit.ThreadGroup = field(default_factory=group_commit.ThreadGroup)
    threads: int = 0
    running: int = 0
    has_backlog: bool = False  # The latest poll found more than its threads could start.


@dataclass(frozen=True)
class _Backoff:
    seconds: float
    until: float


class Worker:
    """Runs due jobs. Each contract has a lane, which runs up to `concurrency` jobs at once."""

    def __init__(
        self,
        *,
        concurrency: int = conf.Settings.WORKER_CONCURRENCY,
        lease_seconds: float = conf.Settings.LEASE_SECONDS,
    ) -> None:
        self.concurrency = concurrency
        self.lease_seconds = lease_seconds
        self.failures = 0
        self._outages = 0
        self._changed = threading.Condition()
        self._lanes: dict[str, _Lane] = defaultdict(_Lane)
        self._threads: list[threading.Thread] = []
        self._taken: set[str] = set()
        self._backoffs: dict[str, _Backoff] = {}
        self._wake = threading.Event()
        self._stopping = False
        self._exit_by = 0.0
        self._heartbeat = heartbeats.Writer()

    def run(self, *, once: bool = False) -> None:
        """Work until `stop`, or with `once` until nothing is due."""
        with wakeups.listening(wakeups.WORK) as self._wake:
            try:
                while not self._stopping:
                    self._wake.clear()
                    idle = not self._taken
                    if not self._poll(once) and idle and once:
                        break
                    self._wake.wait(POLL_SECONDS)
            finally:
                self._shut_down()

    def stop(self) -> None:
        """Start no more sends. Those under way may finish. Safe in a signal handler."""
        self._stopping = True

    def wait_for_late_handlers(self) -> None:
        """After `run`, give handlers that outlived their timeout the rest of the time to exit."""
        self._join(calls.running_handlers())

    def _poll(self, once: bool) -> int:
        with self._changed:
            skip = self._taken | self._backing_off(once)
        limit = self.concurrency * JOBS_FOUND_PER_THREAD
        try:
            search = due.Search(seam.now(), self.lease_seconds, limit, skip, lambda: self._stopping)
            jobs = [job for finder in due.finders for job in self._find(finder, search)]
        except Error as error:
            if once:
                raise
            logger.error("The worker cannot read the database: %s", redaction.describe(error))
            connections.close_all()
            self._outages += 1
            return 0
        with self._changed:
            for job in jobs:
                lane = self._lanes[job.lane]
                if job.key not in self._taken and len(lane.waiting) < limit:
                    self._enqueue(job, lane)
            for lane in self._lanes.values():
                lane.has_backlog = lane.running + len(lane.waiting) > self.concurrency
            self._changed.notify_all()
        if not once:
            self._heartbeat.beat()
        return len(jobs)

    def _find(self, finder: due.Finder, search: due.Search) -> list[Job]:
        """Run one finder. If it fails, back it off like a job and let the others go on."""
        key = f"finder {finder!r}"
        if key in search.skip:
            return []
        try:
            return list(due.jobs(search, [finder]))
        except databases.OUTAGES:
            raise
        except Exception as error:
            logger.error("A search for work failed: %s", redaction.trace(error))
            self._back_off(key)
            return []

    def _back_off(self, key: str) -> float:
        """Skip a failed job or finder for a while. Returns for how many seconds."""
        with self._changed:
            self.failures += 1
            seconds: float = FIRST_BACKOFF_SECONDS
            if last := self._backoffs.get(key):
                seconds = min(2 * last.seconds, LONGEST_BACKOFF_SECONDS)
            self._backoffs[key] = _Backoff(seconds, time.monotonic() + seconds)
        return seconds

    def _backing_off(self, once: bool) -> set[str]:
        if once:
            return set(self._backoffs)
        now = time.monotonic()
        # A back-off is remembered for a while after its end, so that the next can be longer.
        forget = now - LONGEST_BACKOFF_SECONDS
        self._backoffs = {
            key: backoff for key, backoff in self._backoffs.items() if forget < backoff.until
        }
        return {key for key, backoff in self._backoffs.items() if now < backoff.until}

    def _enqueue(self, job: Job, lane: _Lane) -> None:
        self._taken.add(job.key)
        lane.waiting.append(job)
        most = min(self.concurrency, job.at_once or self.concurrency)
        if lane.threads < min(most, lane.running + len(lane.waiting)):
            lane.threads += 1
            thread = threading.Thread(target=self._serve, args=[lane], name=job.lane, daemon=True)
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
            thread.start()

    def _serve(self, lane: _Lane) -> None:
        outages = self._outages
        while job := self._next(lane):
            if outages != self._outages:
                # A restart ends every thread's connection. Each would fail a job to find that out.
                outages = self._outages
                connections.close_all()
            with lane.group.joined(), log_context.about(job.key if job.is_operation else None):
                self._attempt(job)
            with self._changed:
                lane.running -= 1
                self._taken.discard(job.key)
                # A poll costs as much as a job, so it is not made after each one.
                if not self._taken or (lane.has_backlog and len(lane.waiting) < self.concurrency):
                    lane.has_backlog = False
                    self._wake.set()
        connections.close_all()

    def _next(self, lane: _Lane) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: lane.waiting or self._stopping, IDLE_THREAD_SECONDS)
            if self._stopping or not lane.waiting:
                lane.threads -= 1
                return None
            lane.running += 1
            return lane.waiting.popleft()

    def _attempt(self, job: Job) -> None:
        try:
            job.run()
        except BaseException as error:  # A thread that died would keep its place in the lane.
            logger.error("Work on %s failed: %s", job.key, redaction.trace(error))
            connections.close_all()
            self._outages += isinstance(error, databases.OUTAGES)
            early = self._back_off(job.key) < OUTAGE_BACKOFF_SECONDS
            if job.is_operation and not (early and isinstance(error, databases.OUTAGES)):
                _raise_incident(job.key, error)

    def _shut_down(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._exit_by = time.monotonic() + SHUTDOWN_SECONDS
        self._join(self._threads)
        self._heartbeat.stop()

    def _join(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join(max(0, self._exit_by - time.monotonic()))


def _raise_incident(operation_id: str, error: BaseException) -> None:
    """Raise an incident, because the failed commit was rolled back and left nothing to see."""
    detail = f"A worker failed on it, and will keep trying: {redaction.describe(error)}"
    try:
        incidents.raise_incident(operation_id, "work_failed", detail)
    except Exception as trouble:  # The job's next failure tries again.
        logger.error("No incident could be raised: %s", redaction.describe(trouble))
        connections.close_all()
