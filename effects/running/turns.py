"""Bounds the calls that are under way at one destination, across all processes.

Each caller adds a row to the destination's queue, and the first `at_once` rows hold the turns.
A row is renewed like a lease. It goes when its call ends, its process dies or its time runs out.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta

from django.db import connection

from effects import conf, databases, redaction, seam
from effects.contracts import CallLimit
from effects.errors import NotSent, UsageError
from effects.host import liveness, wakeups
from effects.models import Turn
from effects.running import connection_pool, leases

# A turn that ends sends a wake-up. Polling finds those whose process has died.
POLL_SECONDS = 0.5
NO_TURN = "The destination was busy with as many calls as it may take at once."

logger = logging.getLogger(__name__)


def never() -> bool:
    return False


class _Place:
    """A row in the queue. It stays until the last thread that uses it has left."""

    def __init__(self, limit: CallLimit) -> None:
        self.limit = limit
        self.topic = f"turns:{limit.destination}"
        self.users = 1
        self._lock = threading.Lock()
        self._lease = timedelta(seconds=conf.settings.LEASE_SECONDS)
        self._add_row()
        self._renewal = leases.start(self._renew, self._lease.total_seconds())
        liveness.unfinished.add(self)

    def wait(self, seconds: float, stopping: Callable[[], bool]) -> bool:
        """Wait for the turn, and return whether it came in time and is still wanted."""
        deadline = time.monotonic() + seconds
        if (has_turn := self._has_turn()) or seconds <= 0:
            return has_turn and not stopping()
        with wakeups.listening(self.topic) as woken:
            while not self._has_turn():
                if (left := deadline - time.monotonic()) <= 0 or stopping():
                    return False
                if getattr(connection, "pool", None):  # Other requests need it meanwhile.
                    connection.close()
                woken.wait(min(left, POLL_SECONDS))
                woken.clear()
        return not stopping()

    def is_live(self) -> bool:
        with connection_pool.borrowed():
            return Turn.objects.filter(id=self._id, until__gt=seam.now()).exists()

    def share(self) -> bool:
        """Add a user, unless the last one has left already."""
        with self._lock:
            self.users += bool(self.users)
            return bool(self.users)

    def leave(self) -> None:
        with self._lock:
            self.users -= 1
            if self.users:
                return
        leases.stop(self._renewal)
        try:
            with connection_pool.borrowed(), seam.commit("end turn"):
                Turn.objects.filter(id=self._id).delete()
                wakeups.notify(self.topic)
        except databases.OUTAGES as error:  # The call's own result matters more.
            logger.warning("A turn is left to run out: %s", redaction.describe(error))
        liveness.unfinished.discard(self)

    def _add_row(self) -> None:
        with connection_pool.borrowed(), seam.commit("queue for turn"):
            seam.lock([self.topic])  # So that rows become visible in the order of their IDs.
            self._id = Turn.objects.create(
                destination=self.limit.destination,
                holder=seam.world.process(),
                until=seam.now() + self._lease,
            ).id

    def _renew(self) -> None:
        with seam.commit("renew turn"):
            Turn.objects.filter(id=self._id).update(until=seam.now() + self._lease)

    @connection_pool.borrowed()
    def _has_turn(self) -> bool:
        queue = Turn.objects.filter(destination=self.limit.destination, id__lte=self._id)
        rows, now = list(queue.order_by("id")), seam.now()
        if lapsed := [row for row in rows if row.until <= now or seam.world.is_dead(row.holder)]:
            with seam.commit("end turn"):
                for row in lapsed:  # One that has just been renewed stays.
                    queue.filter(id=row.id, until=row.until).delete()
        elif rows and rows[-1].id == self._id:
            return len(rows) <= self.limit.at_once
        else:
            self._add_row()  # This process was silent for so long that it lost its place.
        return self._has_turn()


_held: ContextVar[tuple[_Place, ...]] = ContextVar("turns", default=())


@contextmanager
def turn(limit: CallLimit | None, seconds: float) -> Iterator[None]:
    """Hold one of the destination's turns, or raise `NotSent` if none comes in time."""
    with turn_if_any(limit, seconds) as has_turn:
        if not has_turn:
            raise NotSent(NO_TURN)
        yield


@contextmanager
def turn_if_any(
    limit: CallLimit | None, seconds: float, stopping: Callable[[], bool] = never
) -> Iterator[bool]:
    """Wait for a turn, and yield whether it came. A context that holds one needs no second."""
    with ExitStack() as stack:
        if limit is None:
            yield True
        elif (place := _place_at(limit)) and place.share():
            stack.callback(place.leave)
            yield True
        else:
            if connection.in_atomic_block:
                raise UsageError("A turn cannot be taken in a transaction, where no one sees it.")
            place = _Place(limit)
            stack.callback(place.leave)
            if has_turn := place.wait(seconds, stopping):
                stack.callback(_held.reset, _held.set((place, *_held.get())))
            else:
                stack.close()
            yield has_turn


def may_call(limit: CallLimit | None) -> bool:
    """Whether this context holds a turn that has not run out, and no timed-out call is using."""
    if limit is None:
        return True
    place = _place_at(limit)
    return place is not None and place.users == 1 and place.is_live()


def shared() -> ExitStack:
    """Keep this context's turns until the result is closed, for a thread that may outlive it."""
    stack = ExitStack()
    for place in _held.get():
        if place.share():
            stack.callback(place.leave)
    return stack


def _place_at(limit: CallLimit) -> _Place | None:
    places = (each for each in _held.get() if each.limit.destination == limit.destination)
    return next(places, None)
