"""A durable ledger for writes to other systems. Importing it needs no Django settings."""

from effects.contracts import (
    EffectContract,
    EffectResult,
    EffectStatus,
    Knowledge,
    OutcomeProbeResult,
    ProbeStatus,
    UnknownOutcomePolicy,
)
from effects.errors import (
    CounterfoilError,
    EffectPending,
    EffectRejected,
    InvalidInput,
    NotSent,
    OperationConflictError,
    UsageError,
)
from effects.executor import EffectExecutor
from effects.registry import register

__all__ = [
    "CounterfoilError",
    "EffectContract",
    "EffectExecutor",
    "EffectPending",
    "EffectRejected",
    "EffectResult",
    "EffectStatus",
    "InvalidInput",
    "Knowledge",
    "NotSent",
    "OperationConflictError",
    "OutcomeProbeResult",
    "ProbeStatus",
    "UnknownOutcomePolicy",
    "UsageError",
    "register",
]
