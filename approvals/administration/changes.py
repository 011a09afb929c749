"""The transaction in which a person is changed, with its lock and its permission checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Q

from approvals import history
from approvals.authority import locks
from approvals.event_types import GatewayEvent
from approvals.lifecycle import review, transitions
from approvals.models import Approval, Plan
from approvals.statuses import OPEN, Status
from effects import events, seam
from effects.contracts import check_name
from effects.errors import Refused
from effects.web.roles import Role, has_role

#: A signed-in admin, whose role is checked again. Or a name, which is not checked: it comes from
#: code or a terminal that has full access to the database anyway.
Actor: TypeAlias = User | str


@dataclass(frozen=True)
class Change:
    person: User
    actor: str
    unrestricted: bool  # Whether the actor may do what only a superuser may.
    now: datetime

    def record(self, event_type: GatewayEvent, /, **data: object) -> None:
        data = {"person": self.person.get_username(), **data}
        events.append(history.PEOPLE, event_type, self.now, actor=self.actor, **data)

    def refuse_takeover(self) -> None:
        """Protect an account with Django permissions, which may be as wide as a superuser's."""
        person = self.person
        if not self.unrestricted and (
            person.user_permissions.exists() or person.groups.exclude(permissions=None).exists()
        ):
            raise Refused(
                "superuser",
                f"{person.get_username()} holds Django permissions, so only a superuser may "
                "change their password or e-mail address.",
            )

    def review_plans(self) -> None:
        """Void what this person may no longer approve, before a later change could revive it.

        A worker reviews the other plans that depend on them, or may name them.
        """
        given = Approval.objects.filter(
            Q(person=self.person) | Q(seat=self.person), revoked_at=None
        )
        for plan in Plan.objects.filter(status__in=OPEN, id__in=given.values("plan")):
            review.run(transitions.lock_and_read(plan))
        dependent = Q(subject=self.person) | Q(status=Status.AWAITING_APPROVAL)
        transitions.review_soon(Plan.objects.filter(dependent), self.now)


@contextmanager
def begin(person: User, actor: Actor, seen: int | None = None) -> Iterator[Change]:
    """Open the transaction, lock, and reload the person. `seen` comes from `history.position`."""
    with seam.commit("change_person"):
        locks.to_change_policy_or_people()
        name, unrestricted = _check_actor(actor)
        if not person._state.adding:
            person.refresh_from_db()
        if person.is_superuser and not unrestricted:
            raise Refused("superuser", "Only a superuser may change a superuser.")
        history.refuse_if_changed(history.of_person(person.get_username()), seen)
        had_admin = _has_admin()
        yield Change(person, name, unrestricted, seam.now())
        if had_admin and not _has_admin():
            raise Refused(
                "last_admin",
                "That would leave no admin who can sign in. Make someone else an admin first.",
            )


def _check_actor(actor: Actor) -> tuple[str, bool]:
    """Return the actor's name, and whether they may do what only a superuser may."""
    if isinstance(actor, str):
        return check_name(actor, "actor"), True
    admin = get_user_model()._default_manager.get(pk=actor.pk)
    if not has_role(admin, Role.ADMIN):
        raise Refused("not_an_admin", "You are no longer an admin.")
    return admin.get_username(), admin.is_superuser


def _has_admin() -> bool:
    admins = get_user_model()._default_manager.filter(
        Q(is_superuser=True) | Q(groups__name=Role.ADMIN.group_name), is_active=True
    )
    # Someone who has signed in without a password has another way in, such as single sign-on.
    return any(admin.has_usable_password() or admin.last_login for admin in admins)
