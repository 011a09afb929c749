"""Calls the user's handler, probe or fence, and classifies the result. The default is unknown."""

import contextvars
import json
import logging
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from effects import canonical, redaction, seam
from effects.contracts import (
    AttemptOutcome,
    Cause,
    EffectContract,
    OutcomeProbeResult,
    ProbeStatus,
    Referenced,
    StateFound,
)
from effects.errors import (
    EffectPending,
    EffectRejected,
    InvalidInput,
    NotSent,
    ReportsFailure,
    TryLater,
    UsageError,
)
from effects.ledger.values import Answer, CallKind, Claim, Outcome
from effects.registry import Registration
from effects.running import async_bridge, turns

T = TypeVar("T")

HANDLER_THREAD = "counterfoil handler"
MAX_RESULT_CHARACTERS = 4 * 1024 * 1024
# A Retry-After of more than a day is probably the provider's mistake.
MAX_RETRY_AFTER_SECONDS = 86_400
# Each keeps a thread, and a worker may run for months.
MAX_OVERDUE_CALLS = 32

logger = logging.getLogger(__name__)
_overdue: dict[str, set[object]] = {}


class ResultError(UsageError):
    """A result failed the postcondition, or cannot be stored."""


def refuse_open_transaction() -> None:
    connection = connections[DEFAULT_DB_ALIAS]
    # `get_autocommit` would open a connection, in a thread that may have no other use for one.
    if connection.in_atomic_block or not (
        connection.autocommit if connection.connection else connection.settings_dict["AUTOCOMMIT"]
    ):
        raise UsageError(
            "An effect cannot run inside an open transaction: its record must be committed "
            "before it is sent. Call this outside atomic(), or from transaction.on_commit()."
        )


def precheck(registration: Registration, claim: Claim, lease_seconds: float) -> Outcome | None:
    """Run the precheck, if there is one. Return the attempt's outcome if it may not be sent."""
    if registration.precheck is None:
        return None
    seconds = registration.handler_timeout_seconds or lease_seconds
    ended = _within(registration, seconds, lambda: [_precheck(registration, claim)])
    return ended[0] if ended else _unchecked(f"No answer within {seconds} seconds.")


def send(registration: Registration, claim: Claim, on_late: Callable[[Outcome], object]) -> Outcome:
    """Run the handler. If it outlives its deadline, `on_late` gets its outcome when it ends."""
    seconds = registration.handler_timeout_seconds
    outcome = _within(registration, seconds, lambda: _send(registration, claim), on_late)
    error = f"No reply within {seconds} seconds. The handler may still be running."
    return outcome or Outcome(AttemptOutcome.UNKNOWN, stopped=False, error=error)


def running_handlers() -> list[threading.Thread]:
    """List the threads of handlers with a timeout. Each records its outcome if it ends late."""
    return [each for each in threading.enumerate() if each.name == HANDLER_THREAD]


def overdue(contract_name: str) -> int:
    """Count the contract's calls that have outlived their timeout and are still running."""
    return len(_overdue.get(contract_name, ()))


def send_locally(registration: Registration, claim: Claim) -> Outcome:
    """Run the handler in the open commit. Any error but a refusal or `TryLater` undoes it all."""
    try:
        with seam.commit("local effect"):
            if stopped := _precheck(registration, claim):
                transaction.set_rollback(True)
                return stopped
            output = registration.handler(claim.arguments, idempotency_key=claim.provider_key)
    except EffectRejected as refusal:
        return _refused(refusal)
    except TryLater as error:
        return _interrupted(error)
    return _succeeded(registration.contract, claim, output)


def ask(registration: Registration, claim: Claim, timeout_seconds: float | None) -> Answer | None:
    """Call the probe or the fence. Return None if it needs a turn and this context has none."""
    if not turns.may_call(registration.limit):
        return None
    answer = _within(registration, timeout_seconds, lambda: _ask(registration.contract, claim))
    error = f"No answer within {timeout_seconds} seconds."
    return answer or Answer(ProbeStatus.UNKNOWN, failed=True, error=error)


