"""Records a restore from a backup. What the backup lacks may have been sent, so it is in doubt."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from effects import events, registry, seam, sql
from effects.contracts import FINAL, AttemptOutcome, EffectContract
from effects.contracts import EffectStatus as Status
from effects.errors import InvalidInput
from effects.events import LedgerEvent
from effects.ledger import pauses
from effects.ledger.transaction import LockedOperation, ledger_transaction
from effects.ledger.values import Request
from effects.models import Operation, Pause
from effects.text import in_utc

# No process lock has this name, so only an operator can say that this sender has stopped.
SENDER = "a process from before the restore"
# Restores have their own stream, so that finding there were none is one index lookup.
STREAM = "restores"


@dataclass(frozen=True)
class Gap:
    """One restore: when its backup was taken, and whether the senders since have stopped."""

    since: datetime
    senders_stopped: bool


def record_restore(gap: Gap, *, doubt_seconds: int, actor: str) -> int:
    """Pause sending and put every open operation in doubt. Returns how many there are."""
    taken_at = events.timestamp(gap.since)
    with seam.commit("restore"):
        pauses.pause(
            actor=actor, reason=f"Restored from a backup taken at {in_utc(gap.since, 'seconds')}."
        )
        unfinished = Operation.objects.exclude(status__in=FINAL).values_list("id", flat=True)
        with ledger_transaction("doubt", dict.fromkeys(unfinished)) as batch:
            if gap.since > batch.now:
                raise InvalidInput(f"The backup's time, {taken_at}, is in the future.")
            events.append(
                STREAM,
                LedgerEvent.RESTORED,
                batch.now,
                actor=actor,
                backup_taken_at=gap.since,
                sender_stopped=gap.senders_stopped,
                doubt_seconds=doubt_seconds,
                pause_sequence=events.history(pauses.STREAM).count(),
            )
            count = 0
            for locked in batch.operations.values():
                operation = locked.operation
                known = registry.find(operation.contract_name, operation.contract_version)
                if not (operation.final or (known and known.contract.local)):
                    locked.end_lost_lease()
                    put_in_doubt(locked, gap, known.contract if known else None)
                    count += 1
    return count


def put_in_doubt(locked: LockedOperation, gap: Gap, contract: EffectContract | None) -> None:
    operation = locked.operation
    if not locked.in_doubt:
        locked.restart_settle_deadline(contract)
    operation.waits = 0
    locked.add_attempt(SENDER, gap.since, AttemptOutcome.UNKNOWN)
    if gap.senders_stopped:
        locked.mark_senders_stopped()
    locked.note(
        LedgerEvent.MAY_HAVE_BEEN_SENT,
        attempt=operation.attempt_count,
        sender=SENDER,
        since=gap.since,
        sender_stopped=gap.senders_stopped,
    )
    if operation.status == Status.PREPARED:
        operation.reason = "restored"
        locked.move(Status.OUTCOME_UNKNOWN, reason=operation.reason)
    locked.make_due()


def doubt_new_operations(
    operations: Sequence[LockedOperation], requests: Sequence[Request]
) -> None:
    """Put new operations in doubt for a while after a restore: each may repeat a lost one."""
    new = [
        (locked, request)
        for locked, request in zip(operations, requests, strict=True)
        # A local effect was rolled back by the restore, along with its record.
        if locked.is_new and not request.contract.local
    ]
    periods = _periods() if new else []
    for locked, request in new:
        gaps = _gaps(periods, request.asked_at or locked.now)
        if gaps and not locked.attempts:
            widest = Gap(min(gap.since for gap in gaps), all(gap.senders_stopped for gap in gaps))
            put_in_doubt(locked, widest, request.contract)


def may_be_a_repeat(asked_at: datetime) -> bool:
    """Whether a request made at `asked_at` may repeat a send whose record a restore has lost."""
    return bool(_gaps(_periods(), asked_at))


def _gaps(periods: Sequence[tuple[Gap, datetime | None]], asked_at: datetime) -> list[Gap]:
    return [gap for gap, end in periods if end is None or asked_at < end]


def _periods() -> list[tuple[Gap, datetime | None]]:
    """List each restore with the end of its period of doubt, counted from the end of its pause."""
    periods = []
    for (body,) in sql.query("SELECT body FROM effects_event WHERE stream = %s", [STREAM]):
        data = json.loads(body)["data"]
        gap = Gap(datetime.fromisoformat(data["backup_taken_at"]), data["sender_stopped"])
        resumed_at = _first_resume(after=data["pause_sequence"])
        periods.append((gap, resumed_at and resumed_at + timedelta(seconds=data["doubt_seconds"])))
    return periods


def _first_resume(*, after: int) -> datetime | None:
    found = sql.query(
        "SELECT body FROM effects_event WHERE stream = %s AND sequence > %s AND type = 'resumed' "
        "ORDER BY sequence",
        [pauses.STREAM, after],
    )
    for event in (json.loads(body) for (body,) in found):
        if event["data"]["contract"] == Pause.EVERYTHING:
            return datetime.fromisoformat(event["at"])
    return None
