"""Keep a few child processes running until a signal says to stop."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from django.core.management import CommandError

from approvals.site import exit_with_parent

POLL_SECONDS = 0.1
FIRST_DELAY_SECONDS = 0.5
# A child that keeps failing is still tried twice a minute: its database may come back.
LONGEST_DELAY_SECONDS = 30.0
# A stopped process keeps SQLite's write lock until it dies. Others wait twice this long for it.
FROZEN_SECONDS = 30.0


@dataclass
class Child:
    """A Python module, run as a process of its own."""

    name: str
    module: str
    arguments: Sequence[str]
    #: Tells whether it has begun to serve. If None, start-up does not wait for it.
    is_ready: Callable[[], bool] | None = None
    descriptors: Sequence[int] = ()

    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    starts_at: float = field(default=0.0, init=False)
    delay_seconds: float = field(default=0.0, init=False)
    frozen_at: float | None = field(default=None, init=False)

    def start(self) -> None:
        self.starts_at, self.frozen_at = time.monotonic(), None
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", exit_with_parent.__name__, self.module, *self.arguments],
            stdin=subprocess.PIPE,
            pass_fds=self.descriptors,
            # The child imports what this process would, wherever that was found.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUNBUFFERED": "1"},
        )

    def kill_if_frozen(self) -> bool:
        if self.process is None or self.process.returncode is not None:
            return False
        # Ctrl-Z stops this process too, so by the time it asks, the child is running again.
        changed, status = os.waitpid(self.process.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed:
            self.frozen_at = time.monotonic() if os.WIFSTOPPED(status) else None
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                # The kernel reports an exit only once, so Popen would never learn of it.
                self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.frozen_at is None or time.monotonic() - self.frozen_at < FROZEN_SECONDS:
            return False
        self.process.kill()
        self.process.wait()
        return True

    def reap(self) -> str | None:
        """If the process has ended, say how, and set the time of its next start."""
        if self.process is None or (status := self.process.poll()) is None:
            return None
        self.process.communicate()  # Closes the pipe that the child watches.
        self.process = None
        now = time.monotonic()
        self.delay_seconds = next_delay(self.delay_seconds, ran_seconds=now - self.starts_at)
        self.starts_at = now + self.delay_seconds
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"The {self.name} {how}"


def next_delay(last_seconds: float, *, ran_seconds: float) -> float:
    """Double the delay after each short run, and reset it after a long one."""
    if ran_seconds >= LONGEST_DELAY_SECONDS:
        return FIRST_DELAY_SECONDS
    return min(max(2 * last_seconds, FIRST_DELAY_SECONDS), LONGEST_DELAY_SECONDS)


class Supervisor:
    def __init__(self, children: Sequence[Child], report: Callable[[str], None]) -> None:
        self.children = children
        self.report = report
        self.stop_requests = 0

    def run(self, when_ready: Callable[[], None]) -> None:
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, self._request_stop)
        awaited = [child for child in self.children if child.is_ready]
        try:
            while not self.stop_requests:
                for child in self.children:
                    self._keep_running(child, has_served=child not in awaited)
                if awaited:
                    awaited = [each for each in awaited if each.is_ready and not each.is_ready()]
                    if not awaited:
                        when_ready()
                time.sleep(POLL_SECONDS)
        finally:
            self._stop()

    def _request_stop(self, *_: object) -> None:
        self.stop_requests += 1

    def _keep_running(self, child: Child, *, has_served: bool) -> None:
        if child.kill_if_frozen():
            self.report(f"The {child.name} has been stopped for {FROZEN_SECONDS:g} s.")
        ending = child.reap()
        if self.stop_requests:
            return  # Ctrl-C reaches the children too, so this is no failure.
        if ending and not has_served:
            raise CommandError(f"{ending} before it had answered.")
        if ending:
            self.report(f"{ending}. It starts again in {child.delay_seconds:g} s.")
        if child.process is None and time.monotonic() >= child.starts_at:
            child.start()

    def _stop(self) -> None:
        """Stop the children last to first, so that each outlives those that depend on it."""
        deadline = time.monotonic() + exit_with_parent.GRACE_SECONDS
        for _, alike in groupby(reversed(self.children), lambda child: child.name):
            processes = [child.process for child in alike if child.process]
            for process in processes:
                process.terminate()
            for process in processes:
                self._end(process, deadline)

    def _end(self, process: subprocess.Popen[bytes], deadline: float) -> None:
        # A second Ctrl-C ends the wait. A send that is cut short is recovered like any crash.
        while process.poll() is None and time.monotonic() < deadline and self.stop_requests < 2:
            time.sleep(POLL_SECONDS / 4)
        process.kill()
        process.communicate()