def _precheck(registration: Registration, claim: Claim) -> Outcome | None:
    try:
        if registration.precheck:
            async_bridge.call(registration.precheck, claim.arguments)
    except EffectRejected as refusal:
        return replace(
            _refused(refusal), kind=AttemptOutcome.NOT_SENT, cause=Cause.PRECHECK, receipt=False
        )
    except Exception as error:
        return _unchecked(_describe(error), _retry_after(error))
    return None


def _unchecked(why: str, retry_after_seconds: float | None = None) -> Outcome:
    """Withhold the send, which uses up no attempt."""
    return Outcome(
        AttemptOutcome.WITHHELD,
        cause=Cause.UNCHECKED,
        error=f"The check before sending could not be made. {why}",
        retry_after_seconds=retry_after_seconds,
    )


def _send(registration: Registration, claim: Claim) -> Outcome:
    try:
        output = async_bridge.call(
            registration.handler, claim.arguments, idempotency_key=claim.provider_key
        )
    except EffectRejected as refusal:
        return _refused(refusal)
    except Exception as error:
        return _interrupted(error)
    try:
        return _succeeded(registration.contract, claim, output)
    except ResultError as error:
        seen = output.output if isinstance(output, Referenced) else output
        return Outcome(AttemptOutcome.FLAWED, error=str(error), evidence=_as_evidence(seen))


def _interrupted(error: Exception) -> Outcome:
    unknown = Outcome(
        AttemptOutcome.UNKNOWN, error=_describe(error), retry_after_seconds=_retry_after(error)
    )
    match error:
        case NotSent():
            return replace(unknown, kind=AttemptOutcome.NOT_SENT)
        case EffectPending():
            return replace(unknown, kind=AttemptOutcome.PENDING)
        case TryLater():
            return replace(unknown, kind=AttemptOutcome.REFUSED, cause=Cause.TRY_LATER)
        case ReportsFailure():
            return replace(unknown, kind=AttemptOutcome.FLAWED, cause=Cause.REPORTS_FAILURE)
    return unknown


def _succeeded(contract: EffectContract, claim: Claim, output: object) -> Outcome:
    if isinstance(output, Referenced):
        output, named = output.output, output.provider_operation_id
    else:
        named = output.get("provider_operation_id") if isinstance(output, Mapping) else None
    return Outcome(
        AttemptOutcome.SUCCEEDED,
        output=_checked_result(contract, claim, output),
        provider_operation_id=_text(named),
    )


def _refused(refusal: EffectRejected) -> Outcome:
    return Outcome(
        AttemptOutcome.REFUSED,
        receipt=refusal.receipt is True,
        reason=_text(refusal.reason),
        error=redaction.clean(str(refusal)),
        evidence=_evidence(refusal.evidence),
        retry_after_seconds=_retry_after(refusal),
    )


def _ask(contract: EffectContract, claim: Claim) -> Answer:
    question = contract.fence if claim.kind is CallKind.FENCE else contract.outcome_probe
    try:
        result = async_bridge.call(question, claim.arguments, idempotency_key=claim.provider_key)
        if not isinstance(result, OutcomeProbeResult):
            raise TypeError(f"The {claim.kind} did not return an OutcomeProbeResult.")
        answer = Answer(
            ProbeStatus(result.status),
            evidence=_evidence(result.evidence),
            provider_operation_id=_text(result.provider_operation_id),
        )
        if isinstance(result, StateFound):
            return _state_found(contract, claim, answer, result.output)
        if answer.status is ProbeStatus.REFUSED:
            receipt = result.evidence if isinstance(result.evidence, Mapping) else {}
            detail = receipt.get("detail") or "The provider's receipt says not applied."
            reason = receipt.get("reason") or "refused"
            return replace(answer, reason=_text(reason), error=_text(detail))
    except Exception as error:
        return Answer(
            ProbeStatus.UNKNOWN,
            reports_failure=isinstance(error, ReportsFailure),
            failed=not isinstance(error, ReportsFailure),
            error=_describe(error),
            retry_after_seconds=_retry_after(error),
        )
    if answer.status is not ProbeStatus.COMMITTED:
        return answer
    try:
        return replace(answer, output=_checked_result(contract, claim, result.output))
    except ResultError as error:
        seen = _as_evidence(result.output) or answer.evidence
        return replace(answer, postcondition_holds=False, error=str(error), evidence=seen)


