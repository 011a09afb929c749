"""`EffectExecutor`, the library's entry point: it runs a handler and resends only when safe."""

from collections.abc import Iterable, Sequence

from effects import conf, registry, standalone
from effects.contracts import Arguments, EffectContract, EffectResult, Handler, check_seconds
from effects.registry import Registration
from effects.running import async_bridge


class EffectExecutor:
    """Runs effects. Safe to share between threads, and to create before `effects.setup`."""

    def __init__(self, *, lease_seconds: float = conf.Settings.LEASE_SECONDS) -> None:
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
        """Execute each in order, sharing commits. A conflict is raised before any send."""
        standalone.require_ledger()
        # These modules use the models, which cannot be imported before Django is set up.
        from effects.running import batches, dispatch

        guard = None
        if known := registry.find(contract.name, contract.version):
            guard = known.guard
            if handler_timeout_seconds is None:
                handler_timeout_seconds = known.handler_timeout_seconds
        registration = Registration(contract, handler, guard, handler_timeout_seconds)
        dispatcher = dispatch.Dispatcher(registration, self.lease_seconds)
        items: Sequence[Arguments] = list(arguments)
        return async_bridge.blocking(lambda: batches.run(dispatcher, items))

    async def aexecute(
        self,
        *,
        contract: EffectContract,
        arguments: Arguments,
        handler: Handler,
        handler_timeout_seconds: float | None = None,
    ) -> EffectResult:
        """Execute without blocking the event loop. Async handlers run on the caller's loop."""
        return await async_bridge.off_the_loop(
            lambda: self.execute(
                contract=contract,
                arguments=arguments,
                handler=handler,
                handler_timeout_seconds=handler_timeout_seconds,
            )
        )
