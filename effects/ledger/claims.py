"""Records operations, claims their calls to the provider, and acts on recovery's decisions."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction

from effects import events, recovery, redaction, registry, seam, sql
from effects.contracts import AttemptOutcome, Cause
from effects.contracts import EffectStatus as Status
from effects.events import LedgerEvent
from effects.ledger import incidents, pauses, restores
from effects.ledger.transaction import LockedOperation, ledger_transaction, past_attempts
from effects.ledger.values import CallKind, Claim, Report, Request, Step, is_intact
from effects.models import Attempt, Operation
from effects.recovery import Decision, Evidence, Next, Row
from effects.registry import Registration
from effects.text import visible

logger = logging.getLogger(__name__)


def prepare(registration: Registration, requests: Sequence[Request]) -> list[str]:
    """Record the requests and claim nothing. Returns the IDs of those that were new."""
    no_guards = dict.fromkeys(each.operation_id for each in requests)
    with ledger_transaction("prepare", no_guards) as batch:
        operations = [batch.record(request, registration.guard) for request in requests]
        restores.doubt_new_operations(operations, requests)
        return [locked.operation.id for locked in operations if locked.is_new]


def claim(
    registration: Registration, requests: Sequence[Request], lease_seconds: float
) -> list[Step]:
    """Record the requests that are new, and claim whatever call each needs next."""
    guards = {each.operation_id: registration.guard for each in requests}
    with ledger_transaction("claim", guards) as batch:
        paused = pauses.is_paused(registration.contract.name)
        operations = [batch.record(request, registration.guard) for request in requests]
        restores.doubt_new_operations(operations, requests)
        return [
            _claim_next_call(locked, registration, lease_seconds, paused=paused, may_call=True)
            for locked in operations
        ]


def claim_if_due(
    registration: Registration,
    operations: Sequence[Operation],
    lease_seconds: float,
    *,
    may_call: bool = True,
) -> list[Step]:
    """Claim for a worker, respecting the back-off in case another worker came first."""
    with ledger_transaction("claim", {each.id: each.guard for each in operations}) as batch:
        paused = pauses.is_paused(registration.contract.name)
        return [
            _claim_next_call(locked, registration, lease_seconds, paused=paused, may_call=may_call)
            if _is_due(locked)
            else Step(locked.operation)
            for locked in (batch[each.id] for each in operations)
        ]


def give_back(claim: Claim) -> Operation:
    """End the claim of a probe or fence that was not called. Nothing is concluded from that."""
    with ledger_transaction("give back", {claim.operation_id: None}) as batch:
        locked = batch[claim.operation_id]
        if locked.operation.lease_token == claim.token:
            locked.end_lost_lease()
        return locked.operation


def quarantine_if_overdue(operation_id: str) -> None:
    """Quarantine an overdue operation that this worker cannot run and no other has taken."""
    with ledger_transaction("quarantine", {operation_id: None}) as batch:
        locked = batch[operation_id]
        operation = locked.operation
        times = (operation.due_at, operation.settle_by)
        if locked.quarantined or not all(time and time <= batch.now for time in times):
            return
        locked.end_lost_lease()
        error = (
            f"No worker ran version {operation.contract_version} of {operation.contract_name} "
            "by the settle deadline."
        )
        quarantine(locked, "contract_not_registered", error)
        # Left due, so that a worker which does have the version can still probe.
        locked.release(batch.now)


def renew(claims: Sequence[Claim], lease_seconds: float) -> None:
    with seam.commit("renew"):
        seam.lock(events.stream_of(each.operation_id) for each in claims)
        until = seam.now() + timedelta(seconds=lease_seconds)
        Operation.objects.filter(
            id__in=[each.operation_id for each in claims],
            lease_token__in=[each.token for each in claims],
        ).update(lease_until=until, due_at=until)


def may_still_send(claims: Sequence[Claim]) -> list[bool]:
    """Check each claim just before its send: the lease must be live, and sending not paused."""
    found = sql.query_in(
        "SELECT id, lease_token, lease_until FROM effects_operation o WHERE id IN ({keys}) AND NOT "
        "EXISTS (SELECT 1 FROM effects_pause WHERE contract_name IN ('', o.contract_name))",
        [each.operation_id for each in claims],
    )
    now = seam.now()
    live = {(key, token) for key, token, until in found if token and now < sql.aware(until)}
    return [(each.operation_id, each.token) in live for each in claims]


def is_held(locked: LockedOperation) -> bool:
    return locked.operation.leased_at(locked.now) and not _holder_is_dead(locked.operation)


def quarantine(locked: LockedOperation, reason: str, error: str | None = None) -> None:
    operation = locked.operation
    operation.error = error or operation.error
    if not locked.quarantined:
        operation.reason = reason
        locked.move(Status.QUARANTINED, reason=reason, error=operation.error)
    locked.release(None)


def guard_refusal(locked: LockedOperation, registered: str | None = None) -> str | None:
    """Return why the guard forbids a send, or None if it allows one."""
    operation = locked.operation
    # The guard registered in code takes precedence, because a row can be forged.
    if (name := registered or operation.guard) is None:
        return None
    if (guard := registry.guards.get(name)) is None:
        return f"The guard {name} is not registered in this process."
    try:
        with transaction.atomic():
            return guard.refusal(operation, locked.now)
    except (OperationalError, InterfaceError):
        raise  # A database failure is not a refusal: the commit fails, and nothing is sent.
    except Exception as error:
        cause = redaction.describe(error)
        logger.error("The guard of %s failed: %s", operation.id, visible(cause))
        return f"The guard failed: {cause}"


def situation_of(
    operation: Operation,
    attempts: Sequence[Attempt],
    registration: Registration,
    now: datetime,
    lease_seconds: float,
) -> recovery.Situation:
    """Describe a stored operation to `recovery.decide`."""
    contract = registration.contract
    counted = [
        attempt
        for attempt in attempts[operation.attempts_forgiven :]
        if attempt.outcome != AttemptOutcome.WITHHELD and attempt.sender != restores.SENDER
    ]
    refused_by_precheck = any(attempt.cause == Cause.PRECHECK for attempt in counted)
    call_seconds = registration.handler_timeout_seconds or lease_seconds
    first_in_doubt = next((each.sender for each in attempts if not each.absent), None)
    return recovery.Situation(
        contract=contract,
        attempts=past_attempts(attempts),
        now=now,
        attempts_remain=len(counted) < contract.max_attempts and not refused_by_precheck,
        flawed=operation.flawed,
        quarantined=operation.status == Status.QUARANTINED,
        fenced=contract.fence is not None and operation.given_up_at is not None,
        send_seconds=2 * call_seconds if registration.precheck else call_seconds,
        doubted_at=operation.uncertain_since if first_in_doubt == restores.SENDER else None,
    )


def proceed(
    locked: LockedOperation,
    registration: Registration,
    lease_seconds: float,
    *,
    paused: bool,
    may_call: bool,
    evidence: Evidence = Evidence(),  # noqa: B008 - frozen
    report: Report = Report(),  # noqa: B008
    fenced: bool = False,
) -> Claim | None:
    """Ask `recovery.decide` what is safe now, and do it. Every send and resend starts here.

    `may_call` is false if this process has no turn or is stopping. A send or fence then waits.
    """
    operation = locked.operation
    situation = situation_of(operation, locked.attempts, registration, locked.now, lease_seconds)
    situation = replace(
        situation,
        evidence=evidence,
        paused=paused,
        may_call=may_call,
        fenced=fenced or situation.fenced,
    )
    decision, refusal = recovery.decide(situation), None
    if decision.next is Next.SEND and (refusal := guard_refusal(locked, registration.guard)):
        locked.note(LedgerEvent.AUTHORITY_REFUSED, error=refusal)
        decision = recovery.decide(replace(situation, authorised=False))

    if decision.row in (Row.REFUSED, Row.PROVED_ABSENT):
        locked.rule_out_attempts()
    too_early = operation.not_before is not None and locked.now < operation.not_before
    match decision.next:
        case Next.CONFIRM:
            locked.end(Status.CONFIRMED, report, by="fence" if fenced else "probe")
        case Next.REJECT if decision.row is Row.REFUSED:
            locked.end(Status.REJECTED, report, by="fence" if fenced else "probe")
        case Next.REJECT:
            locked.end(Status.REJECTED, _never_applied(operation, report, refusal), by="recovery")
        case Next.SEND if locked.attempts and not is_intact(operation):
            _quarantine_altered(locked)  # The arguments changed while the probe was running.
        case Next.SEND if not too_early:
            return _dispatch(locked, registration, lease_seconds, decision)
        case Next.FENCE if not too_early:
            return _claim_probe_or_fence(locked, CallKind.FENCE, lease_seconds)
        case _:
            _wait_or_quarantine(locked, registration, decision, report)
    return None


def _claim_next_call(
    locked: LockedOperation,
    registration: Registration,
    lease_seconds: float,
    *,
    paused: bool,
    may_call: bool,
) -> Step:
    operation = locked.operation
    step = Step(operation, is_new=locked.is_new, attempts_before=operation.attempt_count)
    if operation.final:
        return step
    if is_held(locked):
        return replace(step, in_progress=True)
    locked.end_lost_lease()
    next_claim = None
    if not (locked.is_new or is_intact(operation)):
        _quarantine_altered(locked)
    elif operation.not_before and locked.now < operation.not_before:
        locked.release(operation.not_before)
    elif not (locked.in_doubt and registration.contract.outcome_probe):
        next_claim = proceed(locked, registration, lease_seconds, paused=paused, may_call=may_call)
    elif may_call:
        next_claim = _claim_probe_or_fence(locked, CallKind.PROBE, lease_seconds)
    else:
        locked.postpone()  # Even past the deadline: nothing is decided without the probe.
    return replace(step, claim=next_claim)


def _quarantine_altered(locked: LockedOperation) -> None:
    locked.operation.flawed = True
    error = "The stored arguments no longer match their fingerprint."
    quarantine(locked, "bytes_changed", error)
    incidents.raise_on(locked, "bytes_changed", error)


def _is_due(locked: LockedOperation) -> bool:
    due_at = locked.operation.due_at
    return (due_at is not None and due_at <= locked.now) or _holder_is_dead(locked.operation)


def _holder_is_dead(operation: Operation) -> bool:
    return operation.lease_holder is not None and seam.world.is_dead(operation.lease_holder)


def _dispatch(
    locked: LockedOperation, registration: Registration, lease_seconds: float, decision: Decision
) -> Claim:
    operation = locked.operation
    if not locked.in_doubt:
        locked.restart_settle_deadline(registration.contract)
    operation.reason = operation.given_up_at = None
    sender = seam.world.process()
    locked.add_attempt(sender, locked.now, AttemptOutcome.SENDING)
    because = decision.row.value if operation.attempt_count > 1 else None
    locked.move(Status.DISPATCHED, attempt=operation.attempt_count, sender=sender, because=because)
    return locked.lease(CallKind.SEND, lease_seconds)


def _claim_probe_or_fence(locked: LockedOperation, kind: CallKind, lease_seconds: float) -> Claim:
    if locked.operation.status == Status.OUTCOME_UNKNOWN:
        locked.move(Status.RECONCILING, errand=kind.value)
    else:
        locked.note(LedgerEvent.ASKING, errand=kind.value)
    return locked.lease(kind, lease_seconds)


def _wait_or_quarantine(
    locked: LockedOperation, registration: Registration, decision: Decision, report: Report
) -> None:
    """Record why no call can be made now, and schedule the next try if there is to be one."""
    operation, contract = locked.operation, registration.contract
    why = Cause.REPORTS_FAILURE.value if operation.reports_failure else decision.row.value
    if decision.row is Row.DEADLINE_PASSED:
        operation.given_up_at = operation.given_up_at or locked.now
    if decision.row is Row.POSTCONDITION_FAILED:
        operation.flawed = True
        operation.reason, operation.evidence = decision.row.value, report.evidence
        quarantine(locked, decision.row.value, report.error)
    elif decision.next is Next.QUARANTINE or locked.quarantined:
        quarantine(locked, why)
    else:
        status = Status.OUTCOME_UNKNOWN if locked.in_doubt else Status.PREPARED
        reason = why if locked.attempts else None
        if status != operation.status:
            locked.move(status, reason=reason)
        elif reason != operation.reason:
            locked.note(LedgerEvent.WAITING, reason=reason)
        operation.reason = reason

    given_up = locked.quarantined or decision.row in (Row.DEADLINE_PASSED, Row.CANNOT_SETTLE)
    if given_up and not (locked.in_doubt and contract.outcome_probe):
        locked.release(None)
    elif operation.status == Status.PREPARED:
        # It waits for a turn, or for a pause to end. Workers skip what a pause holds back.
        locked.release(max(locked.now, operation.not_before or locked.now))
    else:
        locked.postpone()


def _never_applied(operation: Operation, report: Report, refusal: str | None) -> Report:
    if refusal:
        return Report(reason="not_authorised", error=refusal, evidence=report.evidence)
    error = "It is proved not to have been applied, and may not be sent again."
    if operation.error:
        error += f" The last attempt ended with: {operation.error}"
    return Report(reason=Row.PROVED_ABSENT.value, error=error, evidence=report.evidence)
