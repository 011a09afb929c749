"""Records an operator's verdict on an operation in doubt, if the evidence allows it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from django.db import transaction

from effects import canonical, registry, seam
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

# So many operations share a commit in `foresee`. On SQLite, writers wait for each such commit.
FORESEEN_PER_COMMIT = 50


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
    #: Whether the decision stands even if the provider could not be asked first.
    probe_optional: bool = False

    def __post_init__(self) -> None:
        check_name(self.actor, "actor")
        for name in ("reason", "evidence_reference"):
            if not (text := values.checked_remark(getattr(self, name), name)):
                raise InvalidInput("is required", name)
            object.__setattr__(self, name, text)
        for name in ("sender_stopped", "probe_optional"):
            if not isinstance(getattr(self, name), bool):
                raise InvalidInput("must be True or False", name)

    def as_recorded(self) -> dict[str, Any]:
        """Return the statement for the history. `probe_optional` is there only if it is true."""
        recorded = dict(vars(self))
        if not self.probe_optional:
            del recorded["probe_optional"]
        return recorded


def foresee(attempts_seen: Mapping[str, int], verdict: Verdict) -> dict[str, Refused]:
    """Return the refusals that the verdict would meet now. Nothing is changed or asked.

    A statement that the senders have stopped, or the provider's receipt, would lift a refusal
    with the code `sender_may_be_alive`.
    """
    ids, refusals = list(attempts_seen), {}
    for start in range(0, len(ids), FORESEEN_PER_COMMIT):
        some = ids[start : start + FORESEEN_PER_COMMIT]
        with seam.commit("foresee"):
            with ledger_transaction("foresee", dict.fromkeys(some)) as batch:
                for each in some:
                    if refusal := _foreseen_refusal(batch[each], attempts_seen[each], verdict):
                        refusals[each] = refusal
            transaction.set_rollback(True)  # A guard may write.
    return refusals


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

    A question with no answer was not asked, because the provider was busy or had stopped answering.
    """
    findings = [(claim, answer) for claim, answer in questions if answer]
    unasked = len(findings) < len(questions)
    if statement:  # The history says that the probe was waived only where one was left out.
        statement = replace(statement, probe_optional=statement.probe_optional and unasked)
    busy = _busy() if unasked and not (statement and statement.probe_optional) else None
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


def _sender_may_be_alive() -> Refused:
    return Refused(
        "sender_may_be_alive",
        "An earlier sender may still be running and could yet send. Stop it, then state "
        "that it has stopped.",
    )


def _foreseen_refusal(
    locked: LockedOperation, attempts_seen: int, verdict: Verdict
) -> Refused | None:
    refusal = _refusal_by_state(locked, attempts_seen)
    if refusal or verdict in (Verdict.CHECK, Verdict.CONFIRM):
        return refusal
    if verdict is Verdict.RETRY and (refusal := _refusal_to_retry(locked)):
        return refusal
    stopped = all(each.stopped_at or seam.world.is_dead(each.sender) for each in locked.in_doubt)
    return None if stopped else _sender_may_be_alive()


def _refusal_to_retry(locked: LockedOperation) -> Refused | None:
    operation = locked.operation
    if operation.flawed:
        return Refused(
            "flawed", "A result or its stored bytes failed a check, so it is never sent again."
        )
    # A script's guard is not registered in this process. It still runs when the send is claimed.
    registered = registry.find(operation.contract_name, operation.contract_version)
    guarded_elsewhere = registered is None and operation.guard not in registry.guards
    if not guarded_elsewhere and (why := claims.guard_refusal(locked)):
        return Refused("not_authorised", f"It may not be sent again. {why} Reject it instead.")
    return None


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
    evidence = canonical.encode(statement.as_recorded() | {"resolution": verdict.value})
    report = replace(report, reason="operator", evidence=evidence)
    if verdict is Verdict.CONFIRM:
        locked.end(Status.CONFIRMED, report, actor=statement.actor, by="operator")
        return None

    if not any(_is_receipt(locked, contract, answer) for _, answer in findings):
        if any(answer.status is ProbeStatus.PENDING for _, answer in findings):
            return Refused("pending", "The provider says that it is still working on it.")
        # A sender that stopped only after the probe began may have sent after its answer.
        stopped = locked.senders_have_stopped and question.senders_had_stopped
        if not (stopped or statement.sender_stopped):
            return _sender_may_be_alive()
    if verdict is Verdict.RETRY:
        return _authorise_retry(locked, contract, statement)
    _rule_out_by_statement(locked, statement)
    report = replace(report, error=statement.reason)
    locked.end(Status.REJECTED, report, actor=statement.actor, by="operator")
    return None


def _authorise_retry(
    locked: LockedOperation, contract: EffectContract | None, statement: Statement
) -> Refused | None:
    if refusal := _refusal_to_retry(locked):
        return refusal
    operation = locked.operation
    _rule_out_by_statement(locked, statement)
    operation.attempts_forgiven, operation.waits = operation.attempt_count, 0
    operation.reason = operation.error = operation.given_up_at = None
    # If no worker has its contract, the deadline brings it back to the desk.
    locked.restart_settle_deadline(contract)
    locked.note(LedgerEvent.RETRY_AUTHORISED, **statement.as_recorded())
    locked.move(Status.PREPARED, actor=statement.actor)
    locked.make_due()
    return None


def _rule_out_by_statement(locked: LockedOperation, statement: Statement) -> None:
    locked.rule_out_attempts()
    if statement.sender_stopped:
        locked.mark_senders_stopped()
