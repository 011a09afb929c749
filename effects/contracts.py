"""The contract, which says what a provider guarantees, and the statuses and results of effects."""

import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any
from weakref import WeakSet

from effects.errors import InvalidInput, UsageError
from effects.text import visible

MAX_NAME_CHARACTERS = 255
# A century. Longer spans overflow date arithmetic, and "for ever" is written as None.
MAX_SECONDS = 100 * 365 * 86_400
# Each attempt becomes a row. A count beyond this is damage, not history.
MAX_IMPORTED_ATTEMPTS = 100_000

# Every fresh `execute` checks its handler, and reading a signature is slow.
_checked_functions: WeakSet[object] = WeakSet()


class Knowledge(StrEnum):
    UNRESOLVED = "UNRESOLVED"
    KNOWN_APPLIED = "KNOWN_APPLIED"
    KNOWN_NOT_APPLIED = "KNOWN_NOT_APPLIED"


class EffectStatus(StrEnum):
    PREPARED = "prepared"
    DISPATCHED = "dispatched"
    OUTCOME_UNKNOWN = "outcome_unknown"
    RECONCILING = "reconciling"
    QUARANTINED = "quarantined"
    CONFIRMED = "confirmed"
    REJECTED = "rejected"

    @property
    def knowledge(self) -> Knowledge:
        if self is EffectStatus.CONFIRMED:
            return Knowledge.KNOWN_APPLIED
        if self is EffectStatus.REJECTED:
            return Knowledge.KNOWN_NOT_APPLIED
        return Knowledge.UNRESOLVED


_Status = EffectStatus
FINAL = frozenset({_Status.CONFIRMED, _Status.REJECTED})
UNCERTAIN = frozenset({_Status.OUTCOME_UNKNOWN, _Status.RECONCILING, _Status.QUARANTINED})
_STOPS = FINAL | {_Status.QUARANTINED}  # Nothing is sent from these.
# The legal changes of status. The ledger checks them, and so do its triggers and the audit.
MOVES: Mapping[str, set[EffectStatus]] = {
    _Status.PREPARED: {_Status.DISPATCHED, _Status.OUTCOME_UNKNOWN, *_STOPS},
    _Status.DISPATCHED: {_Status.PREPARED, _Status.OUTCOME_UNKNOWN, *_STOPS},
    _Status.OUTCOME_UNKNOWN: {_Status.PREPARED, _Status.DISPATCHED, _Status.RECONCILING, *_STOPS},
    _Status.RECONCILING: {_Status.PREPARED, _Status.DISPATCHED, _Status.OUTCOME_UNKNOWN, *_STOPS},
    _Status.QUARANTINED: {_Status.PREPARED, *FINAL},  # Only an operator moves it to prepared.
    _Status.CONFIRMED: set(),
    _Status.REJECTED: set(),
}


class AttemptOutcome(StrEnum):
    """What the sender of one attempt saw."""

    SENDING = "sending"
    SUCCEEDED = "succeeded"
    REFUSED = "refused"
    PENDING = "pending"
    UNKNOWN = "unknown"
    FLAWED = "flawed"  # The result failed the postcondition, or could not be stored.
    NOT_SENT = "not_sent"
    WITHHELD = "withheld"  # The handler was never called: the lease was lost, or a pause began.


class Cause(StrEnum):
    """Narrows an attempt's outcome. The first release reads only the outcome, which is safe."""

    TRY_LATER = "try_later"  # REFUSED, but only for now.
    REPORTS_FAILURE = "reports_failure"  # FLAWED: a success in form that reports a failure.
    PRECHECK = "precheck"  # NOT_SENT, because the precheck refused it.
    UNCHECKED = "unchecked"  # WITHHELD, because the precheck could not be made.


NEVER_LEFT = frozenset({AttemptOutcome.NOT_SENT, AttemptOutcome.WITHHELD})


class ProbeStatus(StrEnum):
    COMMITTED = "committed"
    REFUSED = "refused"  # The provider holds a not-applied receipt for this key.
    NOT_COMMITTED = "not_committed"  # No request already sent can still commit.
    PENDING = "pending"
    UNKNOWN = "unknown"  # A lookup that finds nothing proves nothing, so it answers this.


class UnknownOutcomePolicy(StrEnum):
    QUARANTINE = "quarantine"
    KEEP_UNKNOWN = "keep_unknown"


@dataclass(frozen=True)
class OutcomeProbeResult:
    """The answer of a probe or a fence.

    With `REFUSED`, the evidence's `reason` (a stable code) and `detail` (a sentence) become
    the operation's own.
    """

    status: ProbeStatus
    output: Any = None
    provider_operation_id: str | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)


class StateFound(OutcomeProbeResult):
    """A probe found the state that the write sets. That counts once every sender has stopped."""


