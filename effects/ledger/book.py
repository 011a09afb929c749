"""Operations opened for one commit: locked, changed in memory, then written with their events."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from effects import canonical, events, recovery, registry, rows, seam
from effects.contracts import UNCERTAIN, AttemptOutcome, EffectContract
from effects.contracts import EffectStatus as Status
from effects.errors import NotFound
from effects.ledger.values import Claim, Errand, Report, Request
from effects.models import Attempt, Operation
from effects.running import logs

_ENDS = {Status.CONFIRMED, Status.REJECTED}
MOVES: Mapping[str, set[Status]] = {
    Status.PREPARED: {Status.DISPATCHED, Status.OUTCOME_UNKNOWN, Status.QUARANTINED, *_ENDS},
    Status.DISPATCHED: {Status.PREPARED, Status.OUTCOME_UNKNOWN, Status.QUARANTINED, *_ENDS},
    Status.OUTCOME_UNKNOWN: {
        Status.PREPARED,
        Status.DISPATCHED,
        Status.RECONCILING,
        Status.QUARANTINED,
        *_ENDS,
    },
    Status.RECONCILING: {
        Status.PREPARED,
        Status.DISPATCHED,
        Status.OUTCOME_UNKNOWN,
        Status.QUARANTINED,
        *_ENDS,
    },
    Status.QUARANTINED: {Status.PREPARED, *_ENDS},  # To prepared by an operator alone.
    Status.CONFIRMED: set(),
    Status.REJECTED: set(),
}

_FIELDS = tuple(field.attname for field in Operation._meta.concrete_fields)
_STATE = _FIELDS[_FIELDS.index("status") :]
_ATTEMPT_STATE = ("stopped_at", "outcome", "absent", "error")


class Entry:
    """One locked operation with its attempts."""

    def __init__(self, operation: Operation, now: datetime, *, is_new: bool = False) -> None:
        self.operation = operation
        self.now = now
        self.is_new = is_new
        self.attempts: list[Attempt] = []
        self.drafts: list[events.Draft] = []
        self.found_as = (operation.id, operation.status, operation.attempt_count)
        self.found_due_at = operation.due_at

    @property
    def in_doubt(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if not attempt.absent]

    @property
    def senders_have_stopped(self) -> bool:
        return all(attempt.stopped_at for attempt in self.in_doubt)

    @property
    def quarantined(self) -> bool:
        return self.operation.status == Status.QUARANTINED

    def past_attempts(self) -> tuple[recovery.PastAttempt, ...]:
        return tuple(
            recovery.PastAttempt(each.started_at, AttemptOutcome(each.outcome), each.absent)
            for each in self.attempts
        )

    def key_lives(self, contract: EffectContract) -> bool:
        attempts = self.past_attempts()
        return recovery.Situation(contract=contract, attempts=attempts, now=self.now).key_lives()

    def note(self, event_type: str, /, *, actor: str | None = None, **data: Any) -> None:
        self.operation.updated_at = self.now
        stream = events.stream_of(self.operation.id)
        data = {key: value for key, value in data.items() if value is not None}
        self.drafts.append(events.Draft(stream, event_type, self.now, actor, data))

    def move(self, status: Status, /, *, actor: str | None = None, **data: Any) -> None:
        """Change the status. The event is named for the new one."""
        operation = self.operation
        if status not in MOVES[operation.status]:
            raise RuntimeError(f"{operation.id} cannot go from {operation.status} to {status}.")
        operation.status = status.value
        if status in UNCERTAIN:
            operation.uncertain_since = operation.uncertain_since or self.now
        elif status is not Status.DISPATCHED:
            operation.uncertain_since = None
        self.note(status.value, actor=actor, **data)

    def lease(self, errand: Errand, lease_seconds: float) -> Claim:
        operation = self.operation
        operation.lease_token = secrets.token_hex(16)
        operation.lease_holder = seam.world.process()
        # If this process dies, the end of the lease is when a worker comes to look.
        operation.due_at = operation.lease_until = self.now + timedelta(seconds=lease_seconds)
        return self.claim(errand, operation.lease_token)

    def claim(self, errand: Errand, token: str | None) -> Claim:
        operation = self.operation
        return Claim(
            errand,
            operation.id,
            operation.attempt_count,
            token,
            operation.guard,
            operation.arguments or "null",
            operation.provider_key,
            self.senders_have_stopped,
        )

    def release(self, due_at: datetime | None) -> None:
        operation = self.operation
        operation.lease_token = operation.lease_holder = operation.lease_until = None
        operation.due_at = due_at

    def postpone(self) -> None:
        """Come back after the back-off: at the deadline if that is sooner, never too early."""
        operation = self.operation
        due_at = self.now + recovery.wait(operation.waits, quarantined=self.quarantined)
        if operation.settle_by and self.now < operation.settle_by:
            due_at = min(due_at, operation.settle_by)
        operation.waits += 1
        self.release(max(due_at, operation.not_before or due_at))

    def heed(self, report: Report) -> None:
        if report.retry_after_seconds is not None:
            self.operation.not_before = self.now + timedelta(seconds=report.retry_after_seconds)

    def end(
        self, status: Status, report: Report, /, *, actor: str | None = None, **data: Any
    ) -> None:
        operation = self.operation
        operation.output, operation.evidence = report.output, report.evidence
        operation.provider_operation_id = report.provider_operation_id
        operation.reason, operation.error = report.reason, report.error
        self.release(None)
        self.move(status, actor=actor, **told(report), **data)

    def rule_out_attempts(self) -> None:
        for attempt in self.attempts:
            attempt.absent = True


def told(report: Report) -> dict[str, Any]:
    """A report as event data."""
    return {
        "output": report.output and json.loads(report.output),
        "evidence": report.evidence and json.loads(report.evidence),
        "provider_operation_id": report.provider_operation_id,
        "reason": report.reason,
        "error": report.error,
    }


class Book:
    def __init__(self, operation_ids: list[str]) -> None:
        seam.lock(map(events.stream_of, operation_ids))
        self.now = seam.now()
        operations = rows.load(Operation, "id", operation_ids)
        self.entries = {each.id: Entry(each, self.now) for each in operations}
        tried = [each.id for each in operations if each.attempt_count]
        attempts = sorted(rows.load(Attempt, "operation_id", tried), key=lambda each: each.number)
        for attempt in attempts:
            self.entries[attempt.operation_id].attempts.append(attempt)
        self._without_arguments = [each for each in operations if each.arguments is None]

    def __getitem__(self, operation_id: str) -> Entry:
        if operation_id not in self.entries:
            raise NotFound(f"There is no operation {operation_id}.")
        return self.entries[operation_id]

    def record(self, request: Request, guard: str | None) -> Entry:
        """The request's entry: new, or recorded before for the very same request."""
        if entry := self.entries.get(request.operation_id):
            request.check_same(entry.operation)
            if entry.operation.arguments is None:
                entry.operation.arguments, entry.operation.guard = request.arguments, guard
                entry.note("arguments_supplied", guard=guard)
            return entry
        contract = request.contract
        operation = Operation(
            id=request.operation_id,
            contract_name=contract.name,
            contract_version=contract.version,
            provider_key=request.provider_key,
            arguments=request.arguments,
            fingerprint=canonical.digest(request.arguments),
            guard=guard,
            created_at=self.now,
            status=Status.PREPARED.value,
            due_at=self.now,
            settle_by=self.now + timedelta(seconds=contract.settle_within_seconds),
        )
        entry = self.entries[operation.id] = Entry(operation, self.now, is_new=True)
        entry.note(
            "prepared",
            contract=contract.name,
            version=contract.version,
            fingerprint=operation.fingerprint,
            provider_key=request.provider_key,
            guard=guard,
        )
        return entry

    def write(self) -> None:
        entries = [
            entry
            for entry in self.entries.values()
            if entry.drafts or entry.operation.due_at != entry.found_due_at
        ]
        rows.insert(Operation, [entry.operation for entry in entries if entry.is_new])
        rows.update(
            Operation,
            _STATE,
            ("id", "status", "attempt_count"),
            [(entry.operation, entry.found_as) for entry in entries if not entry.is_new],
        )
        supplied = [(each, [each.id]) for each in self._without_arguments if each.arguments]
        rows.update(Operation, ("arguments", "guard"), ("id",), supplied)
        attempts = [attempt for entry in entries for attempt in entry.attempts]
        rows.insert(Attempt, [each for each in attempts if each.id is None])
        rows.update(Attempt, _ATTEMPT_STATE, ("id",), [(a, [a.id]) for a in attempts if a.id])
        events.append_all([draft for entry in entries for draft in entry.drafts])
        logs.status_changes(
            (entry.operation.id, draft.type)
            for entry in entries
            for draft in entry.drafts
            if draft.type in MOVES
        )
        for entry in entries:
            guard = registry.guards.get(entry.operation.guard or "")
            if guard and entry.drafts:
                guard.follow(entry.operation, self.now)


@contextmanager
def opened(name: str, guards: Mapping[str, str | None]) -> Iterator[Book]:
    """One commit over the given operations, each with its guard if the commit may claim a send."""
    with seam.commit(name):
        for operation_id, guard_name in guards.items():
            if guard := registry.guards.get(guard_name or ""):
                guard.lock(operation_id)
        book = Book(list(guards))
        yield book
        book.write()
