"""Records the answer of a probe or a fence, and acts on it."""

from dataclasses import replace

from effects.contracts import EffectContract, ProbeStatus
from effects.contracts import EffectStatus as Status
from effects.events import LedgerEvent
from effects.ledger import claims, incidents, pauses
from effects.ledger.transaction import LockedOperation, event_data, ledger_transaction
from effects.ledger.values import Answer, CallKind, Claim, Step
from effects.recovery import Evidence
from effects.registry import Registration


def record(
    registration: Registration,
    claim: Claim,
    answer: Answer,
    lease_seconds: float,
    *,
    may_call: bool = True,
) -> Step:
    """Record the answer and act on it, which may claim a resend or a fence."""
    with ledger_transaction("answer", {claim.operation_id: claim.guard}) as batch:
        locked = batch[claim.operation_id]
        operation = locked.operation
        # Every new attempt takes a new token, so a slow probe cannot unlock a later attempt.
        current = operation.lease_token == claim.token
        answer = weighed(locked, claim, answer, current=current)
        note(locked, registration.contract, claim, answer, stale=not current)
        if operation.final or not (current or answer.status is ProbeStatus.COMMITTED):
            return Step(operation)
        locked.apply_retry_after(answer)
        if answer.reports_failure:
            locked.bar_resends_after_reported_failure(answer)
        fenced = claim.kind is CallKind.FENCE
        evidence = Evidence(
            answer.status, answer.postcondition_holds, claim.senders_had_stopped, fenced
        )
        next_claim = claims.proceed(
            locked,
            registration,
            lease_seconds,
            paused=pauses.is_paused(operation.contract_name),
            may_call=may_call,
            evidence=evidence,
            report=answer,
            fenced=fenced,
        )
        return Step(operation, next_claim)


def weighed(locked: LockedOperation, claim: Claim, answer: Answer, *, current: bool) -> Answer:
    """Return the answer, or `UNKNOWN` for a found state that cannot confirm the operation."""
    if not answer.state_found:
        return answer
    if current and locked.in_doubt and claim.senders_had_stopped:
        return answer
    return replace(answer, status=ProbeStatus.UNKNOWN, output=None, provider_operation_id=None)


def note(
    locked: LockedOperation,
    contract: EffectContract,
    claim: Claim,
    answer: Answer,
    *,
    stale: bool = False,
    actor: str | None = None,
) -> None:
    """Add the answer to the history. Raise an incident if it contradicts a final status."""
    locked.note(
        LedgerEvent.FENCED if claim.kind is CallKind.FENCE else LedgerEvent.PROBED,
        actor=actor,
        answer=answer.status.value,
        attempt=claim.attempt,
        senders_had_stopped=claim.senders_had_stopped,
        stale=stale or None,
        state_found=answer.state_found or None,
        **event_data(answer),
    )
    status = locked.operation.status
    refused = answer.status is ProbeStatus.REFUSED and locked.key_lives(contract)
    committed = answer.status is ProbeStatus.COMMITTED
    if (status == Status.REJECTED and committed) or (status == Status.CONFIRMED and refused):
        detail = f"A {claim.kind} answered {answer.status} after the operation was {status}."
        incidents.raise_on(locked, incidents.CONTRADICTION, detail)
