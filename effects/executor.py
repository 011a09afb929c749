"""The ledger as a library: run a handler so that its effect is never repeated by guesswork."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, TypeVar

from django.apps import apps
from django.db import connections

from effects import registry
from effects.contracts import Arguments, EffectContract, EffectResult, Handler, check_seconds
from effects.errors import UsageError
from effects.registry import Registration

if TYPE_CHECKING:
    from effects.dispatch import Dispatcher

T = TypeVar("T")

# A sender renews its lease, so this is only how long a crash on another host goes unnoticed.
DEFAULT_LEASE_SECONDS = 30


class EffectExecutor:
    """Safe to share between threads, and to create before `effects.setup`."""

    def __init__(self, *, lease_seconds: float = DEFAULT_LEASE_SECONDS) -> None:
        check_seconds(lease_seconds, "lease_seconds")
        self.lease_seconds = lease_seconds

    def execute(
        self,
        *,
        contract: EffectContract,
        arguments: Arguments,
        handler: Handler,
        handler_timeout_seconds: float | None = None,
    ) -> EffectResult:
        """Send the operation, or replay it. Each call makes at most one recovery pass."""
        return self.execute_many(
            contract=contract,
            arguments=[arguments],
            handler=handler,
            handler_timeout_seconds=handler_timeout_seconds,
        )[0]

    def execute_many(
        self,
        *,
        contract: EffectContract,
        arguments: Iterable[Arguments],
        handler: Handler,
        handler_timeout_seconds: float | None = None,
    ) -> list[EffectResult]:
        """Like `execute` for each, in order, sharing commits. A conflict stops it before a send."""
        if not (apps.ready and apps.is_installed("effects")):
            raise UsageError(
                'There is no ledger yet. Call effects.setup("ledger.sqlite3") first, or in a '
                'Django project add "effects" to INSTALLED_APPS.'
            )
        # These modules use the models, which cannot be imported before Django is set up.
        from effects import batches

        dispatcher = self._dispatcher(contract, handler, handler_timeout_seconds)
        items: Sequence[Arguments] = list(arguments)
        return _off_the_loop(lambda: batches.run(dispatcher, items))

    async def aexecute(
        self,
        *,
        contract: EffectContract,
        arguments: Arguments,
        handler: Handler,
        handler_timeout_seconds: float | None = None,
    ) -> EffectResult:
        """`execute` without blocking the event loop. Async handlers run on the caller's loop."""
        loop = asyncio.get_running_loop()

        def execute() -> EffectResult:
            if apps.ready:
                from effects import calls

                calls.callers_loop.set(loop)
            return self.execute(
                contract=contract,
                arguments=arguments,
                handler=handler,
                handler_timeout_seconds=handler_timeout_seconds,
            )

        # A thread of its own: in the loop's shared pool, waiting calls could starve a handler
        # that needs the pool itself.
        pool = ThreadPoolExecutor(1)
        try:
            return await loop.run_in_executor(pool, copy_context().run, _closing, execute)
        finally:
            pool.shutdown(wait=False)

    def _dispatcher(
        self, contract: EffectContract, handler: Handler, timeout_seconds: float | None
    ) -> "Dispatcher":
        from effects.dispatch import Dispatcher

        guard = None
        if known := registry.find(contract.name, contract.version):
            guard = known.guard
            if timeout_seconds is None:
                timeout_seconds = known.handler_timeout_seconds
        registration = Registration(contract, handler, guard, timeout_seconds)
        return Dispatcher(registration, self.lease_seconds)


def _off_the_loop(work: Callable[[], T]) -> T:
    """Django refuses the database to a thread that runs an event loop, as a notebook's does."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(_closing, work).result()
    return work()


def _closing(work: Callable[[], T]) -> T:
    try:
        return work()
    finally:
        connections.close_all()
