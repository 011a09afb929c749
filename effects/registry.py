"""The registry of what this process can run: contracts with their handlers, and guards by name."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from effects.contracts import (
    Arguments,
    CallLimit,
    EffectContract,
    Handler,
    check_call,
    check_name,
    check_seconds,
)
from effects.errors import UsageError

if TYPE_CHECKING:
    from django.db.models import QuerySet

    from effects.models import Operation


@dataclass(frozen=True)
class Registration:
    contract: EffectContract
    handler: Handler
    guard: str | None = None
    handler_timeout_seconds: float | None = None
    #: Runs before each send. `EffectRejected` refuses the send, and any other error delays it.
    precheck: Callable[[Arguments], object] | None = None
    limit: CallLimit | None = None
    #: The system that it calls. If it names one, an outage there costs only time: the destination
    #: is rested, and a send that provably did nothing uses up no attempt.
    destination: str | None = None
    #: False for a local contract that administers the gateway itself, and so sends nothing.
    pausable: bool = True

    def __post_init__(self) -> None:
        if not callable(self.handler):
            raise UsageError(f"The handler of {self.contract.name} is not callable.")
        if self.handler_timeout_seconds is not None:
            check_seconds(self.handler_timeout_seconds, "handler_timeout_seconds")
        if self.contract.local and self.limit:
            raise UsageError(f"{self.contract.name} is local, so it has no calls to limit.")
        if self.contract.local and inspect.iscoroutinefunction(self.handler):
            raise UsageError(
                f"{self.contract.name} is local, so its handler runs inside the ledger's "
                "transaction and cannot be async."
            )

    @property
    def runs_in_the_claim(self) -> bool:
        """Whether the user's own code runs inside the commit that claims a send."""
        return self.contract.local or isinstance(guards.get(self.guard or ""), _FunctionGuard)


@dataclass(frozen=True)
class Whole:
    """The larger piece of work that an operation is part of."""

    title: str
    url: str
    standing: str  # What waits on the operation, and what has been done.
    #: A sentence for each value that later work takes from the operation's result.
    needs: Sequence[str] = ()


@dataclass(frozen=True)
class Summary:
    """What an operation means to people, for the operator's desk."""

    title: str
    amount_minor: int | None = None
    currency: str | None = None
    url: str | None = None
    #: A template that draws the arguments of its context's `operation`, above their bytes.
    template: str | None = None
    #: One that draws what must be read before its status is believed.
    notice_template: str | None = None
    part_of: Whole | None = None


@dataclass(frozen=True)
class Unsent:
    """The work that is cleared for sending and has not left, and what has expired like that."""

    waiting: int = 0
    first_expiry: datetime | None = None  # Among those that wait.
    expired: int = 0
    expired_ids: Sequence[str] = ()  # The first few.


class Guard:
    """Decides whether the operations that name it may be sent, and follows their status."""

    def lock_names(self, operation_id: str) -> Sequence[str]:
        """Name, in order, the locks that a send must share before it takes the operation's own."""
        return ()

    def refusal(self, operation: "Operation", now: datetime) -> str | None:
        """Return why the operation may not be sent now, or None. Runs in the claim's commit."""
        raise NotImplementedError

    def on_status_change(self, operations: Sequence["Operation"], now: datetime) -> None:
        """Runs in each commit that adds events to these operations, as a new status always does."""

    def summaries(self, operation_ids: Sequence[str]) -> Mapping[str, Summary]:
        return {}

    def hidden_from(self, person: Any) -> "QuerySet[Any] | None":
        """List the rows whose primary keys are the operations that this person may not read."""
        return None

    def unsent(
        self, contract_names: Collection[str] | None, since: datetime, now: datetime
    ) -> Unsent | None:
        """Count what waits under these contracts, or under all, and what expired from `since` on.

        That includes work which the ledger has not yet recorded. With None, the ledger counts the
        guard's prepared operations itself.
        """
        return None


class _FunctionGuard(Guard):
    def __init__(self, function: Callable[..., bool]) -> None:
        self.function = function

    def refusal(self, operation: "Operation", now: datetime) -> str | None:
        arguments = json.loads(operation.arguments or "null")
        allowed = self.function(arguments, idempotency_key=operation.provider_key)
        return None if allowed is True else "The guard did not allow it."


guards: dict[str, Guard] = {}
registrations: dict[tuple[str, str], Registration] = {}


def register(
    contract: EffectContract,
    handler: Handler,
    *,
    guard: Callable[..., bool] | None = None,
    handler_timeout_seconds: float | None = None,
) -> None:
    """Let a worker in this process send and recover the contract's operations by itself.

    A guard is called like a handler, before every send and inside the claim's transaction.
    Only `True` lets the send go.
    """
    if inspect.iscoroutinefunction(guard):
        raise UsageError("A guard runs inside the ledger's transaction and cannot be async.")
    check_call(handler, f"The handler of {contract.name}")
    guard_name = None
    if guard is not None:
        check_call(guard, f"The guard of {contract.name}")
        guard_name = check_name(f"{contract.name}@{contract.version}", "name and version")
    add(Registration(contract, handler, guard_name, handler_timeout_seconds))
    if guard is not None and guard_name:
        guards[guard_name] = _FunctionGuard(guard)


def lock_names(guard_name: str | None, operation_id: str) -> Sequence[str]:
    guard = guards.get(guard_name or "")
    return guard.lock_names(operation_id) if guard else ()


def add(registration: Registration) -> None:
    registrations[registration.contract.name, registration.contract.version] = registration


def find(name: str, version: str) -> Registration | None:
    return registrations.get((name, version))
