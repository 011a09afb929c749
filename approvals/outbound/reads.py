"""Reads of a destination during a request. Each has a deadline, and only so many run at once.

A read runs in a thread of its own, since a deadline cannot stop an action's code. It counts
against the bounds until it really ends.
"""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

from django.db import connection, connections
from django.utils import timezone, translation

from approvals import conf
from approvals.actions import Action

T = TypeVar("T")

# For an action whose sends may take for ever. An agent's request may not.
DEFAULT_SECONDS = 30

_lock = threading.Lock()
_under_way: Counter[str] = Counter()


class TooManyReads(Exception):
    pass


def run(action: Action, read: Callable[[], T]) -> T:
    """Return what `read` does, or raise `TooManyReads` or `TimeoutError`."""
    # In another thread, it would not see what the caller's transaction has written.
    if action.local or connection.in_atomic_block:
        return read()
    release_connection()
    future, seconds = start(action.name, read), action.timeout_seconds or DEFAULT_SECONDS
    if not wait([future], seconds).done:
        raise TimeoutError(f"No answer within {seconds:g} seconds.")
    return future.result()


def start(action_name: str, read: Callable[[], T]) -> Future[T]:
    """Call `read` in a new thread, or raise `TooManyReads`."""
    future: Future[T] = Future()
    zone, language = timezone.get_current_timezone(), translation.get_language()

    def main() -> None:
        try:
            try:
                with timezone.override(zone), translation.override(language):
                    result = read()
            finally:
                _leave(action_name)  # Before the result, whose caller may read again at once.
                connections.close_all()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    _enter(action_name)
    try:
        threading.Thread(target=copy_context().run, args=[main], name="read", daemon=True).start()
    except RuntimeError:  # The system has no thread to give.
        _leave(action_name)
        raise
    return future


def release_connection() -> None:
    """Let go of this thread's connection to a database server, before a long wait.

    An idle connection to SQLite keeps nothing from anyone, and is slow to open again.
    """
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()


def _enter(name: str) -> None:
    """One action may have a quarter of the reads. Half are kept for actions that have none."""
    most = conf.settings.MAX_READS
    with _lock:
        own, total = _under_way[name], _under_way.total()
        if total >= most or (own and (own >= most / 4 or total >= most / 2)):
            raise TooManyReads(f"Reads under way: {own} of this action, and {total} in all.")
        _under_way[name] += 1


def _leave(name: str) -> None:
    with _lock:
        _under_way[name] -= 1
