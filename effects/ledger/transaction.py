"""The ledger's transaction: lock operations, change them in memory, write them and their events."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from effects import canonical, events, recovery, registry, seam, sql
from effects.contracts import MOVES, UNCERTAIN, AttemptOutcome, Cause, EffectContract
from effects.contracts import EffectStatus as Status
from effects.errors import NotFound
from effects.events import LedgerEvent
from effects.host import log_context
from effects.ledger.values import CallKind, Claim, Report, Request
from effects.models import Attempt, Operation

_FIELDS = tuple(field.attname for field in Operation._meta.concrete_fields)
_STATE = _FIELDS[_FIELDS.index("status") :]
_ATTEMPT_STATE = ("stopped_at", "outcome", "cause", "absent", "error")


class LockedOperation:
    """One locked operation with its attempts."""

    def __init__(self, operation: Operation, now: datetime, *, is_new: bool = False) -> None:
        self.operation = operation
        self.now = now
        self.is_new = is_new
        self.attempts: list[Attempt] = []
        self.drafts: list[events.Draft] = []
        self.found_as = (operation.id, operation.status, operation.attempt_count)
        self.found_due_at = operation.due_at
        self.admitted = False

    @property
    def in_doubt(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if not attempt.absent]

    @property
    def senders_have_stopped(self) -> bool:
        return all(attempt.stopped_at for attempt in self.in_doubt)

    @property
    def quarantined(self) -> bool:
        return self.operation.status == Status.QUARANTINED

    @property
    def overdue(self) -> bool:
        """Whether the settle deadline has passed in doubt, and recovery has yet to give up."""
        operation = self.operation
        passed = operation.settle_by is not None and operation.settle_by <= self.now
        return passed and bool(self.in_doubt) and not (self.quarantined or operation.given_up_at)

    def key_lives(self, contract: EffectContract) -> bool:
        attempts = past_attempts(self.attempts)
        return recovery.Situation(contract=contract, attempts=attempts, now=self.now).key_lives()

    def note(self, event_type: LedgerEvent, /, *, actor: str | None = None, **data: Any) -> None:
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
        self.note(LedgerEvent(status), actor=actor, **data)

    def lease(self, kind: CallKind, lease_seconds: float) -> Claim:
        operation = self.operation
        operation.lease_token = secrets.token_hex(16)
        operation.lease_holder = seam.world.process()
        # If this process dies, a worker picks the operation up when the lease ends.
        operation.due_at = operation.lease_until = self.now + timedelta(seconds=lease_seconds)
        if kind is CallKind.SEND:
            self.attempts[-1].token = operation.lease_token
        return self.claim(kind, operation.lease_token)

    def claim(self, kind: CallKind, token: str | None) -> Claim:
        operation = self.operation
        return Claim(
            kind,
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

    def make_due(self) -> None:
        """Hand it to the worker now, unless it was imported and still lacks its arguments."""
        self.release(None if self.operation.arguments is None else self.now)

    def restart_settle_deadline(self, contract: EffectContract | None) -> None:
        seconds = (contract or EffectContract).settle_within_seconds
        self.operation.settle_by = self.now + timedelta(seconds=seconds)

    def end_lost_lease(self) -> None:
        """Record that earlier holders of the lease are gone. Their sends stay in doubt."""
        operation = self.operation
        if operation.status == Status.DISPATCHED:
            attempt = self.attempts[-1]
            attempt.outcome = AttemptOutcome.UNKNOWN.value
            operation.error = attempt.error = "The sender stopped renewing its lease."
            self.move(Status.OUTCOME_UNKNOWN, attempt=attempt.number, error=attempt.error)
        elif operation.status == Status.RECONCILING:
            self.move(Status.OUTCOME_UNKNOWN, error="The look at the provider did not finish.")
        if operation.lease_token:
            self.release(self.now)
        for attempt in self.attempts:
            if attempt.stopped_at is None and seam.world.is_dead(attempt.sender):
                attempt.stopped_at = self.now
                self.note(LedgerEvent.SENDER_DEAD, attempt=attempt.number)

    def postpone(self, longest: timedelta | None = None) -> None:
        """Look again after the back-off, which grows each time."""
        wait = recovery.wait(self.operation.waits, quarantined=self.quarantined)
        self.operation.waits += 1
        if longest:
            self.look_again_at(self.now + min(wait, longest))
        else:
            self.look_again_at(max(self.now + wait, self.operation.not_before or self.now))

    def look_again_at(self, moment: datetime) -> None:
        """Release it until then. No wait postpones the settle deadline."""
        settle_by = self.operation.settle_by
        ahead = settle_by is not None and self.now < settle_by and bool(self.in_doubt)
        self.release(min(moment, settle_by) if settle_by and ahead else moment)

    def apply_retry_after(self, report: Report) -> None:
        if report.retry_after_seconds is not None:
            self.operation.not_before = self.now + timedelta(seconds=report.retry_after_seconds)

    def bar_resends_after_reported_failure(self, report: Report) -> None:
        operation = self.operation
        if not (self.quarantined and operation.flawed):  # Or it is held for a graver reason.
            operation.reason, operation.error = Cause.REPORTS_FAILURE.value, report.error
        operation.flawed = True

    def end(
        self, status: Status, report: Report, /, *, actor: str | None = None, **data: Any
    ) -> None:
        operation = self.operation
        operation.output, operation.evidence = report.output, report.evidence
        operation.provider_operation_id = report.provider_operation_id
        operation.reason, operation.error = report.reason, report.error
        self.release(None)
        self.move(status, actor=actor, **event_data(report), **data)

    def add_attempt(self, sender: str, started_at: datetime, outcome: AttemptOutcome) -> None:
        self.operation.attempt_count += 1
        attempt = Attempt(
            operation_id=self.operation.id,
            number=self.operation.attempt_count,
            sender=sender,
            started_at=started_at,
            outcome=outcome.value,
        )
        self.attempts.append(attempt)

    def mark_senders_stopped(self) -> None:
        for attempt in self.attempts:
            attempt.stopped_at = attempt.stopped_at or self.now

    def rule_out_attempts(self) -> None:
        for attempt in self.attempts:
            attempt.absent = True


def past_attempts(attempts: Iterable[Attempt]) -> tuple[recovery.PastAttempt, ...]:
    return tuple(
        recovery.PastAttempt(each.started_at, AttemptOutcome(each.outcome), each.absent)
        for each in attempts
    )


def event_data(report: Report) -> dict[str, Any]:
    return {
        "output": report.output and json.loads(report.output),
        "evidence": report.evidence and json.loads(report.evidence),
        "provider_operation_id": report.provider_operation_id,
        "reason": report.reason,
        "error": report.error,
    }


class Transaction:
    def __init__(self, operation_ids: Sequence[str], now: datetime) -> None:
        self.now = now
        rows = sql.load(Operation, "id", operation_ids)
        self.operations = {each.id: LockedOperation(each, self.now) for each in rows}
        tried = [each.id for each in rows if each.attempt_count]
        attempts = sorted(sql.load(Attempt, "operation_id", tried), key=lambda each: each.number)
        for attempt in attempts:
            self.operations[attempt.operation_id].attempts.append(attempt)
        self._without_arguments = [each for each in rows if each.arguments is None]

    def __getitem__(self, operation_id: str) -> LockedOperation:
        if operation_id not in self.operations:
            raise NotFound(f"There is no operation {operation_id}.")
        return self.operations[operation_id]

    def record(self, request: Request, guard: str | None) -> LockedOperation:
        """Record the request as a new operation, or return the one recorded for it before."""
        if locked := self.operations.get(request.operation_id):
            request.check_same(locked.operation)
            if locked.operation.arguments is None:
                locked.operation.arguments, locked.operation.guard = request.arguments, guard
                locked.note(LedgerEvent.ARGUMENTS_SUPPLIED, guard=guard)
            return locked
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
        locked = self.operations[operation.id] = LockedOperation(operation, self.now, is_new=True)
        locked.admitted = request.admitted
        locked.note(
            LedgerEvent.PREPARED,
            contract=contract.name,
            version=contract.version,
            fingerprint=operation.fingerprint,
            provider_key=request.provider_key,
            guard=guard,
        )
        return locked

    def write(self) -> None:
        operations = [
            locked
            for locked in self.operations.values()
            if locked.drafts or locked.operation.due_at != locked.found_due_at
        ]
        sql.insert(Operation, [locked.operation for locked in operations if locked.is_new])
        sql.update(
            Operation,
            _STATE,
            ("id", "status", "attempt_count"),
            [(locked.operation, locked.found_as) for locked in operations if not locked.is_new],
        )
        supplied = [(each, [each.id]) for each in self._without_arguments if each.arguments]
        sql.update(Operation, ("arguments", "guard"), ("id",), supplied)
        attempts = [attempt for locked in operations for attempt in locked.attempts]
        sql.insert(Attempt, [each for each in attempts if each.id is None])
        sql.update(Attempt, _ATTEMPT_STATE, ("id",), [(a, [a.id]) for a in attempts if a.id])
        events.append_all([draft for locked in operations for draft in locked.drafts])
        log_context.status_changes(
            (locked.operation.id, draft.type)
            for locked in operations
            for draft in locked.drafts
            if draft.type in MOVES
        )
        changed = [locked.operation for locked in operations if locked.drafts]
        for name in {operation.guard for operation in changed}:
            if guard := registry.guards.get(name or ""):
                guard.on_status_change([each for each in changed if each.guard == name], self.now)


def lock(guards: Mapping[str, str | None]) -> None:
    """Lock operations in the open commit. `guards` names each one's guard if it may be sent."""
    names = (name for key, guard in guards.items() for name in registry.lock_names(guard, key))
    seam.lock(*([name] for name in dict.fromkeys(names)), shared=True)
    seam.lock(map(events.stream_of, guards))


@contextmanager
def changing(operation_ids: Sequence[str], now: datetime) -> Iterator[Transaction]:
    """Load operations that the open commit has locked, and write them back when the block ends."""
    batch = Transaction(operation_ids, now)
    yield batch
    batch.write()


@contextmanager
def ledger_transaction(name: str, guards: Mapping[str, str | None]) -> Iterator[Transaction]:
    """Open a commit, and lock and load the operations for it."""
    with seam.commit(name):
        lock(guards)
        with changing(list(guards), seam.now()) as batch:
            yield batch
