"""What is done to the processes. Each fault waits for work in flight, strikes, and is undone."""

import re
import resource
import signal
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from tests.chaos.fleet import LEASE_SECONDS
from tests.servers import wait_until

FREEZE_SECONDS = LEASE_SECONDS + 2
REFUSAL_SECONDS = 3
AIM_SECONDS = 5  # After this a fault strikes anyway, and the report shows that it missed.

# Not `duplicate-delivery`: a keyless provider then doubles a capture that was sent only once.
AT_THE_ERP = (
    "before-commit",
    "after-commit-before-ack",
    "late-commit",
    "500-after-commit",
    "timeout-after-commit",
    "rate-limit",
    "outage",
    "pending",
)


@dataclass(frozen=True)
class Strike:
    fault: str
    at: float
    senders: tuple[int, ...]  # The workers whose sends it could hit, by process ID.
    servers: tuple[str, ...]  # The web servers whose calls it could hit.


def pid_of(sender):
    return int(re.search(r"/(\d+)-", sender)[1])


class Saboteur:
    def __init__(self, fleet, crowd, dice):
        self.fleet, self.crowd, self.dice = fleet, crowd, dice
        self.strikes = []
        self.errors = []
        self.recovery_seconds = None  # From the end of the long outage until all was healthy.

    def everything(self):
        faults = [self.kill_worker, self.freeze_worker, self.kill_web, self.freeze_web]
        faults.append(self.kill_erp)
        if self.fleet.cluster:
            return [*faults, self.crash_postgresql, self.make_database_read_only]
        return [*faults, self.fill_disk] if hasattr(resource, "prlimit") else faults

    def rolling_restart(self):
        def restart(process):
            if process in self.fleet.webs:
                self._aim(lambda: [process] * (process.url in self.crowd.waiting), [process])
            else:
                self._busy_worker()
            self._restart("Rolling restart", process)

        return [partial(restart, process) for process in self.fleet.processes]

    def arm_erp(self, count):
        sql = "INSERT INTO erp_mock_armedfault (name, remaining, hold) VALUES (?, 1, 0)"
        self.fleet.at_erp(sql, *[[name] for name in self.dice.sample(AT_THE_ERP, count)])

    def calm_erp(self):
        self.fleet.at_erp("DELETE FROM erp_mock_armedfault")
        self.fleet.at_erp("UPDATE erp_mock_delayedwrite SET due_at = '2000-01-01 00:00:00'")

    def kill_worker(self):
        self._kill("SIGKILL a worker", self._busy_worker())

    def kill_web(self):
        self._kill("SIGKILL a web server", self._busy_web())

    def kill_erp(self):
        self._busy_worker()
        self._kill("SIGKILL the ERP", self.fleet.erp)

    def freeze_worker(self):
        self._freeze("SIGSTOP a worker", self._busy_worker())

    def freeze_web(self):
        self._freeze("SIGSTOP a web server", self._busy_web())

    def terminate_worker(self):
        self._restart("SIGTERM a worker", self._busy_worker())

    def crash_postgresql(self):
        self._busy_worker()
        self._note("Crash PostgreSQL")
        self.fleet.cluster.crash()
        self.fleet.cluster.start()

    def make_database_read_only(self):
        self._busy_worker()
        self.fleet.cluster.set_read_only("on")
        self._note("Database refuses writes")
        time.sleep(REFUSAL_SECONDS)
        self.fleet.cluster.set_read_only("off")

    def fill_disk(self):
        self._busy_worker()
        with self._disk_full():
            self._note("Database refuses writes")
            time.sleep(REFUSAL_SECONDS)

    def long_outage(self, seconds):
        """PostgreSQL is down, or SQLite's disk is full."""
        webs, on_postgresql = self.fleet.webs, bool(self.fleet.cluster)
        expected = "database_unreachable" if on_postgresql else "cannot_write"
        self._busy_worker()
        self._note(f"Database outage of {seconds} s")
        with self._postgresql_down() if on_postgresql else self._disk_full():
            end = time.monotonic() + seconds
            if (status := webs[0].health()["status"]) != expected:
                self.errors.append(f"/healthz said {status} during the outage")
            time.sleep(max(0, end - time.monotonic()))
        ended = time.monotonic()
        wait_until(lambda: all(web.health()["status"] == "ok" for web in webs))
        self.recovery_seconds = time.monotonic() - ended

    @contextmanager
    def _postgresql_down(self):
        self.fleet.cluster.crash()
        yield
        self.fleet.cluster.start()

    @contextmanager
    def _disk_full(self):
        """Every write to a file fails, even in the middle of a commit."""
        gateway = (*self.fleet.webs, *self.fleet.workers)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        _limit_files([pid for process in gateway for pid in process.family()], (0, usual[1]))
        yield
        _limit_files([pid for process in gateway for pid in process.family()], usual)

    def revive(self):
        """Do what a service manager does for a process that started during an outage."""
        for process in self.fleet.processes:
            if process.popen.poll() is not None:
                last_words = process.last_words()
                if "The database cannot be used" not in str(last_words):
                    self.errors.append(f"{process.name} ended by itself: {last_words}")
                process.start()

    def _kill(self, fault, process):
        process.signal(signal.SIGSTOP)  # So that the time noted is that of its last instruction.
        self._note(fault, process)
        process.kill()
        self._start(process)

    def _freeze(self, fault, process):
        process.signal(signal.SIGSTOP)
        self._note(fault, process)
        time.sleep(FREEZE_SECONDS)
        process.signal(signal.SIGCONT)

    def _restart(self, fault, process):
        self._note(fault, process)
        # A process that is still starting has no handler yet, and no work either.
        if (status := process.stop()) not in (0, -signal.SIGTERM):
            self.errors.append(f"{process.name} left with status {status} on SIGTERM")
        self._start(process)

    def _start(self, process):
        process.start()
        if process.url:
            wait_until(process.answers)

    def _note(self, fault, process=None):
        fleet = self.fleet
        hit = fleet.processes if process in (None, fleet.erp) else [process]
        senders = tuple(each.pid for each in fleet.workers if each in hit)
        servers = tuple(each.url for each in fleet.webs if each in hit)
        self.strikes.append(Strike(fault, time.time(), senders, servers))

    def _busy_worker(self):
        def sending():
            sql = "SELECT lease_holder FROM effects_operation WHERE status = 'dispatched'"
            pids = {pid_of(holder) for (holder,) in self.fleet.ledger(sql)}
            return [worker for worker in self.fleet.workers if worker.pid in pids]

        return self._aim(sending, self.fleet.workers)

    def _busy_web(self):
        webs = self.fleet.webs
        return self._aim(lambda: [web for web in webs if web.url in self.crowd.waiting], webs)

    def _aim(self, busy, everyone):
        deadline = time.monotonic() + AIM_SECONDS
        while not (found := busy()) and time.monotonic() < deadline:
            time.sleep(0.02)
        targets = found or everyone
        return targets[int(self.dice.random() * len(targets))]


def _limit_files(pids, limits):
    for pid in pids:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