@dataclass(frozen=True)
class Referenced:
    """A handler's result, with the provider's ID for it kept apart."""

    output: Any
    provider_operation_id: str | None


@dataclass(frozen=True)
class CallLimit:
    """How many calls to a destination may be under way at once, across all processes."""

    destination: str
    at_once: int

    def __post_init__(self) -> None:
        check_name(self.destination, "destination")
        if type(self.at_once) is not int or self.at_once < 1:
            raise InvalidInput("must be a whole number from 1", "at_once")


Arguments = Mapping[str, Any]
Handler = Callable[..., Any]
Probe = Callable[..., OutcomeProbeResult | Awaitable[OutcomeProbeResult]]


@dataclass(frozen=True)
class EffectContract:
    """Claims about a provider. Recovery acts on them, so a false claim can repeat an effect."""

    name: str
    operation_id: Callable[[Arguments], str] | None = None
    _: KW_ONLY
    version: str = "1"
    provider_idempotency_key: Callable[[Arguments], str] | None = None
    provider_idempotency_guaranteed: bool = False
    # An hour is shorter than any large payment provider keeps a key.
    key_lifetime_seconds: float | None = 3600
    outcome_probe: Probe | None = None
    fence: Probe | None = None
    postcondition: Callable[[Arguments, Any], bool | Awaitable[bool]] | None = None
    unknown_outcome: UnknownOutcomePolicy = UnknownOutcomePolicy.QUARANTINE
    # Search indexes at payment providers lag by up to an hour in an outage.
    settle_within_seconds: float = 3600
    # With the back-off, eight attempts outlast a provider that is down for four minutes.
    max_attempts: int = 8
    local: bool = False

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_name(self.version, "version")
        check_seconds(self.settle_within_seconds, "settle_within_seconds")
        if self.key_lifetime_seconds is not None:
            check_seconds(self.key_lifetime_seconds, "key_lifetime_seconds")
        if type(self.max_attempts) is not int or self.max_attempts < 1:
            raise InvalidInput("must be a whole number from 1", "max_attempts")
        if self.unknown_outcome not in tuple(UnknownOutcomePolicy):
            raise InvalidInput("must be an UnknownOutcomePolicy", "unknown_outcome")
        for flag in ("provider_idempotency_guaranteed", "local"):
            if not isinstance(getattr(self, flag), bool):
                raise InvalidInput("must be True or False", flag)
        for name in ("operation_id", "provider_idempotency_key", "postcondition"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise InvalidInput("must be a function", name)
        for name in ("outcome_probe", "fence"):
            if (question := getattr(self, name)) is not None:
                check_call(question, f"The {name} of {self.name}")
        keyless = self.operation_id is not None and self.provider_idempotency_key is None
        if keyless and (self.provider_idempotency_guaranteed or self.fence):
            raise UsageError(
                f"Contract {self.name} relies on a key but has no provider_idempotency_key."
            )


@dataclass(frozen=True)
class EffectResult:
    operation_id: str
    status: EffectStatus
    output: Any
    attempts: int
    in_progress: bool  # Another caller holds the operation now.
    duplicate_suppressed: bool  # It was already recorded, and this call sent nothing.
    provider_operation_id: str | None
    evidence: Mapping[str, Any]
    reason: str | None
    error: str | None

    @property
    def knowledge(self) -> Knowledge:
        return self.status.knowledge


def check_name(value: object, field_name: str) -> str:
    """Validate a name, ID or key. It reaches logs, headers and terminals, so it must be visible."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput("must be text that is not empty", field_name)
    if len(value) > MAX_NAME_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_NAME_CHARACTERS} characters", field_name)
    if not (value.isascii() and value.isprintable()) and visible(value) != value:
        raise InvalidInput(f"holds an invisible character: {visible(value)}", field_name)
    return value


def check_call(function: object, what: str, *, keyed: bool = True) -> None:
    """Check a signature early. At the call, a wrong one would look like an unknown outcome."""
    if not callable(function):
        raise UsageError(f"{what} is not callable.")
    cacheable = keyed and inspect.isfunction(function)
    if cacheable and function in _checked_functions:
        return
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return  # Some built-in functions have no signature.
    try:
        signature.bind({}, **({"idempotency_key": None} if keyed else {}))
    except TypeError:
        shape = "(arguments, idempotency_key)" if keyed else "(arguments)"
        raise UsageError(f"{what} must take {shape}.") from None
    if cacheable:
        _checked_functions.add(function)


def check_seconds(value: object, field_name: str) -> None:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (number and math.isfinite(value) and 0 < value <= MAX_SECONDS):  # type: ignore[arg-type,operator]
        raise InvalidInput("must be a number of seconds above 0", field_name)
