"""A provider in memory that counts what it commits. Nothing in it is random."""

import copy
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from urllib.parse import unquote

from effects.contracts import (
    Arguments,
    EffectContract,
    OutcomeProbeResult,
    ProbeStatus,
    check_seconds,
)
from effects.errors import EffectRejected, InvalidInput, NotSent, UsageError
from effects.testing import clock, loopback
from effects.testing.faults import Fault, Faulty, drifted, first_half
from effects.testing.loopback import Reply, Request, Silence

LOOKUPS = ("prompt", "lagging", "none")


class ProviderError(Exception):
    """An error status, which does not say whether the request committed."""

    def __init__(self, status: int, retry_after: float | None = None) -> None:
        super().__init__(f"The provider answered {status}.")
        self.status = status
        self.retry_after = retry_after


@dataclass(frozen=True)
class Call:
    kind: Literal["send", "probe", "fence"]
    arguments: Arguments
    key: str | None


@dataclass(frozen=True)
class Effect:
    id: str
    key: str | None
    arguments: Arguments
    committed_at: datetime

    @property
    def output(self) -> dict[str, Any]:
        return {"provider_operation_id": self.id, "arguments": copy.deepcopy(self.arguments)}


@dataclass(frozen=True)
class _Receipt:
    issued_at: datetime
    effect: Effect | None  # None for a fenced key.
    requested: Arguments


