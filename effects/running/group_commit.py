"""Group commit: threads that need the same commit or query at about the same time share one.

If the shared work fails, each thread repeats its own part alone.
"""

import logging
import threading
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

# How long a thread waits for the others: about what a commit of its own takes under load.
LINGER_SECONDS = 0.004
# A shared commit gives up on a lock after this long, so that one stuck operation delays no other.
LOCK_WAIT_SECONDS = 0.1

logger = logging.getLogger(__name__)


@dataclass
class _Shared(Generic[T, R]):
    work: Work[T, R]
    items: list[T] = field(default_factory=list)
    results: list[R] | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        try:
            if len(self.items) > 1:
                with seam.lock_timeout(LOCK_WAIT_SECONDS), log_context.about(None):
                    self.results = _alone(self.work, self.items)
        except Exception as error:
            logger.info("Shared work failed, so each does its own: %s", redaction.describe(error))
        finally:
            self.ended.set()


class Group:
    """Threads that will each do the same work, on an item of their own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expected: set[Hashable] = set()
        self._forming: _Shared[Any, Any] | None = None

    def expect(self, members: Iterable[Hashable]) -> None:
        with self._lock:
            self._expected.update(members)

    def excuse(self, member: Hashable) -> None:
        with self._lock:
            self._expected.discard(member)

    def run(self, member: Hashable, work: Work[T, R], item: T) -> R:
        """The last of the expected threads does the work. After LINGER_SECONDS any other does."""
        with self._lock:
            shared = self._forming = self._forming or _Shared(work)
            place = len(shared.items)
            shared.items.append(item)
            self._expected.discard(member)
            others_may_come = bool(self._expected)
        if others_may_come:
            shared.ended.wait(LINGER_SECONDS)
        with self._lock:
            if leads := self._forming is shared:
                self._forming = None
        if leads:
            shared.run()
        shared.ended.wait()
        return _alone(work, [item])[0] if shared.results is None else shared.results[place]


def run(group: Group | None, member: Hashable, work: Work[T, R], items: Sequence[T]) -> list[R]:
    """Return `work(items)`, sharing the call with the group if there is one."""
    if group and len(items) == 1:
        return [group.run(member, work, items[0])]
    return _alone(work, items)


def _alone(work: Work[T, R], items: Sequence[T]) -> list[R]:
    with connection_pool.borrowed():
        return work(items)
