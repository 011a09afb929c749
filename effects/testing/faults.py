"""The twelve faults, and the queue of them that the fake provider and the proxy both keep."""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Generic, TypeVar

from effects.contracts import check_seconds
from effects.errors import InvalidInput
from effects.testing import clock

R = TypeVar("R")


class Fault(StrEnum):
    BEFORE_COMMIT = "before-commit"
    AFTER_COMMIT_BEFORE_ACK = "after-commit-before-ack"
    LATE_COMMIT = "late-commit"
    VERY_LATE_COMMIT = "very-late-commit"
    ERROR_BEFORE_COMMIT = "500-before-commit"
    ERROR_AFTER_COMMIT = "500-after-commit"
    HALF_BATCH = "half-batch"
    DUPLICATE_DELIVERY = "duplicate-delivery"
    UNAVAILABLE = "unavailable"
    RATE_LIMIT = "rate-limit"
    OUTAGE = "outage"
    SCHEMA_DRIFT = "schema-drift"


DEFAULT_SECONDS = {
    Fault.LATE_COMMIT: 90,  # Past a lease and the first few probes.
    Fault.VERY_LATE_COMMIT: 7200,  # Past a contract's default key lifetime and settle deadline.
    Fault.RATE_LIMIT: 1,
}


@dataclass
class Injection(Generic[R]):
    fault: Fault
    remaining: int | None
    seconds: float
    matches: Callable[[R], bool]


class Faulty(Generic[R]):
    """The base of the fake provider and the proxy: injects faults into requests of type R."""

    def __init__(self) -> None:
        #: The faults that have struck, in order.
        self.struck: list[Fault] = []
        self._lock = threading.RLock()
        self._injections: list[Injection[R]] = []
        # Held during a late delivery, so that no later request overtakes one that is due.
        self._delivering = threading.RLock()
        self._held: list[tuple[datetime, R]] = []

    def clear(self) -> None:
        """Forget the faults that have yet to strike, and end an outage."""
        with self._lock:
            self._injections.clear()

    def release(self) -> None:
        """Deliver every held request now, and return when they have arrived."""
        self._deliver_held(everything=True)

    def _inject(
        self, name: str, times: int | None, seconds: float | None, matches: Callable[[R], bool]
    ) -> None:
        if name not in tuple(Fault):
            raise InvalidInput(f"{name!r} is not one of {', '.join(Fault)}", "fault")
        if times is not None and (type(times) is not int or times < 1):
            raise InvalidInput("must be a whole number from 1", "times")
        if seconds is not None:
            check_seconds(seconds, "seconds")
        fault = Fault(name)
        remaining = times or (None if fault is Fault.OUTAGE else 1)
        seconds = seconds or DEFAULT_SECONDS.get(fault, 0)
        with self._lock:
            self._injections.append(Injection(fault, remaining, seconds, matches))

    def _strike(self, request: R) -> Injection[R] | None:
        """Use up one strike of the first fault that matches the request."""
        with self._lock:
            for injection in self._injections:
                if injection.remaining != 0 and injection.matches(request):
                    if injection.remaining:
                        injection.remaining -= 1
                    self.struck.append(injection.fault)
                    return injection
        return None

    def _hold(self, request: R, seconds: float) -> None:
        with self._delivering:
            self._held.append((clock.now() + timedelta(seconds=seconds), request))
            self._held.sort(key=lambda held: held[0])

    def _deliver_held(self, *, everything: bool = False) -> None:
        with self._delivering:
            while self._held and (everything or self._held[0][0] <= clock.now()):
                due, request = self._held.pop(0)
                self._deliver_late(request, min(due, clock.now()))

    def _deliver_late(self, request: R, at: datetime) -> None:
        raise NotImplementedError


def first_half(value: Any) -> Any:
    """Copy `value`, halving its outermost list of two or more objects. None if it has none."""
    value = copy.deepcopy(value)
    queue = [value]
    for each in queue:
        if isinstance(each, dict):
            queue.extend(each.values())
        elif isinstance(each, list):
            if len(each) > 1 and all(isinstance(item, dict) for item in each):
                del each[len(each) // 2 :]
                return value
            queue.extend(each)
    return None


def drifted(value: Any) -> dict[str, Any]:
    """Rename the reply's fields, as a later version of the provider might."""
    if isinstance(value, dict):
        return {f"{name}_v2": member for name, member in value.items()}
    return {"data_v2": value}
