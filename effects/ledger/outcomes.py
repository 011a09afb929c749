"""What a sender saw. It is kept however late it comes."""

from collections.abc import Sequence
from typing import Any

from effects.contracts import AttemptOutcome, EffectContract
from effects.contracts import EffectStatus as Status
from effects.ledger import incidents
from effects.ledger.book import Entry, opened, told
from effects.ledger.values import Claim, Outcome
from effects.models import Attempt, Operation
from effects.recovery import NEVER_LEFT


def record(contract: EffectContract, sends: Sequence[tuple[Claim, Outcome]]) -> list[Operation]:
    with opened("outcome", dict.fromkeys(claim.operation_id for claim, _ in sends)) as book:
        for claim, outcome in sends:
            _record(book[claim.operation_id], contract, claim, outcome)
        return [book[claim.operation_id].operation for claim, _ in sends]


def _record(entry: Entry, contract: EffectContract, claim: Claim, outcome: Outcome) -> None:
    operation, attempt = entry.operation, entry.attempts[claim.attempt - 1]
    if attempt.outcome != AttemptOutcome.SENDING and not outcome.stopped:
        return  # The news of a timeout, overtaken by the handler's own.
    attempt.outcome, attempt.error = outcome.kind.value, outcome.error
    if outcome.stopped:
        attempt.stopped_at = entry.now
    details: dict[str, Any] = {"attempt": attempt.number, "outcome": attempt.outcome}

    if operation.final:
        entry.note("late_outcome", **details, **told(outcome))
        _look_for_contradiction(entry, contract, attempt, outcome)
        return

    if outcome.kind is AttemptOutcome.SUCCEEDED and attempt.absent:
        # It confirms the operation, but a later attempt went out in the belief that it could not.
        _look_for_contradiction(entry, contract, attempt, outcome)
    attempt.absent = outcome.kind in NEVER_LEFT or outcome.kind is AttemptOutcome.REFUSED
    if outcome.kind is AttemptOutcome.SUCCEEDED:
        entry.end(Status.CONFIRMED, outcome, by="reply", attempt=attempt.number)
    elif outcome.kind is AttemptOutcome.REFUSED and _refusal_is_final(entry, contract, outcome):
        entry.rule_out_attempts()
        entry.end(Status.REJECTED, outcome, by="reply", attempt=attempt.number)
    else:
        _leave_open(entry, claim, outcome, details)


def _refusal_is_final(entry: Entry, contract: EffectContract, outcome: Outcome) -> bool:
    """A refused retry says nothing of an earlier attempt, unless it is the key's own receipt."""
    if entry.operation.flawed:
        return False  # A result was seen, which no refusal explains away.
    return not entry.in_doubt or (outcome.receipt and entry.key_lives(contract))


def _leave_open(entry: Entry, claim: Claim, outcome: Outcome, details: dict[str, Any]) -> None:
    operation = entry.operation
    operation.flawed |= outcome.kind is AttemptOutcome.FLAWED
    entry.heed(outcome)
    details |= told(outcome)
    if operation.lease_token not in (None, claim.token):
        entry.note("late_outcome", **details)  # The present holder will weigh it.
        return
    operation.error = outcome.error
    status = Status.OUTCOME_UNKNOWN if entry.in_doubt else Status.PREPARED
    if entry.quarantined or status == operation.status:
        entry.note("late_outcome", **details)
    else:
        entry.move(status, **details)
    # Twice running, it may be a lease too short to send under, and trying at once would spin.
    last_two = [attempt.outcome for attempt in entry.attempts[-2:]]
    if outcome.kind is AttemptOutcome.WITHHELD and last_two.count(outcome.kind) < 2:
        entry.release(entry.now)
    else:
        entry.postpone()


def _look_for_contradiction(
    entry: Entry, contract: EffectContract, attempt: Attempt, outcome: Outcome
) -> None:
    status = entry.operation.status
    if status == Status.CONFIRMED and outcome.receipt and entry.key_lives(contract):
        detail = f"Attempt {attempt.number} got a not-applied receipt after it was confirmed."
        incidents.raise_on(entry, incidents.CONTRADICTION, detail)
    if status == Status.REJECTED and outcome.kind is AttemptOutcome.PENDING:
        detail = f"Attempt {attempt.number} was accepted after the operation was rejected."
        incidents.raise_on(entry, incidents.CONTRADICTION, detail)
    if attempt.outcome not in (AttemptOutcome.SUCCEEDED, AttemptOutcome.FLAWED):
        return
    if status == Status.REJECTED:
        detail = f"Attempt {attempt.number} returned a result after the operation was rejected."
        incidents.raise_on(entry, incidents.CONTRADICTION, detail)
        return
    keyed = contract.provider_idempotency_guaranteed and entry.key_lives(contract)
    others = [each for each in entry.attempts if each is not attempt]
    succeeded = any(each.outcome == AttemptOutcome.SUCCEEDED for each in others)
    if succeeded and not keyed:
        detail = f"Attempt {attempt.number} succeeded as well as another. Look for two effects."
        incidents.raise_on(entry, "possible_duplicate", detail)
    elif attempt.absent:
        detail = f"Attempt {attempt.number} had been ruled out, and then returned a result."
        incidents.raise_on(entry, incidents.CONTRADICTION, detail)
