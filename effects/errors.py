"""The exceptions that Counterfoil raises to its callers, and those that handlers raise to it."""

from collections.abc import Mapping, Sequence
from typing import Any


class CounterfoilError(Exception):
    """Base of every refusal. `code` is stable; the message is for people."""

    code = "error"


class InvalidInput(CounterfoilError, ValueError):
    """A value cannot be accepted. Nothing was recorded."""

    code = "invalid"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.message = message
        self.field = field


class NotFound(CounterfoilError, LookupError):
    """The named record does not exist."""

    code = "not_found"


class Refused(CounterfoilError):
    """A well-formed request that the present state does not allow. It had no effect."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class UsageError(CounterfoilError):
    """The calling program is set up wrongly. Repeating the call will not help."""

    code = "usage"


class OperationConflictError(CounterfoilError):
    """An operation ID was used again for another request. Nothing was sent."""

    code = "conflict"
    _noun = "Operation"

    def __init__(self, operation_id: str, differences: Sequence[str]) -> None:
        super().__init__(operation_id, differences)
        self.operation_id = operation_id
        self.differences = tuple(differences)

    def __str__(self) -> str:
        return (
            f"{self._noun} {self.operation_id} is already recorded and differs in "
            f"{', '.join(self.differences)}. Repeat the first request exactly, or use a new ID "
            "if you mean a second effect."
        )


class EffectRejected(Exception):
    """Raised by a handler: the provider refused this request, and it had no effect.

    `receipt=True` says more: the refusal is the provider's final answer for this key, so it
    covers earlier attempts too. `reason` is a stable code for programs.
    """

    def __init__(
        self,
        message: str = "The provider refused the request.",
        receipt: bool = False,
        *,
        reason: str = "refused",
        evidence: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.receipt = receipt
        self.reason = reason
        self.evidence = evidence or {}


class ReportsFailure(Exception):
    """A reply has the form of a success and reports a failure. It is unknown, and never resent."""


class _Interruption(Exception):
    def __init__(self, *args: object, retry_after: float | None = None) -> None:
        super().__init__(*args)
        self.retry_after = retry_after


class EffectPending(_Interruption):
    """Raised by a handler: the provider accepted the request and has not finished it."""


class TryLater(_Interruption):
    """Raised by a handler: the provider got this request, did nothing, and may take it later."""


class NotSent(_Interruption):
    """Raised by a handler: provably nothing was sent, as when the connection was refused."""
