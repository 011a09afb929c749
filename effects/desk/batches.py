"""Runs a decision on many operations in the background of a web process, and records its results.

The record is a stream of events, so any process can show it. A batch runs once, in the process
that started it. If that process ends, the operations that it had not reached stay as they were.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connections

from effects import events, redaction, seam
from effects.desk import bulk
from effects.desk.resolving import Decision
from effects.errors import NotFound, Refused
from effects.events import LedgerEvent
from effects.ledger.resolutions import Verdict

logger = logging.getLogger(__name__)

THREAD = "counterfoil batch"
BATCHES_PER_PROCESS = 3
RECORD_EVERY_SECONDS = 1
# Longer than one operation takes, with both of its calls timing out and a wait for the database.
SILENT_AT_MOST = timedelta(seconds=120)

_running = threading.BoundedSemaphore(BATCHES_PER_PROCESS)


class Recorded(NamedTuple):
    """One operation's result."""

    refusal_code: str | None
    text: str


@dataclass(frozen=True)
class Batch:
    verdict: Verdict
    actor: str
    started_at: datetime
    statement: dict[str, Any] | None
    selection: dict[str, int]
    results: dict[str, Recorded]
    running: bool


def start(batch_id: str, decision: Decision, selection: bulk.Selection) -> bool:
    """Record the batch and start it. Return False, and do nothing, if it was started before."""
    stream = _stream_of(batch_id)
    with ExitStack() as stack:
        with seam.commit("start batch"):
            seam.lock([stream])
            if events.history(stream).exists():
                return False
            if not _running.acquire(blocking=False):
                raise Refused("busy", "Other batches are running. Try again when one has ended.")
            stack.callback(_running.release)
            events.append(
                stream,
                LedgerEvent.BATCH_STARTED,
                seam.now(),
                actor=decision.actor,
                verdict=decision.verdict.value,
                statement=decision.statement and decision.statement.as_recorded(),
                selection=[list(each) for each in selection.items()],
                process=seam.world.process(),
            )
        arguments = (stream, decision, selection)
        threading.Thread(target=_run, args=arguments, name=THREAD, daemon=True).start()
        stack.pop_all()  # The thread releases the semaphore.
    return True


def read(batch_id: str) -> Batch:
    history = list(events.history(_stream_of(batch_id)))
    if not history:
        raise NotFound(f"There is no batch {batch_id}.")
    first, started = history[0], history[0].data
    selection = dict(started["selection"])
    results = {
        operation_id: Recorded(*result)
        for event in history[1:]
        for operation_id, *result in event.data["results"]
    }
    silent = seam.now() - history[-1].at > SILENT_AT_MOST or seam.world.is_dead(started["process"])
    return Batch(
        verdict=Verdict(started["verdict"]),
        actor=first.actor or "",
        started_at=first.at,
        statement=started["statement"],
        selection=selection,
        results=results,
        running=len(results) < len(selection) and not silent,
    )


def _stream_of(batch_id: str) -> str:
    return f"batch:{batch_id}"


def _run(stream: str, decision: Decision, selection: bulk.Selection) -> None:
    unrecorded: list[bulk.Result] = []
    try:
        with closing(bulk.run(decision, selection)) as results:
            record_at = 0.0
            for result in results:
                unrecorded.append(result)
                if time.monotonic() >= record_at:
                    _record(stream, unrecorded)
                    unrecorded, record_at = [], time.monotonic() + RECORD_EVERY_SECONDS
        if unrecorded:
            _record(stream, unrecorded)
    except Exception as error:
        logger.error("The %s has stopped: %s", stream, redaction.trace(error))
    finally:
        connections.close_all()
        _running.release()


def _record(stream: str, results: Sequence[bulk.Result]) -> None:
    rows = [
        [each.operation.id, each.refusal and each.refusal.code, str(each.refusal or each.asked)]
        for each in results
    ]
    with seam.commit("batch results"):
        events.append(stream, LedgerEvent.BATCH_RESULTS, seam.now(), results=rows)
    connections.close_all()  # The next result may wait for the provider.
