"""Who makes a change to the policy, a person or an agent, and whether they may make it alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from django.contrib.auth.models import User

from approvals.authority import admins
from effects.contracts import check_name
from effects.errors import Refused


@dataclass(frozen=True)
class Author:
    """An actor who has been found to have the right to make the change."""

    name: str
    unrestricted: bool  # Whether they may do what only a superuser may.
    agreement: Mapping[str, object] = field(default_factory=dict)  # Added to the change's events.

    @classmethod
    def agreed(cls, admin: User, plan_id: str, agreed_by: Sequence[str]) -> "Author":
        agreement = {"plan": plan_id, "agreed_by": list(agreed_by)}
        return cls(admin.get_username(), admin.is_superuser, agreement)


#: A signed-in admin, who is checked again. Or an author. Or a name, which is not checked: it comes
#: from code or a terminal that has full access to the database anyway.
Actor: TypeAlias = User | Author | str


class NeedsAgreement(Refused):
    """One admin may not do this alone. `agreement.submit` asks the others."""

    def __init__(self) -> None:
        super().__init__("needs_agreement", "The policy does not let one admin do this alone.")


def check(actor: Actor, *, at_once: bool = False) -> Author:
    """Check an actor, under the policy's lock. `at_once` is for a change that grants nothing."""
    if isinstance(actor, Author):
        return actor
    if isinstance(actor, str):
        return Author(check_name(actor, "actor"), unrestricted=True)
    if (admin := admins.active().filter(pk=actor.pk).first()) is None:
        raise Refused("not_an_admin", "You are no longer an admin.")
    if not at_once and admins.must_agree():
        raise NeedsAgreement
    return Author(admin.get_username(), admin.is_superuser)
