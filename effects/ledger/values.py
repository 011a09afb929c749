"""The values passed between the ledger and the code that calls providers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from effects import canonical, redaction
from effects.contracts import (
    Arguments,
    AttemptOutcome,
    Cause,
    EffectContract,
    ProbeStatus,
    check_name,
)
from effects.errors import InvalidInput, OperationConflictError, UsageError
from effects.models import Operation

MAX_REMARK_CHARACTERS = redaction.MAX_ERROR_CHARACTERS


@dataclass(frozen=True)
class Request:
    """A request for an effect. The same ID with another contract, key or arguments conflicts."""

    operation_id: str
    contract: EffectContract
    arguments: str  # Canonical text.
    provider_key: str | None
    asked_at: datetime | None = None  # When its plan was proposed, if it has one.
    admitted: bool = False  # The open commit has already checked its authority for a first send.

    @classmethod
    def of(cls, contract: EffectContract, arguments: Arguments) -> "Request":
        if contract.operation_id is None:
            raise UsageError(f"Contract {contract.name} has no operation_id function.")
        if not isinstance(arguments, Mapping):
            raise InvalidInput("must be a mapping", "arguments")
        text = canonical.encode(arguments, "arguments")
        derive_key = contract.provider_idempotency_key
        try:
            operation_id = contract.operation_id(arguments)
            key = check_name(derive_key(arguments), "provider key") if derive_key else None
        except KeyError as error:
            raise InvalidInput("is missing", f"arguments.{error.args[0]}") from error
        return cls(check_name(operation_id, "operation ID"), contract, text, key)

    def check_same(self, operation: Operation) -> None:
        differences = [
            name
            for name, recorded, given in [
                ("contract name", operation.contract_name, self.contract.name),
                ("contract version", operation.contract_version, self.contract.version),
                ("provider key", operation.provider_key, self.provider_key),
            ]
            if recorded != given
        ]
        if operation.fingerprint != canonical.digest(self.arguments):
            stored = operation.arguments if is_intact(operation) else None
            differences += self.changes_from(stored) if stored else ["arguments"]
        if differences:
            raise OperationConflictError(self.operation_id, differences)

    def changes_from(self, arguments: str) -> list[str]:
        first, second = json.loads(arguments), json.loads(self.arguments)
        return list(canonical.differences(first, second, "arguments"))


def is_intact(operation: Operation) -> bool:
    stored = operation.arguments
    return stored is not None and canonical.digest(stored) == operation.fingerprint


class CallKind(StrEnum):
    SEND = "send"
    PROBE = "probe"
    FENCE = "fence"
    LISTING = "listing"  # Not a call about one operation, but its answer counts as a probe's.


@dataclass(frozen=True)
class Claim:
    """The right to make one call to the provider."""

    kind: CallKind
    operation_id: str
    attempt: int  # The attempt to send, or the latest one that a probe or fence asks about.
    token: str | None  # None for an operator's probe or fence, which holds no lease.
    guard: str | None
    stored_arguments: str
    provider_key: str | None
    senders_had_stopped: bool = False

    @property
    def arguments(self) -> Any:
        """Parse a fresh copy, so that no call can change what the next one sees."""
        return json.loads(self.stored_arguments)


@dataclass(frozen=True)
class Step:
    """An operation as a commit left it, and the call that this process must now make, if any."""

    operation: Operation
    claim: Claim | None = None
    is_new: bool = False
    in_progress: bool = False  # Someone else holds its lease.
    attempts_before: int = 0

    @property
    def sends(self) -> bool:
        return self.claim is not None and self.claim.kind is CallKind.SEND


@dataclass(frozen=True, kw_only=True)
class Report:
    """What came back from a provider, cleaned and fit to store."""

    output: str | None = None  # Canonical text, as is the evidence.
    evidence: str | None = None
    provider_operation_id: str | None = None
    reason: str | None = None
    error: str | None = None
    retry_after_seconds: float | None = None


@dataclass(frozen=True)
class Outcome(Report):
    """What a send reported."""

    kind: AttemptOutcome
    cause: Cause | None = None
    receipt: bool = False
    stopped: bool = True  # False after a timeout: the handler is still running.


@dataclass(frozen=True)
class Answer(Report):
    """What a probe or a fence reported."""

    status: ProbeStatus
    postcondition_holds: bool = True
    state_found: bool = False  # It shows the state that the write sets, not who set it.
    reports_failure: bool = False
    failed: bool = False  # The question raised, or timed out.


def checked_remark(text: object, name: str) -> str:
    """Validate a person's remark. History cannot be edited, so mask any pasted credential."""
    if not isinstance(text, str):
        raise InvalidInput("must be text", name)
    text = text.replace("\r\n", "\n").strip()
    if len(text) > MAX_REMARK_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_REMARK_CHARACTERS:,} characters", name)
    canonical.encode(text, name)
    return redaction.clean(text)
