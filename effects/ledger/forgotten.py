"""What a restore made the ledger forget: any number of sends, at any time since the backup.

One attempt of an unknown sender stands for them all. It is dated at the backup, the earliest that
any could have left, so that the key's lifetime is never overstated. Recovery does the rest.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from effects import rows
from effects.contracts import AttemptOutcome, EffectContract
from effects.contracts import EffectStatus as Status
from effects.ledger import pauses
from effects.ledger.book import Entry
from effects.ledger.values import Request
from effects.models import Attempt, Pause

# No process lock has this name, so only an operator can say that this sender has stopped.
SENDER = "a process from before the restore"
# A stream of their own, so that finding none is one step in an index.
STREAM = "restores"


@dataclass(frozen=True)
class Gap:
    """The history that one restore lost."""

    since: datetime
    senders_stopped: bool


def doubt(entry: Entry, gap: Gap, contract: EffectContract | None) -> None:
    operation = entry.operation
    if not entry.in_doubt:
        settle_within_seconds = (contract or EffectContract).settle_within_seconds
        operation.settle_by = entry.now + timedelta(seconds=settle_within_seconds)
    operation.attempt_count += 1
    operation.waits = 0
    entry.attempts.append(
        Attempt(
            operation_id=operation.id,
            number=operation.attempt_count,
            sender=SENDER,
            started_at=gap.since,
            outcome=AttemptOutcome.UNKNOWN.value,
        )
    )
    if gap.senders_stopped:
        for attempt in entry.attempts:
            attempt.stopped_at = attempt.stopped_at or entry.now
    entry.note(
        "may_have_been_sent",
        attempt=operation.attempt_count,
        sender=SENDER,
        since=gap.since,
        sender_stopped=gap.senders_stopped,
    )
    if operation.status == Status.PREPARED:
        operation.reason = "restored"
        entry.move(Status.OUTCOME_UNKNOWN, reason=operation.reason)
    # An imported operation is nobody's work until a caller brings its arguments.
    entry.release(None if operation.arguments is None else entry.now)


def doubt_new(entries: Sequence[Entry], requests: Sequence[Request]) -> None:
    """For a while after a restore, what looks new may be a repeat of something forgotten."""
    new = [
        (entry, request)
        for entry, request in zip(entries, requests, strict=True)
        # A local effect was taken back by the restore, along with its record.
        if entry.is_new and not request.contract.local
    ]
    periods = _periods() if new else []
    for entry, request in new:
        gaps = _gaps(periods, request.asked_at or entry.now)
        if gaps and not entry.attempts:
            widest = Gap(min(gap.since for gap in gaps), all(gap.senders_stopped for gap in gaps))
            doubt(entry, widest, request.contract)


def may_be_a_repeat(asked_at: datetime) -> bool:
    """Whether a request of this time may have been sent already, in history that was lost."""
    return bool(_gaps(_periods(), asked_at))


def _gaps(periods: Sequence[tuple[Gap, datetime | None]], asked_at: datetime) -> list[Gap]:
    return [gap for gap, end in periods if end is None or asked_at < end]


def _periods() -> list[tuple[Gap, datetime | None]]:
    """Each restore, and the end of its doubt. That is counted from the end of its pause."""
    periods = []
    for (body,) in rows.query("SELECT body FROM effects_event WHERE stream = %s", [STREAM]):
        data = json.loads(body)["data"]
        gap = Gap(datetime.fromisoformat(data["backup_taken_at"]), data["sender_stopped"])
        resumed_at = _first_resume(after=data["pause_sequence"])
        periods.append((gap, resumed_at and resumed_at + timedelta(seconds=data["doubt_seconds"])))
    return periods


def _first_resume(*, after: int) -> datetime | None:
    found = rows.query(
        "SELECT body FROM effects_event WHERE stream = %s AND sequence > %s AND type = 'resumed' "
        "ORDER BY sequence",
        [pauses.STREAM, after],
    )
    for event in (json.loads(body) for (body,) in found):
        if event["data"]["contract"] == Pause.EVERYTHING:
            return datetime.fromisoformat(event["at"])
    return None
