"""Renews the leases of this process's running calls, from one background thread."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from django.db import connections

from effects import redaction, seam
from effects.ledger import claims
from effects.ledger.values import Claim

# Two renewals may fail before a lease runs out.
RENEWALS_PER_LEASE = 3
# How much of a lease its renewal may wait for a lock, while every other renewal waits behind it.
LOCK_WAIT_SHARE = 1 / 30
# Shorter than the first renewal of a default lease, so an ordinary call never wakes the thread.
IDLE_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Renewal:
    renew: Callable[[], object]
    lease_seconds: float
    renew_at: float = 0

    def schedule(self) -> None:
        self.renew_at = time.monotonic() + self.lease_seconds / RENEWALS_PER_LEASE


class _Renewer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.renewals: set[_Renewal] = set()
        self.wake_at = 0.0
        self.thread: threading.Thread | None = None

    def add(self, renewal: _Renewal) -> None:
        renewal.schedule()
        with self.changed:
            self.renewals.add(renewal)
            if self.thread is None:
                self.thread = threading.Thread(target=self.run, name="leases", daemon=True)
                self.thread.start()
            elif renewal.renew_at < self.wake_at:
                self.changed.notify()

    def remove(self, renewal: _Renewal) -> None:
        with self.changed:
            self.renewals.discard(renewal)

    def run(self) -> None:
        while True:
            for renewal in self.wait_for_due():
                renewal.schedule()
                try:
                    with seam.lock_timeout(renewal.lease_seconds * LOCK_WAIT_SHARE):
                        renewal.renew()
                except Exception as error:  # Every lease of the process depends on this thread.
                    logger.warning("A lease was not renewed: %s", redaction.describe(error))
                    connections.close_all()
            connections.close_all()

    def wait_for_due(self) -> list[_Renewal]:
        with self.changed:
            now = time.monotonic()
            self.wake_at = min([now + IDLE_SECONDS, *(each.renew_at for each in self.renewals)])
            self.changed.wait(self.wake_at - now)
            return [renewal for renewal in self.renewals if renewal.renew_at <= time.monotonic()]


_renewer = _Renewer()
os.register_at_fork(after_in_child=_renewer.reset)


def start(renew: Callable[[], object], lease_seconds: float) -> _Renewal:
    """Call `renew` often enough to keep a lease of this length, until `stop`."""
    renewal = _Renewal(renew, lease_seconds)
    if seam.world.renews_leases:
        _renewer.add(renewal)
    return renewal


def stop(renewal: _Renewal) -> None:
    _renewer.remove(renewal)


@contextmanager
def renewing(held: Sequence[Claim], lease_seconds: float) -> Iterator[None]:
    renewal = start(partial(claims.renew, held, lease_seconds), lease_seconds)
    try:
        yield
    finally:
        stop(renewal)
