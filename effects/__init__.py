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
    TryLater,
    UsageError,
)
from effects.executor import EffectExecutor
from effects.registry import register
from effects.standalone import setup
from effects.tools.definitions import PermissionPolicy, ToolDefinition
from effects.tools.runtime import AgentRuntime
from effects.tools.states import (
    ActionKind,
    AgentAction,
    AgentState,
    Observation,
    RunStatus,
    ToolResult,
)

__all__ = [
    "ActionKind",
    "AgentAction",
    "AgentRuntime",
    "AgentState",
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
    "Observation",
    "OperationConflictError",
    "OutcomeProbeResult",
    "PermissionPolicy",
    "ProbeStatus",
    "RunStatus",
    "ToolDefinition",
    "ToolResult",
    "TryLater",
    "UnknownOutcomePolicy",
    "UsageError",
    "register",
    "setup",
]
