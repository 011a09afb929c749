"""Imports another ledger's operations. Any that may have been sent is imported as in doubt."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from django.db import IntegrityError
from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, Field

from effects import canonical, events, redaction, seam, sql
from effects.contracts import FINAL, MAX_IMPORTED_ATTEMPTS, UNCERTAIN, AttemptOutcome, check_name
from effects.contracts import EffectStatus as Status
from effects.errors import Refused
from effects.events import LedgerEvent
from effects.models import Attempt, Operation

SOURCE = "production-agent-systems"
# No process lock has this name, so only an operator can say that these senders have stopped.
SENDER = f"a program that used {SOURCE}"
IDS_NAMED = 10
OPERATIONS_PER_WRITE = 500  # Bounds the memory that rows and events take on their way in.

# The old ledger marks a result that failed its checks only in the text of an error.
_FLAW = re.compile("postcondition|cannot be persisted")


def _json(text: object) -> Any:
    if not isinstance(text, str):
        raise ValueError("must be JSON text")
    return redaction.masked(canonical.parse(text.encode()))


Name = Annotated[str, AfterValidator(lambda text: check_name(text, ""))]
Text = Annotated[str, AfterValidator(redaction.clean)]
Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_json)]
JsonText = Annotated[str, AfterValidator(lambda text: canonical.encode(_json(text)))]


class OldEvent(BaseModel):
    sequence: int
    event_type: Name
    data_json: JsonObject
    timestamp: Moment


class OldOperation(BaseModel):
    """A row of the old ledger, under its own column names, with its events."""

    operation_id: Name
    contract_name: Name
    contract_version: Name = "1"  # Older files lack the column.
    request_fingerprint: str = Field(pattern="^[0-9a-f]{64}$")
    provider_idempotency_key: Name | None
    status: Status
    result_json: JsonText | None
    provider_operation_id: Text | None
    error: Text | None
    attempts: int = Field(ge=0, le=MAX_IMPORTED_ATTEMPTS)
    evidence_json: JsonObject
    created_at: Moment
    updated_at: Moment
    events: list[OldEvent]

    def times_of(self, event_type: str) -> list[datetime]:
        return [each.timestamp for each in self.events if each.event_type == event_type]

    def digest(self) -> str:
        """Hash the record, so that a second import can see whether it has changed."""
        marks = [self.contract_name, self.contract_version, self.request_fingerprint]
        state = [self.provider_idempotency_key, self.status, self.attempts, self.result_json]
        history = [(each.event_type, events.timestamp(each.timestamp)) for each in self.events]
        return canonical.digest(canonical.encode_trusted([*marks, *state, history]))


@dataclass(frozen=True)
class Imported:
    statuses: Counter[str]  # Of the operations that this import added.
    already_here: int


def adopt(old: Sequence[OldOperation], *, actor: str) -> Imported:
    check_name(actor, "actor")
    statuses: Counter[str] = Counter()
    try:
        with seam.commit("import"):
            # PostgreSQL has too few locks for one per stream. Unique keys stop other writers.
            seam.lock(["import"])
            now, new = seam.now(), _not_yet_here(old)
            for start in range(0, len(new), OPERATIONS_PER_WRITE):
                statuses.update(_write(new[start : start + OPERATIONS_PER_WRITE], now, actor))
    except IntegrityError as error:
        raise Refused(
            "conflict", "One of its IDs was recorded here meanwhile. Nothing was imported."
        ) from error
    return Imported(statuses, len(old) - len(new))


def _write(old: Sequence[OldOperation], now: datetime, actor: str) -> list[str]:
    pairs = [(each, _operation(each, now)) for each in old]
    sql.insert(Operation, [operation for _, operation in pairs])
    sql.insert(Attempt, [attempt for pair in pairs for attempt in _attempts(*pair)])
    events.append_all([draft for pair in pairs for draft in _history(*pair, actor)])
    return [operation.status for _, operation in pairs]


def _not_yet_here(old: Sequence[OldOperation]) -> list[OldOperation]:
    by_stream = {events.stream_of(each.operation_id): each for each in old}
    found = sql.query_in(
        "SELECT stream, type, body FROM effects_event "
        "WHERE stream IN ({keys}) AND (sequence = 1 OR type = 'imported')",
        list(by_stream),
    )
    taken = {stream for stream, _, _ in found}
    same = {
        stream
        for stream, event_type, body in found
        if event_type == LedgerEvent.IMPORTED
        and json.loads(body)["data"]["record"] == by_stream[stream].digest()
    }
    if clashes := sorted(by_stream[stream].operation_id for stream in taken - same):
        more = f" and {len(clashes) - IDS_NAMED:,} more" if len(clashes) > IDS_NAMED else ""
        raise Refused(
            "conflict",
            f"Already here with other content: {', '.join(clashes[:IDS_NAMED])}{more}. "
            "Nothing was imported. Both ledgers may have sent these: check each at the provider, "
            "then skip it.",
        )
    return [each for stream, each in by_stream.items() if stream not in taken]


def _operation(old: OldOperation, now: datetime) -> Operation:
    attempt_count = max(old.attempts, len(old.times_of("dispatched")))
    status = old.status
    if status not in FINAL and (attempt_count or status is not Status.PREPARED):
        # In the old ledger, `prepared` also follows a send that may have committed.
        status = Status.QUARANTINED if status is Status.QUARANTINED else Status.OUTCOME_UNKNOWN
        attempt_count = max(attempt_count, 1)
    uncertain = status in UNCERTAIN
    errors = [old.error, *(each.data_json.get("error") for each in old.events)]
    first_unknown_at = min([*old.times_of("outcome_unknown"), old.updated_at])
    return Operation(
        id=old.operation_id,
        contract_name=old.contract_name,
        contract_version=old.contract_version,
        provider_key=old.provider_idempotency_key,
        fingerprint=old.request_fingerprint,
        created_at=old.created_at,
        updated_at=now,
        status=status.value,
        reason="imported" if uncertain else None,
        error=old.error,
        output=old.result_json if status is Status.CONFIRMED else None,
        provider_operation_id=old.provider_operation_id,
        evidence=canonical.encode(old.evidence_json) if old.evidence_json else None,
        attempt_count=attempt_count,
        flawed=uncertain and any(_FLAW.search(str(error)) for error in errors),
        uncertain_since=first_unknown_at if uncertain else None,
    )


def _attempts(old: OldOperation, operation: Operation) -> list[Attempt]:
    # A send of unknown date is dated as early as it could be, so that its key expires sooner.
    sent = old.times_of("dispatched")
    starts = [old.created_at] * (operation.attempt_count - len(sent)) + sent
    attempts = [
        Attempt(
            operation_id=operation.id,
            number=number,
            sender=SENDER,
            started_at=started_at,
            outcome=AttemptOutcome.UNKNOWN.value,
            absent=operation.status == Status.REJECTED,
        )
        for number, started_at in enumerate(starts, 1)
    ]
    match [each.event_type for each in old.events[-2:]]:
        case ["dispatched", "confirmed"]:
            attempts[-1].outcome = AttemptOutcome.SUCCEEDED.value
        case ["dispatched", "rejected"]:
            attempts[-1].outcome = AttemptOutcome.REFUSED.value
    return attempts


def _history(old: OldOperation, operation: Operation, actor: str) -> list[events.Draft]:
    """Draft the history. Old events are wrapped, so that they cannot pass for this ledger's."""
    stream = events.stream_of(operation.id)
    drafts = [
        events.Draft(
            stream,
            LedgerEvent.IMPORTED_EVENT,
            each.timestamp,
            None,
            {"type": each.event_type, "sequence": each.sequence, "data": each.data_json},
        )
        for each in old.events
    ]
    arrival = {
        "source": SOURCE,
        "record": old.digest(),
        "status": operation.status,
        "old_status": old.status.value,
        "attempts": operation.attempt_count,
        "contract": operation.contract_name,
        "version": operation.contract_version,
        "fingerprint": operation.fingerprint,
        "provider_key": operation.provider_key,
        "output": operation.output_value,
    }
    drafts.append(events.Draft(stream, LedgerEvent.IMPORTED, operation.updated_at, actor, arrival))
    return drafts
