"""Records the answer of a probe or a fence, and acts on it."""

from dataclasses import replace

from effects import seam
from effects.contracts import EffectContract, ProbeStatus
from effects.contracts import EffectStatus as Status
from effects.events import LedgerEvent
from effects.ledger import claims, incidents, rests
from effects.ledger.gates import Gate
from effects.ledger.transaction import LockedOperation, changing, event_data
from effects.ledger.values import Answer, CallKind, Claim, Step
from effects.recovery import Evidence


def record(gate: Gate, claim: Claim, answer: Answer) -> Step:
    """Record the answer and act on it, in an open commit that holds the operation's locks."""
    with changing([claim.operation_id], seam.now()) as batch:
        locked = batch[claim.operation_id]
        next_claim = _act_on(locked, gate, claim, answer)
        if destination := gate.registration.destination:
            again = next_claim is not None
            rests.after_answer(
                destination, claim.operation_id, answer, batch.now, calls_again=again
            )
        return Step(locked.operation, next_claim)


def _act_on(locked: LockedOperation, gate: Gate, claim: Claim, answer: Answer) -> Claim | None:
    operation = locked.operation
    # Every new attempt takes a new token, so a slow probe cannot unlock a later attempt.
    current = operation.lease_token == claim.token
    answer = weighed(locked, claim, answer, current=current)
    note(locked, gate.registration.contract, claim, answer, stale=not current)
    if operation.final or not (current or answer.status is ProbeStatus.COMMITTED):
        return None
    locked.apply_retry_after(answer)
    if answer.reports_failure:
        locked.bar_resends_after_reported_failure(answer)
    fenced = claim.kind is CallKind.FENCE
    evidence = Evidence(
        answer.status, answer.postcondition_holds, claim.senders_had_stopped, fenced
    )
    return claims.proceed(locked, gate, evidence=evidence, report=answer, fenced=fenced)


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
