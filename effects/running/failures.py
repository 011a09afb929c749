"""Backs off the worker's jobs that raise, so that none can spin or fill the log."""

import logging
import threading
import time
from dataclasses import dataclass

from effects import databases, redaction
from effects.ledger import incidents
from effects.running import connection_pool

# Each back-off is twice as long as the last.
FIRST_BACKOFF_SECONDS = 5
LONGEST_BACKOFF_SECONDS = 300
# A database outage is usually brief, so it raises an incident only at a job's third failure.
OUTAGE_BACKOFF_SECONDS = 4 * FIRST_BACKOFF_SECONDS

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Backoff:
    seconds: float
    until: float


class Failures:
    def __init__(self, *, retries: bool = True) -> None:
        self.count = 0
        self._retries = retries
        self._lock = threading.Lock()
        self._backoffs: dict[str, _Backoff] = {}

    def note(self, key: str, error: BaseException, *, is_operation: bool = False) -> None:
        logger.error("Work on %s failed: %s", key, redaction.trace(error))
        is_outage = isinstance(error, databases.OUTAGES)
        with self._lock:
            self.count += 1
            seconds: float = FIRST_BACKOFF_SECONDS
            # The database's failure is no reason to leave a whole queue alone for minutes.
            if (last := self._backoffs.get(key)) and (is_operation or not is_outage):
                seconds = min(2 * last.seconds, LONGEST_BACKOFF_SECONDS)
            self._backoffs[key] = _Backoff(seconds, time.monotonic() + seconds)
        if is_operation and not (is_outage and seconds < OUTAGE_BACKOFF_SECONDS):
            _raise_incident(key, error)

    def backing_off(self) -> set[str]:
        """List the keys of the work that is not to be tried now."""
        with self._lock:
            if not (self._backoffs and self._retries):
                return set(self._backoffs)
            now = time.monotonic()
            # A back-off is remembered for a while after its end, so that the next can be longer.
            forget = now - LONGEST_BACKOFF_SECONDS
            self._backoffs = {k: each for k, each in self._backoffs.items() if forget < each.until}
            return {key for key, backoff in self._backoffs.items() if now < backoff.until}


def _raise_incident(operation_id: str, error: BaseException) -> None:
    """Raise an incident, because the failed commit was rolled back and left nothing to see."""
    detail = f"A worker failed on it, and will keep trying: {redaction.describe(error)}"
    try:
        with connection_pool.borrowed():
            incidents.raise_incident(operation_id, "work_failed", detail)
    except Exception as trouble:  # The job's next failure tries again.
        logger.error("No incident could be raised: %s", redaction.describe(trouble))
