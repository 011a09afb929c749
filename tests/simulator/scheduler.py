"""Simulated time, and tasks that take turns in it. One runs at a time: a seed fixes the order."""

import heapq
import itertools
import math
import traceback
from dataclasses import dataclass

from greenlet import GreenletExit, getcurrent, greenlet

from tests.simulator.history import Entry, Moment

# Sixty-fourths of a second are exact both as floats and as microseconds.
TICKS_PER_SECOND = 64


@dataclass(eq=False)
class Process:
    name: str
    sends: bool = False
    dead: bool = False
    frozen_since: float = 0
    frozen_until: float = 0


class Task(greenlet):
    def __init__(self, work, process, *, background):
        super().__init__(work)
        self.process = process
        self.background = background  # The history may end without it.
        self.alarm = None
        self.overdue = False  # Its alarm rang while its process was frozen.
        self.commits = []  # The moment of each.
        self.thread = None  # Tells it from other tasks, except those that make a call for it.


class Event:
    """A `threading.Event` for tasks."""

    def __init__(self, scheduler):
        self._scheduler = scheduler
        self._waiting = []
        self._is_set = False

    def set(self):
        self._is_set = True
        for task in self._waiting:
            self._scheduler.wake(task)

    def wait(self, seconds=None):
        if not self._is_set:
            self._waiting.append(task := self._scheduler.task)
            self._scheduler.sleep(seconds)
            self._waiting.remove(task)


class Scheduler:
    def __init__(self):
        self.history = []
        self.step = 0
        self.time = 0.0
        self.skew = 0  # How far the gateway's clock is ahead.
        self.tasks = []
        self.closed = False
        self._alarms = []
        self._order = itertools.count()
        self._main = getcurrent()

    @property
    def moment(self):
        return Moment(self.step, self.time, self.time + self.skew)

    @property
    def task(self):
        return getcurrent()

    @property
    def busy(self):
        self.tasks = [task for task in self.tasks if not task.dead]
        return any(not (task.background or task.process.dead) for task in self.tasks)

    def note(self, kind, operation=None, /, *, actor=None, **details):
        actor = actor or (self.task.process.name if isinstance(self.task, Task) else "")
        if not self.closed:
            self.history.append(Entry(self.moment, actor, kind, operation, details))

    def spawn(self, work, process, *, after=0, background=False):
        task = Task(work, process, background=background)
        task.parent, task.thread = self._main, next(self._order)
        self.tasks.append(task)
        self.wake(task, after)
        return task

    def wake(self, task, after=0):
        """Set the task's alarm, in place of any that it had."""
        task.alarm, task.overdue = next(self._order), False
        time = self.time + math.ceil(after * TICKS_PER_SECOND) / TICKS_PER_SECOND
        heapq.heappush(self._alarms, (time, task.alarm, task))

    def sleep(self, seconds):
        """With None, until another task wakes this one."""
        if self.closed:
            raise GreenletExit
        if seconds is not None:
            self.wake(self.task, seconds)
        self._main.switch()

    def thaw(self, process):
        process.frozen_until = self.time
        for task in self.tasks:
            if task.process is process and task.overdue:
                self.wake(task)

    def run(self, until):
        """Give turns until `until()`. As after SIGKILL, a dead process runs no clean-up."""
        while self._alarms and not until():
            time, alarm, task = heapq.heappop(self._alarms)
            if alarm != task.alarm or task.dead or task.process.dead:
                continue
            self.time = time
            if time < task.process.frozen_until:
                self.wake(task, task.process.frozen_until - time)
                task.overdue = True
                continue
            self.step += 1
            task.overdue = False
            try:
                task.switch()
            except Exception:
                self.note("raised", actor=task.process.name, error=traceback.format_exc())

    def close(self):
        self.closed = True
        for task in self.tasks:
            task.throw()
