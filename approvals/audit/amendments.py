"""Whether anyone approved a plan after amending one of its predecessors. Pure.

Each amendment has a stream of its own, and streams come in any order. So this is judged last.
"""

from collections.abc import Iterator

from approvals.audit.rebuild import Rebuilt
from approvals.audit.records import is_amendment
from approvals.audit.report import Discrepancy
from effects.events import stream_of


class Amendments:
    def __init__(self) -> None:
        self._origins: dict[str, tuple[str, str]] = {}  # By stream: its predecessor's, and who.
        self._approvers: dict[str, set[str]] = {}

    def add(self, stream: str, rebuilt: Rebuilt) -> None:
        if predecessor := rebuilt.plan.get("predecessor"):
            self._origins[stream] = (stream_of(str(predecessor)), str(rebuilt.plan["amended_by"]))
            used = [each for each in rebuilt.approvals.values() if each["consumed_at"]]
            if used:
                self._approvers[stream] = {each[key] for each in used for key in ("person", "seat")}

    def problems(self) -> Iterator[Discrepancy]:
        for stream, approvers in self._approvers.items():
            name, seen = f"{stream}, permit", {stream}
            earlier = self._origins[stream][0]
            while is_amendment(earlier):
                if earlier in seen or earlier not in self._origins:
                    yield Discrepancy(
                        name, f"Its predecessors cannot be followed beyond {earlier}."
                    )
                    break
                seen.add(earlier)
                earlier, amender = self._origins[earlier]
                if amender in approvers:
                    yield Discrepancy(name, f"It rests on {amender}, who amended a predecessor.")
                    break
