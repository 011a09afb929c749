"""Calls the user's handler, probe or fence, and classifies the result. The default is unknown."""

import contextvars
import json
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from effects import canonical, redaction
from effects.contracts import AttemptOutcome, EffectContract, OutcomeProbeResult, ProbeStatus
from effects.errors import EffectPending, EffectRejected, InvalidInput, NotSent, UsageError
from effects.ledger.values import Answer, CallKind, Claim, Outcome
from effects.registry import Registration
from effects.running import async_bridge

T = TypeVar("T")

MAX_RESULT_CHARACTERS = 4 * 1024 * 1024
# A Retry-After of more than a day is probably the provider's mistake.
MAX_RETRY_AFTER_SECONDS = 86_400


class ResultError(UsageError):
    """A result failed the postcondition, or cannot be stored."""


def refuse_open_transaction() -> None:
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.in_atomic_block or not connection.get_autocommit():
        raise UsageError(
            "An effect cannot run inside an open transaction: its record must be committed "
            "before it is sent. Call this outside atomic(), or from transaction.on_commit()."
        )


def send(registration: Registration, claim: Claim, on_late: Callable[[Outcome], object]) -> Outcome:
    """Run the handler. If it outlives its deadline, `on_late` gets its outcome when it ends."""
    seconds = registration.handler_timeout_seconds
    outcome = _within(seconds, lambda: _send(registration, claim), on_late)
    error = f"No reply within {seconds} seconds. The handler may still be running."
    return outcome or Outcome(AttemptOutcome.UNKNOWN, stopped=False, error=error)


def send_locally(registration: Registration, claim: Claim) -> Outcome:
    """Run the handler in the open commit. Anything but a refusal rolls all of it back."""
    try:
        with transaction.atomic():
            output = registration.handler(claim.arguments, idempotency_key=claim.provider_key)
    except EffectRejected as refusal:
        return _refused(refusal)
    return _succeeded(registration.contract, claim, output)


def ask(contract: EffectContract, claim: Claim, timeout_seconds: float | None) -> Answer:
    answer = _within(timeout_seconds, lambda: _ask(contract, claim), lambda late: None)
    error = f"No answer within {timeout_seconds} seconds."
    return answer or Answer(ProbeStatus.UNKNOWN, error=error)


def _send(registration: Registration, claim: Claim) -> Outcome:
    try:
        output = async_bridge.call(
            registration.handler, claim.arguments, idempotency_key=claim.provider_key
        )
    except EffectRejected as refusal:
        return _refused(refusal)
    except Exception as error:
        kind = AttemptOutcome.UNKNOWN
        if isinstance(error, NotSent):
            kind = AttemptOutcome.NOT_SENT
        elif isinstance(error, EffectPending):
            kind = AttemptOutcome.PENDING
        return Outcome(
            kind, error=redaction.describe(error), retry_after_seconds=_retry_after(error)
        )
    try:
        return _succeeded(registration.contract, claim, output)
    except ResultError as error:
        return Outcome(AttemptOutcome.FLAWED, error=str(error), evidence=_as_evidence(output))


def _succeeded(contract: EffectContract, claim: Claim, output: object) -> Outcome:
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
        if answer.status is ProbeStatus.REFUSED:
            receipt = result.evidence if isinstance(result.evidence, Mapping) else {}
            detail = receipt.get("detail") or "The provider's receipt says not applied."
            reason = receipt.get("reason") or "refused"
            return replace(answer, reason=_text(reason), error=_text(detail))
    except Exception as error:
        cause = redaction.describe(error)
        return Answer(ProbeStatus.UNKNOWN, error=cause, retry_after_seconds=_retry_after(error))
    if answer.status is not ProbeStatus.COMMITTED:
        return answer
    try:
        return replace(answer, output=_checked_result(contract, claim, result.output))
    except ResultError as error:
        seen = _as_evidence(result.output) or answer.evidence
        return replace(answer, postcondition_holds=False, error=str(error), evidence=seen)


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
    seconds: float | None, work: Callable[[], T], on_late: Callable[[T], object]
) -> T | None:
    """Return the work's result, or None at the deadline. A deadline does not stop the work."""
    if seconds is None:
        return work()
    # Whichever side takes this lock first decides who reports the result.
    first = threading.Lock()
    done = threading.Event()
    results: list[T] = []

    def run() -> None:
        try:
            results.append(work())
            if first.acquire(blocking=False):
                done.set()
            else:
                on_late(results[0])
        finally:
            connections.close_all()

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    if not done.wait(seconds) and first.acquire(blocking=False):
        return None
    return results[0]
