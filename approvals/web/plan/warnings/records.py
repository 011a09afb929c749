"""What the warnings know of a plan, and of the plans around it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from approvals import actions, hints, plans
from approvals.errors import PlanAltered, UnknownSchema
from approvals.statuses import ADMITTED, LIVE, SPENDING, Status
from effects.money import format_money

PLANS_OF_PAYEE = 30  # How many of the latest are read, of each status.
MAX_TEXT = 255  # Of a reference, a name or an account. The rest is not compared.
# The usual names of the argument that an action would declare as its `reference`, likeliest first.
_REFERENCE_NAMES = [
    re.compile(rf"(\w+_)?{stem}_?(id|no|nr|num|number|ref|reference)?", re.IGNORECASE)
    for stem in ("invoice", "(inv|bill|receipt)", "(ref|reference)")
]


@dataclass(unsafe_hash=True)
class Record:
    """A stored plan. A page reads hundreds, so its bytes are parsed only if a rule asks."""

    id: str
    status: str
    action: str = field(compare=False)
    version: str = field(compare=False)
    payee: str | None = field(compare=False)
    amount_minor: int | None = field(compare=False)
    currency: str | None = field(compare=False)
    quorum: int = field(compare=False)
    private: bool = field(compare=False)
    likeness: str = field(compare=False, repr=False)
    business_key: str | None = field(compare=False, repr=False)
    note: str = field(compare=False, repr=False)
    detail: str = field(compare=False, repr=False)
    digest: str = field(compare=False, repr=False)
    canonical: str | None = field(compare=False, repr=False)  # None if it was not read.
    created_at: datetime = field(compare=False)
    expires_at: datetime = field(compare=False, repr=False)
    decided_at: datetime | None = field(compare=False, repr=False)
    declared: hints.Hints = field(compare=False, repr=False)  # Unlike the rest, it is no column.
    sequence_id: str | None = field(default=None, compare=False, repr=False)
    role: str | None = field(default=None, compare=False, repr=False)
    undone: bool = field(default=False, compare=False, repr=False)

    @property
    def agent_id(self) -> str:
        return self.id.partition("/")[0]

    @property
    def operation_id(self) -> str:
        return self.id.partition("/")[2]

    @property
    def admitted(self) -> bool:
        return self.status in ADMITTED

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def authorised(self) -> bool:
        return self.status in SPENDING

    @property
    def approved_by_person(self) -> bool:
        return self.authorised and self.quorum > 0

    def bears_on(self, plan: "Record") -> bool:
        """Tell whether it is part of that plan's history. An undo is only once it has been sent.

        The plans of one sequence are read and summed together, so they are not each other's.
        """
        if self.id == plan.id or (self.role == plans.Role.UNDO and not self.admitted):
            return False
        return self.sequence_id is None or self.sequence_id != plan.sequence_id

    def is_twin_of(self, plan: "Record") -> bool:
        """Tell whether one sequence has the same write, or pays the same invoice, twice."""
        together = (self.sequence_id, self.role) == (plan.sequence_id, plan.role)
        if self.id == plan.id or not (self.sequence_id and together):
            return False
        return self.arguments == plan.arguments or "" != self.reference == plan.reference

    @property
    def money(self) -> str:
        return format_money(self.amount_minor or 0, self.currency) if self.currency else ""

    @cached_property
    def document(self) -> plans.PlanDocument | None:
        """None if the bytes were not read, or cannot be trusted."""
        try:
            return plans.thaw(self.canonical, self.digest) if self.canonical else None
        except (PlanAltered, UnknownSchema):
            return None

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.document.arguments if self.document else {}

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.document.facts if self.document else {}

    @property
    def definition(self) -> actions.Action | None:
        return actions.find(self.action, self.version)

    @cached_property
    def reference(self) -> str:
        """The payee's own number, from the declared argument or else from one named like it."""
        if name := self.declared.reference:
            return _text(self.arguments.get(name))
        likely = (_text(self.arguments[name]) for name in _likely_references(*self.arguments))
        return next((each for each in likely if each and each != self.payee), "")

    @cached_property
    def payee_name(self) -> str:
        return self._fact(self.declared.payee_name) or self.payee or ""

    @cached_property
    def payee_account(self) -> str:
        return self._fact(self.declared.payee_account)

    def _fact(self, name: str | None) -> str:
        return _text(self.facts.get(name)) if name else ""


@dataclass(frozen=True)
class History:
    """The other plans that bear on one plan. All are live or declined, and the latest is first."""

    of_payee: Sequence[Record] = ()  # Under the same action.
    alike: Sequence[Record] = ()  # With the same `likeness`.
    same_amount: Sequence[Record] = ()  # To other payees.
    key_declined: Record | None = None  # With the same business key.
    other_payees: Sequence[Record] = ()  # One plan of each. Read only for a payee that is new.
    has_hidden_alike: bool = False  # Whether a live look-alike was left out because it is private.

    @property
    def latest(self) -> list[Record]:
        """The live plans of the payee as far back as none is missing, for rates and samples."""
        live = [each for each in self.of_payee if each.live]
        applied = [place for place, each in enumerate(live) if each.status == Status.APPLIED]
        return live[: applied[PLANS_OF_PAYEE]] if len(applied) > PLANS_OF_PAYEE else live

    @property
    def last_approved(self) -> Record | None:
        return next((each for each in self.of_payee if each.approved_by_person), None)


def hints_of(action: str, version: str) -> hints.Hints:
    """Return a version's hints, or the latest version's if it is gone or declares none of these."""
    own = hints.of(actions.find(action, version))
    if own.reference or own.payee_name or own.payee_account or action not in actions.registered:
        return own
    return hints.of(actions.named(action))


@lru_cache(maxsize=256)
def _likely_references(*names: str) -> list[str]:
    short = [name for name in names if len(name) <= MAX_TEXT]
    return [name for usual in _REFERENCE_NAMES for name in short if usual.fullmatch(name)]


def _text(value: object) -> str:
    return " ".join(str(value).split())[:MAX_TEXT] if type(value) in (str, int) else ""
