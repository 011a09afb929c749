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
from effects.ledger import incidents, restores, rests
from effects.ledger.gates import Gate
from effects.ledger.transaction import LockedOperation, changing, ledger_transaction, past_attempts
from effects.ledger.values import CallKind, Claim, Report, Request, Step, is_intact
from effects.models import Attempt, Operation
from effects.recovery import Decision, Evidence, Next, Row
from effects.registry import Registration
from effects.text import visible

# Two workers may reach for one trial. The loser looks again after this long.
SHORTEST_HOLD = timedelta(milliseconds=100)

logger = logging.getLogger(__name__)


def prepare(registration: Registration, requests: Sequence[Request]) -> list[str]:
    """Record the requests and claim nothing. Returns the IDs of those that were new."""
    no_guards = dict.fromkeys(each.operation_id for each in requests)
    with ledger_transaction("prepare", no_guards) as batch:
        operations = [batch.record(request, registration.guard) for request in requests]
        restores.doubt_new_operations(operations, requests)
        return [locked.operation.id for locked in operations if locked.is_new]


def claim(gate: Gate, requests: Sequence[Request], now: datetime) -> list[Step]:
    """Record the requests that are new, and claim each one's next call. The caller locks them."""
    with changing([each.operation_id for each in requests], now) as batch:
        operations = [batch.record(request, gate.registration.guard) for request in requests]
        restores.doubt_new_operations(operations, requests)
        return [_claim_next_call(locked, gate) for locked in operations]


def claim_if_due(gate: Gate, operation_ids: Sequence[str]) -> list[Step]:
    """Claim for a worker that has locked these. Any in doubt come first, as the safest trial."""
    with changing(operation_ids, seam.now()) as batch:
        due = [batch[each] for each in operation_ids if _is_due(batch[each])]
        due.sort(key=lambda locked: not locked.in_doubt)
        return [_claim_next_call(locked, gate) for locked in due]


def give_back(claim: Claim) -> Operation:
    """End the claim of a probe or fence that was not called. Nothing is concluded from that."""
    with ledger_transaction("give back", {claim.operation_id: None}) as batch:
        locked = batch[claim.operation_id]
        if locked.operation.lease_token == claim.token:
            locked.end_lost_lease()
        return locked.operation


def end_lease_of_the_dead(operation_id: str) -> None:
    """Make the operation due now if the holder of its lease is proved dead."""
    with ledger_transaction("end lease", {operation_id: None}) as batch:
        if _holder_is_dead(batch[operation_id].operation):
            batch[operation_id].end_lost_lease()


def give_up_if_overdue(operation_id: str) -> None:
    """End the wait of an overdue operation that this worker cannot run and no other has taken."""
    with ledger_transaction("quarantine", {operation_id: None}) as batch:
        locked = batch[operation_id]
        operation = locked.operation
        times = (operation.due_at, operation.settle_by)
        if locked.quarantined or not all(time and time <= batch.now for time in times):
            return
        locked.end_lost_lease()
        reason, error = (
            "contract_not_registered",
            (
                f"No worker ran version {operation.contract_version} of {operation.contract_name} "
                "by the settle deadline."
            ),
        )
        # Without a guard here it is a script's, which may yet be run again and send it.
        if operation.guard in registry.guards and not (locked.in_doubt or operation.flawed):
            locked.end(Status.REJECTED, Report(reason=reason, error=error), by="recovery")
            return
        quarantine(locked, reason, error)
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