class FakeProvider(Faulty[Call]):
    """A provider whose `send`, `probe` and `fence` fit a contract. It follows the fake clock."""

    def __init__(
        self,
        *,
        keys: bool = True,
        key_lifetime_seconds: float | None = None,
        lookup: Literal["prompt", "lagging", "none"] = "prompt",
        lag_seconds: float = 60,
        fence: bool = False,
    ) -> None:
        super().__init__()
        if lookup not in LOOKUPS:
            raise InvalidInput(f"{lookup!r} is not one of {', '.join(LOOKUPS)}", "lookup")
        check_seconds(lag_seconds, "lag_seconds")
        if key_lifetime_seconds is not None:
            check_seconds(key_lifetime_seconds, "key_lifetime_seconds")
        self.keys = keys
        self.key_lifetime_seconds = key_lifetime_seconds
        self.lookup = lookup
        self.lag_seconds = lag_seconds
        self.has_fence = fence
        #: Every send, probe and fence that a client has made, in order, whatever became of it.
        self.requests: list[Call] = []
        self._effects: list[Effect] = []
        self._receipts: dict[str | None, _Receipt] = {}

    @property
    def effects(self) -> list[Effect]:
        """What has really been committed, whatever the replies said."""
        self._deliver_held()
        return list(self._effects)

    def count(self, arguments: Arguments | None = None) -> int:
        """Count the effects committed with these arguments, or all of them."""
        return sum(arguments in (None, effect.arguments) for effect in self.effects)

    def contract(self, name: str = "fake", **changes: Any) -> EffectContract:
        """Build a contract that is true of this provider. An operation is identified by `id`."""
        claims: dict[str, Any] = {
            "operation_id": lambda arguments: f"{name}:{arguments['id']}",
            "provider_idempotency_key": lambda arguments: f"{name}:{arguments['id']}",
            "provider_idempotency_guaranteed": self.keys,
            "key_lifetime_seconds": self.key_lifetime_seconds,
            "outcome_probe": None if self.lookup == "none" else self.probe,
            "fence": self.fence if self.has_fence else None,
            "postcondition": lambda arguments, output: output.get("arguments") == arguments,
        }
        return EffectContract(name, **claims | changes)

    def inject(
        self,
        fault: str,
        *,
        times: int | None = None,
        seconds: float | None = None,
        when: Callable[[Call], object] | None = None,
    ) -> None:
        """Make the fault strike the next matching send, or the next `times` of them.

        An outage strikes probes and fences too, until `clear`. `seconds` is how late a late
        commit is, or the `retry_after` of a rate limit.
        """

        def matches(call: Call) -> bool:
            if fault == Fault.HALF_BATCH and first_half(call.arguments) is None:
                return False
            return (call.kind == "send" or fault == Fault.OUTAGE) and bool(not when or when(call))

        self._inject(fault, times, seconds, matches)

    def send(self, arguments: Arguments, *, idempotency_key: str | None = None) -> dict[str, Any]:
        call = self._receive(Call("send", copy.deepcopy(dict(arguments)), idempotency_key))
        injection = self._strike(call)
        if injection is None:
            return self._commit(call)
        match injection.fault:
            case Fault.BEFORE_COMMIT:
                raise TimeoutError("No reply.")
            case Fault.AFTER_COMMIT_BEFORE_ACK:
                self._commit_without_reply(call)
                raise TimeoutError("No reply.")
            case Fault.LATE_COMMIT | Fault.VERY_LATE_COMMIT:
                self._hold(call, injection.seconds)
                raise TimeoutError("No reply.")
            case Fault.ERROR_BEFORE_COMMIT:
                raise ProviderError(500)
            case Fault.ERROR_AFTER_COMMIT:
                self._commit_without_reply(call)
                raise ProviderError(500)
            case Fault.HALF_BATCH:
                self._commit_without_reply(call, part=first_half(call.arguments))
                raise ProviderError(500)
            case Fault.DUPLICATE_DELIVERY:
                self._commit_without_reply(call)
                return self._commit(call)
            case Fault.UNAVAILABLE:
                raise ProviderError(503)
            case Fault.RATE_LIMIT:
                raise ProviderError(429, injection.seconds)
            case Fault.OUTAGE:
                raise NotSent("The connection was refused.")
            case Fault.SCHEMA_DRIFT:
                return drifted(self._commit(call))

    def probe(
        self, arguments: Arguments, *, idempotency_key: str | None = None
    ) -> OutcomeProbeResult:
        """Look an effect up by its key, or without one by its arguments."""
        if self.lookup == "none":
            raise UsageError("This provider has no lookup.")
        self._ask(Call("probe", arguments, idempotency_key))
        lag_seconds = self.lag_seconds if self.lookup == "lagging" else 0
        with self._lock:
            for effect in self._effects:
                ours = effect.key == idempotency_key
                ours = ours and (idempotency_key is not None or effect.arguments == arguments)
                if ours and (clock.now() - effect.committed_at).total_seconds() >= lag_seconds:
                    return _answer(effect)
            receipt = self._receipt(idempotency_key, clock.now())
        fenced = receipt is not None and receipt.effect is None
        return _answer(None) if fenced else OutcomeProbeResult(ProbeStatus.UNKNOWN)

    def fence(self, arguments: Arguments, *, idempotency_key: str) -> OutcomeProbeResult:
        """Refuse the key from now on, unless it has already committed."""
        if not self.has_fence:
            raise UsageError("This provider has no fence.")
        self._ask(Call("fence", arguments, idempotency_key))
        with self._lock:
            now = clock.now()
            receipt = self._receipt(idempotency_key, now) or _Receipt(now, None, arguments)
            self._receipts[idempotency_key] = receipt
        return _answer(receipt.effect)

    def serve(self) -> AbstractContextManager[str]:
        """Serve the provider on loopback, and yield its URL.

        `POST /effects` takes a JSON object and an `Idempotency-Key`. `GET /effects/KEY` looks
        it up, and `POST /fences/KEY` fences it.
        """
        return loopback.serving(self._over_http, self._deliver_held)

    def _receive(self, call: Call) -> Call:
        self._deliver_held()
        self.requests.append(call)
        return call

    def _ask(self, call: Call) -> None:
        if self._strike(self._receive(call)):
            raise NotSent("The connection was refused.")

    def _receipt(self, key: str | None, at: datetime) -> _Receipt | None:
        receipt, lifetime = self._receipts.get(key), self.key_lifetime_seconds
        if receipt and lifetime and (at - receipt.issued_at).total_seconds() >= lifetime:
            return None
        return receipt

    def _commit(
        self, call: Call, at: datetime | None = None, part: Arguments | None = None
    ) -> dict[str, Any]:
        with self._lock:
            at = at or clock.now()
            if receipt := self._receipt(call.key, at):
                if receipt.effect is None:
                    raise EffectRejected("The key is fenced.", receipt=True, reason="fenced")
                if self.keys and receipt.requested != call.arguments:
                    raise EffectRejected("The key was used for another request.", reason="conflict")
                if self.keys:
                    return receipt.effect.output
            effect_id = f"effect-{len(self._effects) + 1}"
            effect = Effect(effect_id, call.key, part or call.arguments, at)
            self._effects.append(effect)
            if call.key is not None:
                self._receipts[call.key] = _Receipt(at, effect, call.arguments)
            return effect.output

    def _commit_without_reply(
        self, call: Call, at: datetime | None = None, part: Arguments | None = None
    ) -> None:
        with suppress(EffectRejected):
            self._commit(call, at, part)

    def _deliver_late(self, request: Call, at: datetime) -> None:
        self._commit_without_reply(request, at)

    def _over_http(self, request: Request) -> Reply | Silence:
        try:
            match request.method, request.path.split("/")[1:]:
                case "POST", ["effects"] if isinstance(request.json, dict):
                    return Reply.of(200, self.send(request.json, idempotency_key=request.key))
                case "POST", ["effects"]:
                    return Reply.of(400, {"error": "The body must be a JSON object."})
                case "GET", ["effects", key] if self.lookup != "none":
                    return _reply(self.probe({}, idempotency_key=unquote(key)))
                case "POST", ["fences", key] if self.has_fence:
                    return _reply(self.fence({}, idempotency_key=unquote(key)))
        except (TimeoutError, NotSent):
            return Silence()
        except EffectRejected as refusal:
            return Reply.of(410 if refusal.receipt else 409, {"error": str(refusal)})
        except ProviderError as error:
            wait = [("Retry-After", str(math.ceil(error.retry_after)))] if error.retry_after else []
            return Reply.of(error.status, {"error": str(error)}, *wait)
        return Reply.of(405, {"error": "This provider has no such route."})


def _answer(effect: Effect | None) -> OutcomeProbeResult:
    if effect is None:
        return OutcomeProbeResult(ProbeStatus.REFUSED, evidence={"reason": "fenced"})
    return OutcomeProbeResult(ProbeStatus.COMMITTED, effect.output, effect.id)


def _reply(answer: OutcomeProbeResult) -> Reply:
    if answer.status is ProbeStatus.COMMITTED:
        return Reply.of(200, answer.output)
    if answer.status is ProbeStatus.REFUSED:
        return Reply.of(410, {"error": "The key is fenced."})
    return Reply.of(404, {"error": "Nothing was found."})
