"""The product's clock, commits, processes and threads, under the scheduler's control."""

import itertools
import traceback
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

from django.db import OperationalError, connection, transaction

from approvals.lifecycle import propose
from effects import seam
from effects.running import calls, dispatch, failures, group_commit, leases, turns
from tests.simulator.mix import LEASE_SECONDS, STALL_SECONDS
from tests.simulator.scheduler import Event, Process, Scheduler

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class DatabaseDown(OperationalError):
    pass


class Renewal:
    stopped = False

    def stop(self):
        self.stopped = True


class World(Scheduler, seam.World):
    def __init__(self, random, mix, after_commit):
        super().__init__()
        self.random = random
        self.mix = mix
        self.after_commit = after_commit
        self.stormy = False
        self.processes = {}
        self.request_numbers = itertools.count(1)  # So that no two results are alike.

    @contextmanager
    def installed(self):
        """Beside the seam, stand in for the places that use a real thread or a real wait."""
        time = SimpleNamespace(sleep=self.sleep, monotonic=lambda: self.time)
        # Every wake-up is lost, so whoever waits for a turn must find it by polling.
        woken = SimpleNamespace(wait=self.sleep, clear=lambda: None)
        wakeups = SimpleNamespace(listening=lambda _: nullcontext(woken), notify=lambda _: None)
        shared = group_commit._Shared
        alone = SimpleNamespace(run=lambda work, item: work([item])[0])
        sharing = {
            "_Shared": lambda work, after: shared(work, after, ended=Event(self)),
            "LINGER_SECONDS": self.mix.linger_seconds,
            "time": time,
        }
        with ExitStack() as stack:
            stack.enter_context(seam.replaced(self))
            stack.enter_context(patch.object(calls, "_within", self.within))
            stack.enter_context(patch.multiple(leases, start=self.renew, stop=Renewal.stop))
            stack.enter_context(patch.multiple(dispatch, time=time, in_the_background=self.thread))
            stack.enter_context(patch.object(failures, "time", time))
            stack.enter_context(patch.multiple(group_commit, **sharing))
            # Each agent stands for a web process of its own.
            stack.enter_context(patch.object(propose, "_proposers", alone))
            stack.enter_context(patch.multiple(turns, time=time, wakeups=wakeups))
            stack.callback(self.close)
            yield

    def start(self, role, *, sends=False):
        process = Process(f"{role}.{len(self.processes) + 1}", sends)
        self.processes[process.name] = process
        return process

    def thread(self, work):
        """Start a task in this process. It may send what this task has just claimed."""
        task = self.spawn(work, self.task.process)
        task.commits = self.task.commits[-1:]
        return task

    def strikes(self, fault):
        return self.stormy and self.random.random() < self.mix.faults.get(fault, 0)

    def turn(self, where):
        """Let anyone else go first. Here the process may also die or freeze."""
        if connection.in_atomic_block:
            self.note("raised", error=f"A transaction is open {where}.")
            return
        process = self.task.process
        if self.strikes("crash"):
            self.note(f"dies {where}")
            process.dead = True
        elif self.strikes("stall") or self.strikes(f"stall {where}"):
            seconds = self.random.choice(STALL_SECONDS)
            self.note(f"freezes {where}", seconds=seconds)
            process.frozen_since, process.frozen_until = self.time, self.time + seconds
        self.sleep(self.random.expovariate(self.random.choice([20, 20, 1])))

    def now(self):
        return EPOCH + timedelta(seconds=self.time + self.skew)

    def process(self):
        return self.task.process.name

    def is_dead(self, process):
        return self.mix.one_host and self.processes[process].dead

    @contextmanager
    def commit(self, name):
        if connection.in_atomic_block:
            with transaction.atomic():
                yield
            return
        self.turn(f"before the commit '{name}'")
        with self._noting_errors(), transaction.atomic():
            yield
            if self.strikes("commit_fails"):
                self.note(f"fails to commit '{name}'")
                raise DatabaseDown
        self.task.commits.append(self.moment)
        self.note(f"commits '{name}'")
        self.after_commit()
        self._thaw_at_a_bad_moment()
        # People hear their answer in the step of its commit, which puts their deeds in exact order.
        if self.task.process.sends:
            if self.strikes("commit_fails"):
                self.note("is not told that it committed")
                raise DatabaseDown
            self.turn(f"after the commit '{name}'")

    @contextmanager
    def _noting_errors(self):
        """A worker hides the error of a shared commit, by doing each part again alone."""
        try:
            yield
        except Exception as error:
            if self.task.process.sends and not isinstance(error, DatabaseDown):
                self.note("raised", error=traceback.format_exc())
            raise

    def _thaw_at_a_bad_moment(self):
        """A stale process does most harm when it wakes in the middle of its successor's work."""
        for process in self.processes.values():
            stale = process.frozen_since + LEASE_SECONDS < self.time < process.frozen_until
            if stale and self.strikes("early_thaw"):
                self.note("thaws early", actor=process.name)
                self.thaw(process)

    def within(self, registration, seconds, work, on_late=None):
        if seconds is None:
            return work()
        caller, results, waiting = self.task, [], True
        held_turns = turns.shared()

        def run():
            with held_turns:
                results.append(work())
            if waiting:
                self.wake(caller)
            elif on_late:
                on_late(results[0])

        task = self.thread(run)
        task.thread, task.gr_context = caller.thread, copy_context()
        self.sleep(seconds)
        waiting = False
        if not results:
            self.note("stops waiting for the call")
        return results[0] if results else None

    def renew(self, renew_once, lease_seconds):
        renewal, interval = Renewal(), lease_seconds / leases.RENEWALS_PER_LEASE

        def run():
            while not renewal.stopped:
                try:
                    renew_once()
                except DatabaseDown:
                    self.note("misses a renewal")
                self.sleep(interval)

        self.spawn(run, self.task.process, after=interval, background=True)
        return renewal
