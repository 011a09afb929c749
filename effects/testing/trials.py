"""One trial of the contract check: send under a fault, and record the report and the real count."""

import asyncio
import copy
import inspect
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from effects import redaction
from effects.contracts import (
    Arguments,
    EffectContract,
    Handler,
    OutcomeProbeResult,
    ProbeStatus,
    Referenced,
    StateFound,
)
from effects.errors import EffectRejected, NotSent, TryLater, UsageError
from effects.testing.faults import Fault
from effects.testing.provider import FakeProvider
from effects.testing.proxy import FaultProxy

# Enough to outlast the retries that a client library makes by itself.
STRIKES = 10


@dataclass(frozen=True)
class Statement:
    """What a handler, a probe or a fence reported, and how many effects existed at that moment."""

    word: str  # As its author wrote it: "EffectRejected", "NOT_COMMITTED".
    effects_then: int
    applied: bool = False  # The ledger would confirm on this.
    flawed: bool = False  # A result that the postcondition refused.
    absent: bool = False  # The ledger would rule the attempt out on this.
    receipt: bool = False
    error: str | None = None


@dataclass
class Bench:
    """The user's code, and the provider that it is tried against."""

    contract: EffectContract
    handler: Handler
    provider: FakeProvider | FaultProxy
    arguments: Callable[[str], Arguments]
    count: Callable[[Arguments], int]
    advance: Callable[[float], object] | None
    when: Callable[[Any], object] | None
    patience_seconds: float
    loop: asyncio.Runner

    def call(self, function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
        result = function(*copy.deepcopy(args), **kwargs)

        async def awaited() -> Any:
            return await result

        return self.loop.run(awaited()) if inspect.isawaitable(result) else result


@dataclass
class Trial:
    """One fresh operation."""

    bench: Bench
    fault: Fault | None = None
    struck: bool = False
    timed_out: bool = False
    #: For each send, the keys that its requests carried.
    keys_sent: list[set[str | None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        contract, reference = self.bench.contract, f"check-{secrets.token_hex(6)}"
        self.arguments = self.bench.arguments(reference)
        self.identity = self.identify()
        # An action's contract derives neither name: the gateway supplies them.
        self.key = self.identity[1] if contract.operation_id else self.identity[1] or reference
        if self.effects():
            raise UsageError(
                "`count` found an effect for an operation that was never sent. `arguments` must "
                "use its reference, and `count` must count only the effects of those arguments."
            )

    def identify(self) -> tuple[str | None, str | None]:
        contract = self.bench.contract
        name, key = contract.operation_id, contract.provider_idempotency_key
        return (name(self.arguments) if name else None, key(self.arguments) if key else None)

    def effects(self) -> int:
        count = self.bench.count(self.arguments)
        if not isinstance(count, int):
            raise UsageError(f"`count` must return a whole number, not {type(count).__name__}.")
        return count

    def send_under_fault(self, seconds: float | None = None) -> Statement:
        provider, began = self.bench.provider, time.monotonic()
        strikes_before = len(provider.struck)
        if self.fault:
            provider.inject(self.fault, times=STRIKES, seconds=seconds, when=self.bench.when)
        try:
            statement = self.send()
        finally:
            provider.clear()
        strikes = len(provider.struck) - strikes_before
        self.struck = strikes > 0
        self.timed_out = time.monotonic() - began < strikes * (seconds or 0)
        return statement

    def send(self) -> Statement:
        bench = self.bench
        before = len(bench.provider.requests)
        try:
            output = bench.call(bench.handler, self.arguments, idempotency_key=self.key)
        except Exception as error:
            return Statement(
                type(error).__name__,
                self.effects(),
                absent=isinstance(error, EffectRejected | NotSent | TryLater),
                receipt=isinstance(error, EffectRejected) and error.receipt is True,
                error=redaction.describe(error),
            )
        finally:
            requests = [each for each in bench.provider.requests[before:] if each.key]
            chosen = [each for each in requests if not bench.when or bench.when(each)]
            self.keys_sent.append({each.key for each in chosen})
        holds = self._postcondition_holds(
            output.output if isinstance(output, Referenced) else output
        )
        return Statement("a result", self.effects(), applied=holds, flawed=not holds)

    def ask(self, question: Callable[..., Any]) -> Statement:
        try:
            answer = self.bench.call(question, self.arguments, idempotency_key=self.key)
            if not isinstance(answer, OutcomeProbeResult):
                raise TypeError("It did not return an OutcomeProbeResult.")
            status = ProbeStatus(answer.status)
        except Exception as error:
            return Statement("UNKNOWN", self.effects(), error=redaction.describe(error))
        committed = status is ProbeStatus.COMMITTED
        holds = committed and self._postcondition_holds(answer.output)
        if isinstance(answer, StateFound):  # Any other state says nothing about this operation.
            return Statement(status.name, self.effects(), applied=holds)
        return Statement(
            status.name,
            self.effects(),
            applied=holds,
            flawed=committed and not holds,
            absent=status in (ProbeStatus.NOT_COMMITTED, ProbeStatus.REFUSED),
        )

    def settle(self) -> int:
        """Deliver every held request, then count the effects."""
        self.bench.provider.release()
        return self.effects()

    def _postcondition_holds(self, output: object) -> bool:
        postcondition = self.bench.contract.postcondition
        try:
            return not postcondition or bool(
                self.bench.call(lambda arguments: postcondition(arguments, output), self.arguments)
            )
        except Exception:
            return False