def may_still_send(registration: Registration, claims: Sequence[Claim]) -> list[bool]:
    """Check each claim just before its send: its lease is live, and no pause or rest forbids it."""
    found = sql.query_in(
        "SELECT id, lease_token, lease_until, r.not_before FROM effects_operation o "
        "LEFT JOIN effects_rest r ON r.destination = %s "
        "WHERE (r.since IS NULL OR r.trial = o.id) AND NOT EXISTS "
        "(SELECT 1 FROM effects_pause WHERE contract_name IN ('', o.contract_name)) "
        "AND id IN ({keys})",
        [each.operation_id for each in claims],
        [registration.destination],
    )
    now = seam.now()
    live = {
        (key, token)
        for key, token, until, not_before in found
        if token and sql.aware(not_before or now) <= now < sql.aware(until)
    }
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
    if registration.destination:
        counted = [attempt for attempt in counted if not _did_nothing(attempt)]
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
    gate: Gate,
    *,
    evidence: Evidence = Evidence(),  # noqa: B008 - frozen
    report: Report = Report(),  # noqa: B008
    fenced: bool = False,
) -> Claim | None:
    """Ask `recovery.decide` what is safe now, and do it. Every send and resend starts here."""
    operation, registration, lease_seconds = locked.operation, gate.registration, gate.lease_seconds
    situation = situation_of(operation, locked.attempts, registration, locked.now, lease_seconds)
    # The deadline does not wait for a Retry-After, and the last fence may not ignore one.
    no_last_fence = locked.overdue and gate.is_too_early(locked) and not _waits_for_fence(gate)
    situation = replace(
        situation,
        evidence=evidence,
        paused=gate.paused,
        may_call=gate.may_call,
        fenced=fenced or situation.fenced or no_last_fence,
    )
    decision, refusal = recovery.decide(situation), None
    needs_authority = decision.next is Next.SEND and not (locked.admitted and not locked.attempts)
    if needs_authority and (refusal := guard_refusal(locked, registration.guard)):
        locked.note(LedgerEvent.AUTHORITY_REFUSED, error=refusal)
        decision = recovery.decide(replace(situation, authorised=False))

    if decision.row in (Row.REFUSED, Row.PROVED_ABSENT):
        locked.rule_out_attempts()
    match decision.next:
        case Next.CONFIRM:
            locked.end(Status.CONFIRMED, report, by="fence" if fenced else "probe")
        case Next.REJECT if decision.row is Row.REFUSED:
            locked.end(Status.REJECTED, report, by="fence" if fenced else "probe")
        case Next.REJECT:
            locked.end(Status.REJECTED, _never_applied(operation, report, refusal), by="recovery")
        case Next.SEND if locked.attempts and not is_intact(operation):
            _quarantine_altered(locked)  # The arguments changed while the probe was running.
        case Next.SEND if gate.opens_for(locked):
            return _dispatch(locked, registration, lease_seconds, decision)
        case Next.FENCE if gate.opens_for(locked):
            return _claim_probe_or_fence(locked, CallKind.FENCE, lease_seconds)
        case _:
            _wait_or_quarantine(locked, gate, decision, report)
    return None


def _claim_next_call(locked: LockedOperation, gate: Gate) -> Step:
    operation = locked.operation
    step = Step(operation, is_new=locked.is_new, attempts_before=operation.attempt_count)
    if operation.final:
        return step
    if is_held(locked):
        return replace(step, in_progress=True)
    locked.end_lost_lease()
    next_claim, too_early = None, gate.is_too_early(locked)
    if not (locked.is_new or is_intact(operation)):
        _quarantine_altered(locked)
    elif too_early and (
        _waits_for_fence(gate) or not (gate.registration.destination or locked.overdue)
    ):
        locked.look_again_at(gate.opens_at(locked))
    elif not (locked.in_doubt and gate.registration.contract.outcome_probe):
        next_claim = proceed(locked, gate)
    elif too_early and locked.overdue:
        next_claim = proceed(locked, gate)  # The last probe may not ignore a Retry-After either.
    elif not gate.may_call:
        locked.postpone()  # Even past the deadline: nothing is decided without the probe.
    elif gate.opens_for(locked):
        next_claim = _claim_probe_or_fence(locked, CallKind.PROBE, gate.lease_seconds)
    else:
        _hold(locked, gate)
    return replace(step, claim=next_claim)


def _hold(locked: LockedOperation, gate: Gate) -> None:
    """Wait for the gate to open. Meanwhile its authority or its key may lapse, or the rest end."""
    opens_at = max(gate.opens_at(locked), locked.now + SHORTEST_HOLD)
    if gate.registration.destination and not locked.quarantined:
        opens_at = min(opens_at, locked.now + rests.LONGEST_SAFE_WAIT)
    if not locked.in_doubt:
        # Or a worker that lacks its version would take it for abandoned.
        locked.restart_settle_deadline(gate.registration.contract)
    locked.look_again_at(opens_at)


def _waits_for_fence(gate: Gate) -> bool:
    """A library contract is promised its last fence, even after a Retry-After that is too long."""
    registration = gate.registration
    return registration.destination is None and registration.contract.fence is not None


def _did_nothing(attempt: Attempt) -> bool:
    return attempt.outcome == AttemptOutcome.NOT_SENT or attempt.cause == Cause.TRY_LATER


def _quarantine_altered(locked: LockedOperation) -> None:
    locked.operation.flawed = True
    error = "The stored arguments no longer match their fingerprint."
    quarantine(locked, "bytes_changed", error)
    incidents.raise_on(locked, "bytes_changed", error)


def _is_due(locked: LockedOperation) -> bool:
    due_at = locked.operation.due_at
    return due_at is not None and due_at <= locked.now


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
    locked: LockedOperation, gate: Gate, decision: Decision, report: Report
) -> None:
    """Record why no call can be made now, and schedule the next try if there is to be one."""
    operation, contract = locked.operation, gate.registration.contract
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
    elif decision.next in (Next.SEND, Next.FENCE):
        _hold(locked, gate)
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
