"""The worker: it finds what is due and runs it in threads, so that no caller has to retry."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from django.db import Error, connections

from effects import conf, redaction, registry
from effects.host import wakeups
from effects.running import calls, connection_pool, heartbeats, queues
from effects.running.failures import Failures
from effects.running.lanes import Lanes
from effects.running.threads import Threads

# New work sends a wake-up. Polling finds what falls due by the clock, and covers a lost wake-up.
POLL_SECONDS = 0.5
# A search costs as much as several sends, so a stream of wake-ups shares one.
SEARCH_GAP_SECONDS = 0.05
# For all jobs together. The search, the wake-ups and the leases each have one more.
CONNECTIONS = 8
# Inside the 30 seconds that systemd and Kubernetes are commonly given before SIGKILL.
SHUTDOWN_SECONDS = 20

logger = logging.getLogger(__name__)


class Worker:
    """Runs due work. Each contract has a lane, which makes up to `concurrency` calls at once."""

    def __init__(
        self,
        *,
        concurrency: int = conf.Settings.WORKER_CONCURRENCY,
        lease_seconds: float = conf.Settings.LEASE_SECONDS,
    ) -> None:
        self.concurrency = concurrency
        self.lease_seconds = lease_seconds
        self._failures = Failures()
        self._pool = connection_pool.Pool(CONNECTIONS)
        self._threads = Threads()
        self._wake = threading.Event()
        self._idle = threading.Event()
        self._stopping = False
        self._exit_by = 0.0

    @property
    def failures(self) -> int:
        return self._failures.count

    def run(self, *, once: bool = False) -> None:
        """Work until `stop`, or with `once` until nothing is due."""
        self._failures = Failures(retries=not once)
        lanes = Lanes(
            self.concurrency,
            self.lease_seconds,
            self._failures,
            start=self._start,
            stopping=lambda: self._stopping,
            on_no_jobs=self._wake.set,
            on_idle=self._idle.set,
        )
        try:
            self._drain(lanes) if once else self._serve(lanes)
        finally:
            self._shut_down(lanes)

    def stop(self) -> None:
        """Start no more sends. Those under way may finish. Safe in a signal handler."""
        self._stopping = True

    def wait_for_late_handlers(self) -> None:
        """After `run`, give handlers that outlived their timeout the rest of the time to exit."""
        for thread in calls.running_handlers():
            thread.join(max(0, self._exit_by - time.monotonic()))

    def _drain(self, lanes: Lanes) -> None:
        done = None
        while not self._stopping and not (lanes.idle and lanes.done == done):
            self._idle.clear()
            done = lanes.done if lanes.idle else None
            lanes.search()
            if not lanes.idle:
                self._idle.wait(POLL_SECONDS)

    def _serve(self, lanes: Lanes) -> None:
        heartbeat = heartbeats.Writer()
        heard: set[tuple[str, str]] = set()
        with ExitStack() as stack:
            stack.callback(heartbeat.stop)
            stack.enter_context(wakeups.calling(wakeups.WORK, self._wake.set))
            while not self._stopping:
                self._wake.clear()
                for name, version in set(registry.registrations) - heard:
                    heard.add((name, version))
                    expect = partial(lanes.expect_new_work, name, version)
                    stack.enter_context(wakeups.calling(queues.topic(name, version), expect))
                try:
                    lanes.search()
                except Error as error:
                    logger.error(
                        "The worker cannot read the database: %s", redaction.describe(error)
                    )
                    connections.close_all()
                    self._pool.close_idle()
                else:
                    heartbeat.beat()
                time.sleep(SEARCH_GAP_SECONDS)
                self._wake.wait(POLL_SECONDS - SEARCH_GAP_SECONDS)

    def _start(self, work: Callable[[], object]) -> None:
        def run() -> None:
            connection_pool.current.set(self._pool)
            work()

        self._threads.start(run)

    def _shut_down(self, lanes: Lanes) -> None:
        self._stopping = True
        self._exit_by = time.monotonic() + SHUTDOWN_SECONDS
        while not lanes.idle and (left := self._exit_by - time.monotonic()) > 0:
            self._idle.wait(left)
            self._idle.clear()
        self._threads.close()
        self._pool.close()
