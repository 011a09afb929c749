"""Whether anyone approved a plan after amending one of its predecessors. Pure.

Each amendment has a stream of its own, and streams come in any order. So this is judged last.
"""

from collections.abc import Iterator

from approvals.audit.rebuild import Story
from approvals.audit.records import is_amendment
from approvals.audit.report import Wrong
from effects.events import stream_of


class Amendments:
    def __init__(self) -> None:
        self._origins: dict[str, tuple[str, str]] = {}  # By stream: its predecessor's, and who.
        self._approvers: dict[str, set[str]] = {}

    def add(self, stream: str, story: Story) -> None:
        if predecessor := story.plan.get("predecessor"):
            self._origins[stream] = (stream_of(str(predecessor)), str(story.plan["amended_by"]))
            used = [each for each in story.approvals.values() if each["consumed_at"]]
            if used:
                self._approvers[stream] = {each[key] for each in used for key in ("person", "seat")}

    def problems(self) -> Iterator[Wrong]:
        for stream, approvers in self._approvers.items():
            name, seen = f"{stream}, permit", {stream}
            earlier = self._origins[stream][0]
            while is_amendment(earlier):
                if earlier in seen or earlier not in self._origins:
                    yield Wrong(name, f"Its predecessors cannot be followed beyond {earlier}.")
                    break
                seen.add(earlier)
                earlier, amender = self._origins[earlier]
                if amender in approvers:
                    yield Wrong(name, f"It rests on {amender}, who amended a predecessor.")
                    break
