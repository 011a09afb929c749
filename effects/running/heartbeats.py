"""Worker heartbeats, which show whether a worker is running on any host.

This is for people and monitors. No decision of the ledger reads it, and it leaves no history.
"""

import logging
import time
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import Error

from effects import redaction, seam
from effects.models import Heartbeat

# Each beat is a commit, which on SQLite takes a turn at the one write lock.
BEAT_SECONDS = 10
# Three beats missed, so that a slow commit or a quick restart alarms nobody.
SILENCE = timedelta(seconds=4 * BEAT_SECONDS)

logger = logging.getLogger(__name__)


def live_workers(now: datetime) -> list[str]:
    """List the workers with a recent heartbeat, except any proved dead on this host."""
    heard = Heartbeat.objects.filter(at__gt=now - SILENCE).values_list("worker", flat=True)
    return [worker for worker in heard if not seam.world.is_dead(worker)]


class Writer:
    """Writes heartbeats from the worker's loop. A separate thread would hide a stuck loop."""

    def __init__(self) -> None:
        self._next_at: float | None = None

    def beat(self) -> None:
        if self._next_at is not None and time.monotonic() < self._next_at:
            return
        is_first = self._next_at is None
        self._next_at = time.monotonic() + BEAT_SECONDS
        try:
            now = seam.now()
            Heartbeat.objects.bulk_create(
                [Heartbeat(worker=seam.world.process(), at=now)],
                update_conflicts=True,
                unique_fields=["worker"],
                update_fields=["at"],
            )
            if is_first:
                Heartbeat.objects.filter(at__lte=now - SILENCE).delete()
        except Error as error:
            logger.error("The worker's heartbeat was not written: %s", redaction.describe(error))

    def stop(self) -> None:
        if self._next_at is not None:
            with suppress(Error):  # If this fails, the heartbeat soon goes stale anyway.
                Heartbeat.objects.filter(worker=seam.world.process()).delete()
