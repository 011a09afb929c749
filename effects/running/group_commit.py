"""Group commit: threads that need the same commit or query at about the same time share one.

Each thread still claims only what it is about to send, and sends it itself. If the shared work
fails, each thread repeats its own part alone.
"""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from effects import redaction, seam
from effects.host import log_context

T = TypeVar("T")
R = TypeVar("R")
#: One result for each item. It must be safe to repeat, as a failed commit may have gone through.
Work = Callable[[Sequence[T]], list[R]]

# How long a thread waits for the others: about what a commit of its own takes under load.
LINGER_SECONDS = 0.005
# A shared commit gives up on a lock after this long, so that one stuck operation delays no other.
LOCK_WAIT_SECONDS = 0.1

logger = logging.getLogger(__name__)


@dataclass
class _Batch(Generic[T, R]):
    work: Work[T, R]
    items: list[T] = field(default_factory=list)
    results: list[R] | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        try:
            if len(self.items) > 1:
                with seam.lock_timeout(LOCK_WAIT_SECONDS), log_context.about(None):
                    self.results = self.work(self.items)
        except Exception as error:
            logger.info("Shared work failed, so each does its own: %s", redaction.describe(error))
        finally:
            self.ended.set()


class ThreadGroup:
    """Threads that do the same kind of job."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._at_work = 0
        self._forming: dict[Hashable, _Batch[Any, Any]] = {}

    @contextmanager
    def joined(self) -> Iterator[None]:
        token = _thread_group.set(self)
        with self._lock:
            self._at_work += 1
        try:
            yield
        finally:
            with self._lock:
                self._at_work -= 1
            _thread_group.reset(token)

    def run(self, kind: Hashable, work: Work[T, R], item: T) -> R:
        """Join a batch. The last thread to join runs it; after LINGER_SECONDS any waiter does."""
        with self._lock:
            batch: _Batch[T, R] = self._forming.setdefault(kind, _Batch(work))
            place = len(batch.items)
            batch.items.append(item)
            others_may_come = len(batch.items) < self._at_work
        if others_may_come:
            batch.ended.wait(LINGER_SECONDS)
        with self._lock:
            if leads := self._forming.get(kind) is batch:
                del self._forming[kind]
        if leads:
            batch.run()
        batch.ended.wait()
        return work([item])[0] if batch.results is None else batch.results[place]


_thread_group: ContextVar[ThreadGroup | None] = ContextVar("thread_group", default=None)


def run(kind: Hashable, work: Work[T, R], items: Sequence[T]) -> list[R]:
    """Return `work(items)`. In a ThreadGroup, threads with the same `kind` may share the call."""
    if len(items) == 1 and (group := _thread_group.get()):
        return [group.run(kind, work, items[0])]
    return work(items)
