"""The check that nobody approved a plan after amending one of its predecessors. Pure.

Each amendment has a stream of its own, and streams come in any order. So this check runs last.
"""

from collections.abc import Iterator

from approvals.audit.rebuild import Rebuilt
from approvals.audit.report import Discrepancy
from approvals.audit.scopes import is_amendment
from approvals.policy.stages import Decider
from effects.events import stream_of


class Amendments:
    def __init__(self) -> None:
        self._origins: dict[str, tuple[str, str]] = {}  # Stream: (predecessor's stream, amender).
        self._approvers: dict[str, set[str]] = {}

    def add(self, stream: str, rebuilt: Rebuilt) -> None:
        if predecessor := rebuilt.plan.get("predecessor"):
            self._origins[stream] = (stream_of(str(predecessor)), str(rebuilt.plan["amended_by"]))
            # A subject may confirm their own amendment, since somebody else must approve it too.
            used = [
                each
                for key, each in rebuilt.approvals.items()
                if each["consumed_at"] and rebuilt.roles[key] != Decider.SUBJECT
            ]
            if used:
                self._approvers[stream] = {each[key] for each in used for key in ("person", "seat")}

    def problems(self) -> Iterator[Discrepancy]:
        for stream, approvers in self._approvers.items():
            name, seen = f"{stream}, permit", {stream}
            prior = self._origins[stream][0]
            while is_amendment(prior):
                if prior in seen or prior not in self._origins:
                    yield Discrepancy(name, f"Its predecessors cannot be followed beyond {prior}.")
                    break
                seen.add(prior)
                prior, amender = self._origins[prior]
                if amender in approvers:
                    yield Discrepancy(name, f"It rests on {amender}, who amended a predecessor.")
                    break
