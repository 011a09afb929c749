"""Stores an agent run's history as a stream of ledger events, and rebuilds its state from them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from effects import events, seam
from effects.contracts import Arguments, EffectStatus
from effects.tools.states import AgentState, Observation, RunStatus, ToolResult

RUN_PREFIX = "run:"
STARTED, REQUESTED, ANSWERED, ENDED = "run_started", "tool_requested", "tool_answered", "run_ended"


class Journal:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.stream = RUN_PREFIX + run_id
        self.events = list(events.history(self.stream))

    def start(self, objective: object) -> None:
        self._add(STARTED, objective=objective)

    def record_request(
        self, tool_name: str, arguments: Arguments, identity: Mapping[str, object]
    ) -> bool:
        return self._add(REQUESTED, tool_name=tool_name, arguments=arguments, **identity)

    def record_result(self, seen: Observation) -> None:
        result = vars(seen.result)
        self._add(ANSWERED, tool_name=seen.tool_name, arguments=seen.arguments, result=result)

    def end(self, status: RunStatus, reason: object) -> None:
        self._add(ENDED, status=status, reason=reason)

    def _add(self, event_type: str, **data: object) -> bool:
        """Append an event, unless another caller appended first. Either way, load new events."""
        unread = events.history(self.stream).filter(sequence__gt=len(self.events))
        with seam.commit("run"):
            seam.lock([self.stream])
            if first := not unread.exists():
                events.append_all([events.Draft(self.stream, event_type, seam.now(), None, data)])
            self.events += unread
        return first

    @property
    def request(self) -> dict[str, Any] | None:
        """The effect that the model asked for and whose result is not yet recorded, if any."""
        return self.events[-1].data if self.events[-1].type == REQUESTED else None

    def state(self) -> AgentState:
        """Rebuild the state from the stored events, so that no change a model makes to it lasts."""
        answers = [_observation(event.data) for event in self.events if event.type == ANSWERED]
        objective = self.events[0].data["objective"]
        state = AgentState(self.run_id, objective, observations=tuple(answers))
        if self.events[-1].type == ENDED:
            end = self.events[-1].data
            return replace(state, status=RunStatus(end["status"]), reason=end["reason"])
        return state


def _observation(data: dict[str, Any]) -> Observation:
    result = data["result"]
    status = result["effect_status"] and EffectStatus(result["effect_status"])
    return Observation(
        data["tool_name"], data["arguments"], ToolResult(**{**result, "effect_status": status})
    )
