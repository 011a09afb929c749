"""Whether a worker is running, on any host.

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
    """Those heard from lately. One that was killed on this host is missed at once."""
    heard = Heartbeat.objects.filter(at__gt=now - SILENCE).values_list("worker", flat=True)
    return [worker for worker in heard if not seam.world.is_dead(worker)]


class Writer:
    """The worker's loop beats it. A thread of its own would go on while the loop was stuck."""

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
            with suppress(Error):  # Then its silence says the same, a little later.
                Heartbeat.objects.filter(worker=seam.world.process()).delete()