def _state_found(contract: EffectContract, claim: Claim, answer: Answer, output: object) -> Answer:
    """Anyone may have set a state, so only the right one says anything about this operation."""
    if answer.status is not ProbeStatus.COMMITTED:
        return Answer(ProbeStatus.UNKNOWN, evidence=answer.evidence)
    try:
        return replace(answer, state_found=True, output=_checked_result(contract, claim, output))
    except ResultError as error:
        return Answer(ProbeStatus.UNKNOWN, error=str(error), evidence=answer.evidence)


def _checked_result(contract: EffectContract, claim: Claim, output: object) -> str:
    try:
        text = _stored(output, "result")
    except InvalidInput as error:
        raise ResultError(f"The result cannot be stored: {redaction.clean(str(error))}") from error
    if contract.postcondition:
        try:
            holds = async_bridge.call(contract.postcondition, claim.arguments, output)
        except Exception as error:
            raise ResultError(f"The postcondition raised {redaction.describe(error)}") from error
        if not holds:
            raise ResultError("The result fails the contract's postcondition.")
    return text


def _stored(value: object, name: str) -> str:
    text = canonical.encode(value, name)
    if (safe := redaction.masked(value)) is not value:
        text = canonical.encode(safe, name)
    if len(text) > MAX_RESULT_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_RESULT_CHARACTERS:,} characters", name)
    return text


def _evidence(evidence: object) -> str | None:
    """Encode evidence. It only explains an answer, so a failure to store it is not an error."""
    if not evidence:
        return None
    try:
        mapping = evidence if isinstance(evidence, Mapping) else {"value": evidence}
        return canonical.encode(redaction.scrubbed(json.loads(_stored(mapping, "evidence"))))
    except InvalidInput as error:
        return canonical.encode({"not_stored": redaction.clean(str(error))})


def _as_evidence(output: object) -> str | None:
    return _evidence({"result": output})


def _describe(error: Exception) -> str:
    is_a_sentence = isinstance(error, TryLater | ReportsFailure) and error.args
    return redaction.clean(str(error)) if is_a_sentence else redaction.describe(error)


def _text(value: object) -> str | None:
    return None if value is None else redaction.clean(str(value))


def _retry_after(error: Exception) -> float | None:
    value = getattr(error, "retry_after", None)
    try:
        seconds = value.total_seconds() if isinstance(value, timedelta) else float(value or 0)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(seconds) or seconds <= 0 else min(seconds, MAX_RETRY_AFTER_SECONDS)


def _within(
    registration: Registration,
    seconds: float | None,
    work: Callable[[], T],
    on_late: Callable[[T], object] | None = None,
) -> T | None:
    """Return the work's result, or None at the deadline. A deadline does not stop the work."""
    if seconds is None:
        return work()
    # Whichever side takes this lock first decides who reports the result.
    first = threading.Lock()
    done = threading.Event()
    results: list[T] = []
    held_turns = turns.shared()
    overdue_calls = _overdue.setdefault(registration.contract.name, set())

    def run() -> None:
        try:
            with held_turns:
                results.append(work())
            if not first.acquire(blocking=False) and on_late:
                on_late(results[0])
        finally:
            done.set()
            overdue_calls.discard(done)
            connections.close_all()

    context, name = contextvars.copy_context(), HANDLER_THREAD if on_late else None
    try:
        threading.Thread(target=context.run, args=[run], name=name, daemon=True).start()
    except RuntimeError:  # The system has no thread to give.
        held_turns.close()
        raise
    done.wait(seconds)
    if first.acquire(blocking=False):
        overdue_calls.add(done)
        if done.is_set():
            overdue_calls.discard(done)
        if len(overdue_calls) == MAX_OVERDUE_CALLS:
            logger.error(
                "%s calls of %s hang. A worker starts no more until one ends or it is restarted.",
                MAX_OVERDUE_CALLS,
                registration.contract.name,
            )
        return None
    return results[0]
