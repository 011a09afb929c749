"""The text of a plan that a search reads: its ID, note and bytes, its subject and its title."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from django.contrib.auth import get_user_model
from django.db.models import OuterRef, QuerySet, Subquery

from approvals import actions, hints, traits
from approvals.models import Plan

# Bounds the memory that large plans take.
ROWS_AT_ONCE = 256
# Enough for the plans that are newer than the index, which every search reads.
MAX_TITLES = 30_000
MAX_TITLE_CHARACTERS = 500

# By the identity of the action that wrote the title, and the plan's digest.
_titles: dict[tuple[int, str], str] = {}


class Text(NamedTuple):
    id: str
    created_at: datetime
    note: str
    canonical: str
    digest: str
    action: str
    version: str
    amount_minor: int | None
    currency: str | None
    payee: str | None
    subject_name: str

    @property
    def names(self) -> str:
        return f"{self.id} {self.subject_name} {self.note}"

    @property
    def payee_name(self) -> str:
        """The fact that its action declares as the payee's name, or else those called names."""
        declared = hints.of(actions.find(self.action, self.version)).payee_name
        with suppress(ValueError, LookupError, TypeError):  # `audit verify` reports damage.
            facts = json.loads(self.canonical)["facts"]
            names = [declared] if declared else [each for each in facts if each.endswith("name")]
            return " ".join(str(facts.get(name, "")) for name in names)
        return ""

    @property
    def business_key(self) -> str:
        """The arguments that make up its action's business key, as a person would write them."""
        if action := actions.find(self.action, self.version):
            with suppress(ValueError, LookupError, TypeError):
                given = traits.of(action).with_defaults(json.loads(self.canonical)["arguments"])
                return " | ".join(str(given.get(name, "")) for name in action.business_key)
        return ""

    @property
    def title(self) -> str:
        """The plan's summary. Its action writes that, so no column has it."""
        key = (id(actions.find(self.action, self.version)), self.digest)
        if (title := _titles.get(key)) is None:
            if len(_titles) >= MAX_TITLES:
                _titles.clear()
            summary = Plan(canonical=self.canonical, digest=self.digest).summary
            title = _titles[key] = summary[:MAX_TITLE_CHARACTERS]
        return title


def of(plans: QuerySet[Plan]) -> Iterator[Text]:
    """Yield the text of each of these plans, in their order."""
    # A subquery, because a join could draw the planner away from the index of times.
    model = get_user_model()
    name = model._base_manager.filter(pk=OuterRef("subject_id")).values(model.USERNAME_FIELD)
    rows = plans.annotate(subject_name=Subquery(name)).values_list(*Text._fields)
    return map(Text._make, rows.iterator(ROWS_AT_ONCE))
