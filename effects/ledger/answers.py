"""What a probe or a fence answered."""

from effects.contracts import EffectContract, ProbeStatus
from effects.contracts import EffectStatus as Status
from effects.ledger import claims, incidents, pauses
from effects.ledger.book import Entry, opened, told
from effects.ledger.values import Answer, Claim, Errand, Step
from effects.recovery import Evidence
from effects.registry import Registration


def weigh(registration: Registration, claim: Claim, answer: Answer, lease_seconds: float) -> Step:
    """Record the answer and act on it, which may claim a resend or a fence."""
    with opened("answer", {claim.operation_id: claim.guard}) as book:
        entry = book[claim.operation_id]
        operation = entry.operation
        # Every new attempt takes a new token, so a slow probe cannot unlock a later attempt.
        current = operation.lease_token == claim.token
        note(entry, registration.contract, claim, answer, stale=not current)
        if operation.final or not (current or answer.status is ProbeStatus.COMMITTED):
            return Step(operation)
        entry.heed(answer)
        fenced = claim.errand is Errand.FENCE
        evidence = Evidence(
            answer.status, answer.postcondition_holds, claim.senders_had_stopped, fenced
        )
        next_claim = claims.proceed(
            entry,
            registration,
            lease_seconds,
            paused=pauses.covers(operation.contract_name),
            evidence=evidence,
            report=answer,
            fenced=fenced,
        )
        return Step(operation, next_claim)


def note(
    entry: Entry,
    contract: EffectContract,
    claim: Claim,
    answer: Answer,
    *,
    stale: bool = False,
    actor: str | None = None,
) -> None:
    entry.note(
        "fenced" if claim.errand is Errand.FENCE else "probed",
        actor=actor,
        answer=answer.status.value,
        attempt=claim.attempt,
        senders_had_stopped=claim.senders_had_stopped,
        stale=stale or None,
        **told(answer),
    )
    status = entry.operation.status
    refused = answer.status is ProbeStatus.REFUSED and entry.key_lives(contract)
    committed = answer.status is ProbeStatus.COMMITTED
    if (status == Status.REJECTED and committed) or (status == Status.CONFIRMED and refused):
        detail = f"A {claim.errand} answered {answer.status} after the operation was {status}."
        incidents.raise_on(entry, incidents.CONTRADICTION, detail)
