"""Group commit for proposals: those that arrive during one commit share the next.

A lone proposal waits for nothing. If a shared commit fails, each of its proposals is tried alone.
"""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from django.db import connection

from effects import redaction, seam

T = TypeVar("T")
R = TypeVar("R")

# On SQLite this process and a worker commit in turn. With larger batches, the worker falls behind.
MAX_PROPOSALS = 8
# The longest wait for the batch before, and for a lock, so that a stuck proposal stops no other.
WAIT_SECONDS = 0.25

logger = logging.getLogger(__name__)


@dataclass
class _Batch(Generic[T, R]):
    items: list[T] = field(default_factory=list)
    results: list[R] | None = None
    ended: threading.Event = field(default_factory=threading.Event)


class Batches(Generic[T, R]):
    def __init__(self, commit: Callable[[Sequence[T]], list[R]]) -> None:
        """`commit` gives a result for each item. It must be safe to repeat."""
        self._commit = commit
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._forming: _Batch[T, R] | None = None
        self._latest_ended = threading.Event()
        self._latest_ended.set()

    def run(self, item: T) -> R:
        """The first thread of a batch commits it, once the batch before it has ended."""
        if connection.in_atomic_block:
            return self._commit([item])[0]
        connection.ensure_connection()  # Or the waiting threads might hold all of the pool's.
        with self._lock:
            batch = self._forming or _Batch()
            batch.items.append(item)
            place, previous_ended = len(batch.items) - 1, self._latest_ended
            self._latest_ended = batch.ended
            self._forming = batch if len(batch.items) < MAX_PROPOSALS else None
        if place == 0:
            try:
                self._close(batch, previous_ended)
                if len(batch.items) == 1:
                    return self._commit([item])[0]
                self._share(batch)
            finally:
                batch.ended.set()
        batch.ended.wait()
        return self._commit([item])[0] if batch.results is None else batch.results[place]

    def _close(self, batch: _Batch[T, R], previous_ended: threading.Event) -> None:
        try:
            previous_ended.wait(WAIT_SECONDS)
        finally:
            with self._lock:
                if self._forming is batch:
                    self._forming = None

    def _share(self, batch: _Batch[T, R]) -> None:
        try:
            with seam.lock_timeout(WAIT_SECONDS):
                batch.results = self._commit(batch.items)
        except Exception as error:
            logger.debug("Proposals could not share a commit: %s", redaction.describe(error))
