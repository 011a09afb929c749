"""What the form sends back. A NAME is a value's path in the plan, such as `lines.3.quantity`.

    argument-NAME       the value
    argument-NAME:key   the key of a field that is added to a map
    remove-NAME         present if the line or field is to go
    added-NAME          how many lines or fields are added, or 1 for an object that was absent
    carried             a JSON object of those among the above that were edited on other pages

The first release had one input for each argument, with JSON for all but plain values. Those names
keep their meaning, so an argument that is now typed otherwise is `argument-NAME:typed`.
"""

import json
import re
from collections.abc import Mapping
from itertools import accumulate

from effects.errors import InvalidInput

MAX_ADDED = 1000
_INPUT = re.compile(r"(?:argument|remove|added)-(?P<node>[\w~.]{1,2000})(?::key|:typed)?")
_COUNT = re.compile(r"[0-9]{1,4}")


class Inputs:
    def __init__(self, posted: Mapping[str, str]) -> None:
        self.texts: dict[str, str] = {}
        #: The names of the nodes that have an input here, and of those above them.
        self.touched = {""}
        self.is_damaged = False
        try:
            for name, text in json.loads(posted.get("carried") or "{}").items():
                if name.startswith("added-") and not _COUNT.fullmatch(text):
                    raise ValueError(text)
                self.set(name, text.encode().decode())  # JSON can hold a lone surrogate.
            self._check_added(0)
        except (ValueError, TypeError, AttributeError, RecursionError):
            self.texts, self.is_damaged = {}, True
        for name, text in posted.items():
            if not name.startswith("added-"):
                self.set(name, text)

    def set(self, name: str, text: str) -> None:
        if found := _INPUT.fullmatch(name):
            self.texts[name] = text
            self.touched.update(accumulate(found["node"].split("."), "{}.{}".format))

    def added_to(self, node: str) -> int:
        return int(self.texts.get(f"added-{node}", 0))

    def add_to(self, node: str) -> None:
        self._check_added(1)
        self.set(f"added-{node}", str(self.added_to(node) + 1))

    def _check_added(self, more: int) -> None:
        counts = (int(text) for name, text in self.texts.items() if name.startswith("added-"))
        if sum(counts) + more > MAX_ADDED:
            raise InvalidInput(f"One amendment can add at most {MAX_ADDED:,} lines.")
