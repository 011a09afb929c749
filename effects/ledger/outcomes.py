"""Records the outcome of a send, however late it arrives."""

from collections.abc import Sequence
from typing import Any

from effects.contracts import NEVER_LEFT, AttemptOutcome, Cause, EffectContract
from effects.contracts import EffectStatus as Status
from effects.events import LedgerEvent
from effects.ledger import incidents, rests
from effects.ledger.transaction import LockedOperation, Transaction, event_data, ledger_transaction
from effects.ledger.values import Claim, Outcome
from effects.models import Attempt, Operation
from effects.registry import Registration


def record(registration: Registration, sends: Sequence[tuple[Claim, Outcome]]) -> list[Operation]:
    """Record the outcomes. A claim whose own commit never went through is left out."""
    no_guards = dict.fromkeys(claim.operation_id for claim, _ in sends)
    with ledger_transaction("outcome", no_guards) as batch:
        sends = [(claim, outcome) for claim, outcome in sends if _was_committed(batch, claim)]
        for claim, outcome in sends:
            _record(batch[claim.operation_id], registration, claim, outcome)
        if registration.destination:
            seen = [(claim.operation_id, outcome) for claim, outcome in sends]
            rests.after_sends(registration.destination, seen, batch.now)
        return [batch[claim.operation_id].operation for claim, _ in sends]


def _was_committed(batch: Transaction, claim: Claim) -> bool:
    locked = batch.operations.get(claim.operation_id)
    return locked is not None and any(each.token == claim.token for each in locked.attempts)


def _record(
    locked: LockedOperation, registration: Registration, claim: Claim, outcome: Outcome
) -> None:
    operation, attempt = locked.operation, locked.attempts[claim.attempt - 1]
    contract = registration.contract
    if attempt.outcome != AttemptOutcome.SENDING and not outcome.stopped:
        return  # A timeout, reported after the handler's own outcome was recorded.
    attempt.outcome, attempt.error = outcome.kind.value, outcome.error
    attempt.cause = outcome.cause and outcome.cause.value
    if outcome.stopped:
        attempt.stopped_at = locked.now
    details: dict[str, Any] = {
        "attempt": attempt.number,
        "outcome": attempt.outcome,
        "cause": attempt.cause,
    }

    if operation.final:
        locked.note(LedgerEvent.LATE_OUTCOME, **details, **event_data(outcome))
        _look_for_contradiction(locked, contract, attempt, outcome)
        return

    if outcome.kind is AttemptOutcome.SUCCEEDED and attempt.absent:
        # This confirms the operation, but a later attempt was sent because this one was ruled out.
        _look_for_contradiction(locked, contract, attempt, outcome)
    attempt.absent = outcome.kind in NEVER_LEFT or outcome.kind is AttemptOutcome.REFUSED
    if outcome.kind is AttemptOutcome.SUCCEEDED:
        locked.end(Status.CONFIRMED, outcome, by="reply", attempt=attempt.number)
    elif outcome.cause is Cause.PRECHECK and _refusal_is_final(locked, contract, outcome):
        locked.end(Status.REJECTED, outcome, by="precheck", **details)
    elif outcome.kind is AttemptOutcome.REFUSED and _refusal_is_final(locked, contract, outcome):
        locked.rule_out_attempts()
        locked.end(Status.REJECTED, outcome, by="reply", attempt=attempt.number)
    else:
        _leave_open(locked, registration, claim, outcome, details)


def _refusal_is_final(locked: LockedOperation, contract: EffectContract, outcome: Outcome) -> bool:
    """Whether the refusal covers earlier attempts too. Only a receipt for a live key does."""
    if outcome.cause is Cause.TRY_LATER:
        return False
    if locked.operation.flawed:
        return False  # The provider returned a result earlier, and a refusal does not undo that.
    return not locked.in_doubt or (outcome.receipt and locked.key_lives(contract))


def _leave_open(
    locked: LockedOperation,
    registration: Registration,
    claim: Claim,
    outcome: Outcome,
    details: dict[str, Any],
) -> None:
    operation = locked.operation
    if outcome.cause is Cause.REPORTS_FAILURE:
        locked.bar_resends_after_reported_failure(outcome)
    elif outcome.kind is AttemptOutcome.FLAWED:
        operation.flawed, operation.error = True, outcome.error
    locked.apply_retry_after(outcome)
    details |= event_data(outcome)
    if operation.lease_token not in (None, claim.token):
        locked.note(LedgerEvent.LATE_OUTCOME, **details)  # The lease's new holder acts on it.
        return
    if not operation.flawed:  # Or the error goes on describing the flaw.
        operation.error = outcome.error
    status = Status.OUTCOME_UNKNOWN if locked.in_doubt else Status.PREPARED
    if locked.quarantined or status == operation.status:
        locked.note(LedgerEvent.LATE_OUTCOME, **details)
    else:
        locked.move(status, **details)
    # Withheld twice in a row may mean that the lease is too short, and an instant retry would spin.
    last_two = [attempt.outcome for attempt in locked.attempts[-2:]]
    interrupted = outcome.kind is AttemptOutcome.WITHHELD and outcome.cause is None
    if interrupted and last_two.count(outcome.kind) < 2:
        locked.release(locked.now)
    elif registration.destination and rests.is_failure(outcome):
        locked.postpone(rests.LONGEST_SAFE_WAIT)
    else:
        locked.postpone()


def _look_for_contradiction(
    locked: LockedOperation, contract: EffectContract, attempt: Attempt, outcome: Outcome
) -> None:
    status = locked.operation.status
    if status == Status.CONFIRMED and outcome.receipt and locked.key_lives(contract):
        detail = f"Attempt {attempt.number} got a not-applied receipt after it was confirmed."
        incidents.raise_on(locked, incidents.CONTRADICTION, detail)
    if status == Status.REJECTED and outcome.kind is AttemptOutcome.PENDING:
        detail = f"Attempt {attempt.number} was accepted after the operation was rejected."
        incidents.raise_on(locked, incidents.CONTRADICTION, detail)
    if attempt.outcome not in (AttemptOutcome.SUCCEEDED, AttemptOutcome.FLAWED):
        return
    if status == Status.REJECTED:
        detail = f"Attempt {attempt.number} returned a result after the operation was rejected."
        incidents.raise_on(locked, incidents.CONTRADICTION, detail)
        return
    keyed = contract.provider_idempotency_guaranteed and locked.key_lives(contract)
    others = [each for each in locked.attempts if each is not attempt]
    succeeded = any(each.outcome == AttemptOutcome.SUCCEEDED for each in others)
    if succeeded and not keyed:
        detail = f"Attempt {attempt.number} succeeded as well as another. Look for two effects."
        incidents.raise_on(locked, "possible_duplicate", detail)
    elif attempt.absent:
        detail = f"Attempt {attempt.number} had been ruled out, and then returned a result."
        incidents.raise_on(locked, incidents.CONTRADICTION, detail)
