"""Records an operator's verdict on an operation in doubt, if the evidence allows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from effects import canonical, registry
from effects.contracts import UNCERTAIN, EffectContract, ProbeStatus, check_name
from effects.contracts import EffectStatus as Status
from effects.errors import InvalidInput, Refused
from effects.events import LedgerEvent
from effects.host import wakeups
from effects.ledger import answers, claims, values
from effects.ledger.transaction import LockedOperation, ledger_transaction
from effects.ledger.values import Answer, CallKind, Claim, Report
from effects.models import Operation
from effects.recovery import Row


class Verdict(StrEnum):
    CHECK = "check"
    CONFIRM = "confirm"
    REJECT = "reject"
    RETRY = "retry"


@dataclass(frozen=True)
class Statement:
    actor: str
    reason: str
    evidence_reference: str
    sender_stopped: bool = False

    def __post_init__(self) -> None:
        check_name(self.actor, "actor")
        for name in ("reason", "evidence_reference"):
            if not (text := values.checked_remark(getattr(self, name), name)):
                raise InvalidInput("is required", name)
            object.__setattr__(self, name, text)
        if not isinstance(self.sender_stopped, bool):
            raise InvalidInput("must be True or False", "sender_stopped")

    def as_evidence(self, verdict: Verdict) -> str:
        return canonical.encode({**vars(self), "resolution": verdict.value})


def inquire(operation_id: str, attempts_seen: int | None) -> tuple[Operation, Claim]:
    """Return a claim for an operator's probe. It takes no lease, so it blocks no worker."""
    with ledger_transaction("inquire", {operation_id: None}) as batch:
        locked = batch[operation_id]
        if refusal := _refusal_by_state(locked, attempts_seen):
            raise refusal
        if not claims.is_held(locked):
            locked.end_lost_lease()
        return locked.operation, locked.claim(CallKind.PROBE, token=None)


def resolve(
    question: Claim,
    contract: EffectContract | None,
    questions: Sequence[tuple[Claim, Answer | None]],
    verdict: Verdict,
    actor: str,
    statement: Statement | None = None,
    report: Report = Report(),  # noqa: B008 - frozen
) -> Operation:
    """Record the provider's answers, then the operator's verdict unless they rule it out.

    A question with no answer found no turn at the destination, and was not asked.
    """
    findings = [(claim, answer) for claim, answer in questions if answer]
    busy = _busy() if len(findings) < len(questions) else None
    with ledger_transaction("resolve", {question.operation_id: question.guard}) as batch:
        locked = batch[question.operation_id]
        refusal = _refusal_by_state(locked, question.attempt)
        was_flawed = locked.operation.flawed
        if contract:
            for claim, given in findings:
                answer = answers.weighed(locked, claim, given, current=not refusal)
                answers.note(locked, contract, claim, answer, stale=bool(refusal), actor=actor)
                _apply_answer(locked, contract, claim, answer, actor, verdict, current=not refusal)
        refusal = refusal or _refusal_by_new_answer(locked, was_flawed) or busy
        if statement and not refusal:
            refusal = _settle(locked, question, contract, findings, verdict, statement, report)
        elif not (refusal or locked.operation.lease_token):
            locked.note(LedgerEvent.CHECK_REQUESTED, actor=actor)
            locked.make_due()
        wakeups.notify(wakeups.WORK)
    # Raised after the commit, so that what the provider answered is kept.
    if refusal and (statement or refusal is busy):
        raise refusal
    return locked.operation


def _busy() -> Refused:
    return Refused(
        "busy",
        "The provider could not be asked: it is busy with as many calls as it may take at once. "
        "Try again.",
    )


def _refusal_by_state(locked: LockedOperation, attempts_seen: int | None) -> Refused | None:
    operation = locked.operation
    if operation.final:
        by = operation.evidence_value.get("actor") if operation.reason == "operator" else None
        return Refused("settled", f"It is already {operation.status}{f' by {by}' if by else ''}.")
    if operation.status == Status.DISPATCHED and claims.is_held(locked):
        return Refused("in_progress", "A sender holds it now. Wait for that attempt to end.")
    if operation.status not in (*UNCERTAIN, Status.DISPATCHED):
        return Refused("not_in_doubt", "Nothing is in doubt now: it is waiting to be sent.")
    if attempts_seen not in (None, operation.attempt_count):
        return Refused("sent_again", "It was sent again after you looked. Look once more.")
    return None


