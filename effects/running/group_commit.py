"""Group commit: threads that need the same commit or query at about the same time share one.

Those that arrive during one commit share the next, and a lone thread waits for nothing. If the
shared work fails, each thread repeats its own part alone.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from effects import redaction, seam
from effects.host import log_context
from effects.running import connection_pool

T = TypeVar("T")
R = TypeVar("R")
#: One result for each item. It must be safe to repeat, as a failed commit may have gone through.
Work = Callable[[Sequence[T]], list[R]]

# How long after the start of a batch its quick members wait for the others.
LINGER_SECONDS = 0.025
# The longest wait for the commit before, and for a lock, so that one stuck item stops no other.
WAIT_SECONDS = 0.25

logger = logging.getLogger(__name__)


@dataclass
class _Shared(Generic[T, R]):
    work: Work[T, R]
    after: threading.Event | None  # The end of the commit before.
    items: list[T] = field(default_factory=list)
    has_leader: bool = False
    results: list[R] | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        try:
            with seam.lock_timeout(WAIT_SECONDS), log_context.about(None):
                self.results = _alone(self.work, self.items)
        except Exception as error:
            logger.debug("Shared work failed, so each does its own: %s", redaction.describe(error))


class Group:
    """Threads that each do the same work, on an item of their own. At most `most` share it."""

    def __init__(self, most: int | None = None) -> None:
        self.most = most
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._expected: set[Hashable] = set()
        self._expected_by = 0.0
        self.is_quick = True  # The latest member came while the others would have lingered for it.
        self._forming: _Shared[Any, Any] | None = None
        self._latest_end: threading.Event | None = None

    def expect(self, members: Iterable[Hashable]) -> None:
        """Have the threads that come first linger for these, and no longer for earlier ones."""
        with self._lock:
            self._expected, self._expected_by = set(members), time.monotonic() + LINGER_SECONDS

    def excuse(self, member: Hashable) -> None:
        with self._lock:
            self._expected.discard(member)

    def run(self, work: Work[T, R], item: T, member: Hashable = None) -> R:
        """Return the item's result. The first thread that is done waiting does the work."""
        with self._lock:
            shared = self._forming or _Shared(work, self._latest_end)
            place = len(shared.items)
            shared.items.append(item)
            self._forming = None if len(shared.items) == self.most else shared
            self._latest_end = shared.ended
            left = self._expected_by - time.monotonic()
            self.is_quick = member in self._expected and left > 0
            self._expected.discard(member)
            linger_seconds = left if self.is_quick and self._expected else 0
        if linger_seconds > 0:
            shared.ended.wait(linger_seconds)
        if self._leads(shared):
            try:
                self._close(shared)
                if len(shared.items) == 1:
                    return _alone(work, [item])[0]
                shared.run()
            finally:
                shared.ended.set()
        shared.ended.wait()
        return _alone(work, [item])[0] if shared.results is None else shared.results[place]

    def _leads(self, shared: _Shared[T, R]) -> bool:
        with self._lock:
            leads, shared.has_leader = not shared.has_leader, True
        return leads

    def _close(self, shared: _Shared[T, R]) -> None:
        """Let threads join until the commit before has ended."""
        try:
            if shared.after:
                shared.after.wait(WAIT_SECONDS)
        finally:
            with self._lock:
                if self._forming is shared:
                    self._forming = None


def run(group: Group | None, work: Work[T, R], items: Sequence[T], member: Hashable) -> list[R]:
    """Return `work(items)`, sharing the call with the group if there is one."""
    if group and len(items) == 1:
        return [group.run(work, items[0], member)]
    return _alone(work, items)


def _alone(work: Work[T, R], items: Sequence[T]) -> list[R]:
    with connection_pool.borrowed():
        return work(items)
