"""The values of an agent run: the actions that a model returns, and the state it is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from effects.contracts import EffectStatus


class ActionKind(StrEnum):
    TOOL = "tool"
    FINISH = "finish"


class RunStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"  # An effect is not final. The model is not asked until it is.
    COMPLETED = "completed"  # The model has finished, whatever became of its calls.
    FAILED = "failed"


@dataclass(frozen=True)
class AgentAction:
    """A model's next move. It is untrusted."""

    kind: ActionKind
    tool_name: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""


@dataclass(frozen=True)
class ToolResult:
    success: bool
    output: Any = None
    error: str | None = None
    operation_id: str | None = None
    effect_status: EffectStatus | None = None


@dataclass(frozen=True)
class Observation:
    tool_name: str
    arguments: Mapping[str, Any]
    result: ToolResult


@dataclass(frozen=True)
class AgentState:
    run_id: str
    objective: str
    status: RunStatus = RunStatus.RUNNING
    observations: tuple[Observation, ...] = ()
    waiting_on: Observation | None = None
    reason: str = ""  # The model's closing message, or why the run failed.