def _apply_answer(
    locked: LockedOperation,
    contract: EffectContract,
    claim: Claim,
    answer: Answer,
    actor: str,
    verdict: Verdict,
    *,
    current: bool,
) -> None:
    operation = locked.operation
    if operation.final:
        return
    locked.apply_retry_after(answer)
    if answer.status is ProbeStatus.COMMITTED and answer.postcondition_holds:
        locked.end(Status.CONFIRMED, answer, actor=actor, by=claim.kind.value)
    elif answer.status is ProbeStatus.COMMITTED:
        operation.flawed = True
        operation.reason, operation.evidence = Row.POSTCONDITION_FAILED.value, answer.evidence
        claims.quarantine(locked, operation.reason, answer.error)
    elif answer.reports_failure and current:
        locked.bar_resends_after_reported_failure(answer)
    elif operation.flawed:
        return  # The provider returned a result earlier, so only an operator may reject it.
    elif current and verdict is not Verdict.REJECT and _is_receipt(locked, contract, answer):
        locked.rule_out_attempts()
        locked.end(Status.REJECTED, answer, actor=actor, by=claim.kind.value)


def _refusal_by_new_answer(locked: LockedOperation, was_flawed: bool) -> Refused | None:
    """Refuse the verdict if the provider has just said something that the operator has not seen."""
    operation = locked.operation
    if operation.final:
        outcome = "applied" if operation.status == Status.CONFIRMED else "not applied"
        return Refused(
            "settled_by_provider",
            f"The provider has just answered that it was {outcome}, so it is {operation.status} "
            "on the provider's word.",
        )
    if operation.flawed and not was_flawed:
        return Refused(
            "provider_holds_a_result",
            "The provider has just shown a result that fails the contract's checks. "
            "Look at that result before you decide.",
        )
    return None


def _is_receipt(locked: LockedOperation, contract: EffectContract | None, answer: Answer) -> bool:
    return answer.status is ProbeStatus.REFUSED and bool(contract and locked.key_lives(contract))


def _settle(
    locked: LockedOperation,
    question: Claim,
    contract: EffectContract | None,
    findings: Sequence[tuple[Claim, Answer]],
    verdict: Verdict,
    statement: Statement,
    report: Report,
) -> Refused | None:
    report = replace(report, reason="operator", evidence=statement.as_evidence(verdict))
    if verdict is Verdict.CONFIRM:
        locked.end(Status.CONFIRMED, report, actor=statement.actor, by="operator")
        return None

    if not any(_is_receipt(locked, contract, answer) for _, answer in findings):
        if any(answer.status is ProbeStatus.PENDING for _, answer in findings):
            return Refused("pending", "The provider says that it is still working on it.")
        # A sender that stopped only after the probe began may have sent after its answer.
        stopped = locked.senders_have_stopped and question.senders_had_stopped
        if not (stopped or statement.sender_stopped):
            return Refused(
                "sender_may_be_alive",
                "An earlier sender may still be running and could yet send. Stop it, then state "
                "that it has stopped.",
            )
    if verdict is Verdict.RETRY:
        return _authorise_retry(locked, contract, statement)
    _rule_out_by_statement(locked, statement)
    report = replace(report, error=statement.reason)
    locked.end(Status.REJECTED, report, actor=statement.actor, by="operator")
    return None


def _authorise_retry(
    locked: LockedOperation, contract: EffectContract | None, statement: Statement
) -> Refused | None:
    operation = locked.operation
    if operation.flawed:
        return Refused(
            "flawed", "A result or its stored bytes failed a check, so it is never sent again."
        )
    # A script's guard is not registered in this process. It still runs when the send is claimed.
    guarded_elsewhere = contract is None and operation.guard not in registry.guards
    if not guarded_elsewhere and (why := claims.guard_refusal(locked)):
        return Refused("not_authorised", f"It may not be sent again. {why} Reject it instead.")
    _rule_out_by_statement(locked, statement)
    operation.attempts_forgiven, operation.waits = operation.attempt_count, 0
    operation.reason = operation.error = operation.given_up_at = None
    # If no worker has its contract, the deadline brings it back to the desk.
    locked.restart_settle_deadline(contract)
    locked.note(
        LedgerEvent.RETRY_AUTHORISED,
        actor=statement.actor,
        reason=statement.reason,
        evidence_reference=statement.evidence_reference,
        sender_stopped=statement.sender_stopped,
    )
    locked.move(Status.PREPARED, actor=statement.actor)
    locked.make_due()
    return None


def _rule_out_by_statement(locked: LockedOperation, statement: Statement) -> None:
    locked.rule_out_attempts()
    if statement.sender_stopped:
        locked.mark_senders_stopped()
