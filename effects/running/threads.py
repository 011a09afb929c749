"""Threads that are used again from job to job.

`ThreadPoolExecutor` would do, but at exit it waits for every thread, and a call may never return.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from django.db import connections

IDLE_SECONDS = 30

Work = Callable[[], object]


class Threads:
    """Starts each piece of work at once. It is the caller who bounds how much runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[Work | None]] = []
        self._closed = False

    def start(self, work: Work) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(work)
                return
        threading.Thread(target=self._serve, args=[work], name="worker", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().put(None)

    def _serve(self, work: Work | None) -> None:
        inbox: SimpleQueue[Work | None] = SimpleQueue()
        while work:
            work()
            connections.close_all()  # Those that a handler has opened.
            work = self._next(inbox)

    def _next(self, inbox: "SimpleQueue[Work | None]") -> Work | None:
        with self._lock:
            if self._closed:
                return None
            self._idle.append(inbox)
        try:
            return inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            with self._lock:
                if inbox in self._idle:
                    self._idle.remove(inbox)
                    return None
            return inbox.get()
