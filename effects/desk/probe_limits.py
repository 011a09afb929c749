"""Bounds the probes and fences that operators start, so that a hanging provider costs little."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from effects.ledger.values import Answer, CallKind
from effects.running import calls

# In one process, for one action: enough for two batches at once.
OPEN_CALLS_PER_ACTION = 32
FAILURES_IN_A_ROW = 5

_lock = threading.Lock()
_awaited: Counter[str] = Counter()


@contextmanager
def slot(action: str) -> Iterator[bool]:
    """Take one of the action's slots, and yield whether one was free.

    A call that has timed out still has its thread and its socket, so it counts until it ends.
    """
    with _lock:
        is_free = _awaited[action] + calls.overdue(action) < OPEN_CALLS_PER_ACTION
        _awaited[action] += is_free
    try:
        yield is_free
    finally:
        with _lock:
            _awaited[action] -= is_free


class CircuitBreaker:
    """Opens, and stays open, once several probes or several fences in a row have got no answer."""

    def __init__(self) -> None:
        self.is_open = False
        self._failures: Counter[CallKind] = Counter()

    def count(self, kind: CallKind, answer: Answer | None) -> None:
        failed = answer is None or answer.failed
        with _lock:
            self._failures[kind] = self._failures[kind] + 1 if failed else 0
            self.is_open |= self._failures[kind] >= FAILURES_IN_A_ROW
