"""How an amended plan differs from the one that it replaces, in what was edited and what was not.

An amendment reads the destination again and takes the action's present version. So it can sign a
new bank account that nobody typed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from django.contrib.auth.models import User
from django.utils.safestring import SafeString

from approvals.authority import readers
from approvals.event_types import GatewayEvent
from approvals.models import Plan
from approvals.web import display
from approvals.web.plan.state import find_alteration
from effects import events


@dataclass(frozen=True)
class Amendment:
    old: Plan
    new: Plan  # In a preview, it has not been stored.

    @property
    def altered(self) -> bool:
        """Tell whether either plan has been tampered with. If so, they cannot be compared."""
        return bool(find_alteration(self.old) or find_alteration(self.new))

    @property
    def redefined(self) -> bool:
        return self.old.version != self.new.version

    @property
    def edits(self) -> SafeString:
        return display.changed_arguments(self.old, self.new)

    @property
    def reason(self) -> str:
        """Return why the amender made it, in their words. A preview has none yet."""
        ended = events.history(self.old.stream).filter(type=GatewayEvent.SUPERSEDED).first()
        return str(ended.data.get("why") or "") if ended else ""

    @property
    def unedited(self) -> list[tuple[str, SafeString]]:
        """List the differences that the amender did not make, each kind under its heading."""
        old, new, action = self.old.document, self.new.document, self.new.definition
        kinds = {
            "Facts": (old.facts, new.facts),
            "Expected": (old.expected, new.expected),
            "The action's definition": ({"version": old.version}, {"version": new.version}),
            "The provider's defaults": (self._defaults(self.old), self._defaults(self.new)),
        }
        return [
            (heading, found)
            for heading, (before, after) in kinds.items()
            if (found := display.changed_values(before, after, action))
        ]

    def is_shown_to(self, person: User, now: datetime) -> bool:
        """An amendment can pass to other approvers, who may not read a private plan before it."""
        private = [each.id for each in (self.old, self.new) if each.private]
        return not readers.hidden_among(private, person, now)

    def _defaults(self, plan: Plan) -> dict[str, Any]:
        given = {*self.old.document.arguments, *self.new.document.arguments}
        return {k: v for k, v in plan.arguments_with_defaults.items() if k not in given}


def leading_to(plan: Plan) -> list[Amendment]:
    """List every amendment between the agent's proposal and this plan, the latest first."""
    return [Amendment(old, new) for new, old in pairwise(_lineage(plan))]


def _lineage(plan: Plan) -> Iterator[Plan]:
    seen = set()  # Only tampering makes a circle.
    each: Plan | None = plan
    while each and each.id not in seen:
        seen.add(each.id)
        yield each
        each = each.predecessor
