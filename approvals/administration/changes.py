"""The transaction in which a person is changed, with its lock and its permission checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Q

from approvals import history
from approvals.administration import actors
from approvals.administration.actors import Actor, Author
from approvals.authority import admins, locks
from approvals.event_types import GatewayEvent
from approvals.lifecycle import review, transitions
from approvals.models import Approval, Plan
from approvals.statuses import OPEN, Status
from effects import events, seam
from effects.errors import Refused


@dataclass(frozen=True)
class Change:
    person: User
    author: Author
    now: datetime

    def record(self, event_type: GatewayEvent, /, **data: object) -> None:
        data = {"person": self.person.get_username(), **self.author.agreement, **data}
        events.append(history.PEOPLE, event_type, self.now, actor=self.author.name, **data)

    def refuse_takeover(self) -> None:
        """Protect an account with Django permissions, which may be as wide as a superuser's."""
        person = self.person
        if not self.author.unrestricted and (
            person.user_permissions.exists() or person.groups.exclude(permissions=None).exists()
        ):
            raise Refused(
                "superuser",
                f"{person.get_username()} holds Django permissions, so only a superuser may "
                "change their password or e-mail address.",
            )

    def review_approvals(self) -> None:
        """Void what this person may no longer approve, before a change could revive it."""
        given = Approval.objects.filter(
            Q(person=self.person) | Q(seat=self.person), revoked_at=None
        )
        plans = Plan.objects.filter(status__in=OPEN, id__in=given.values("plan"))
        # All at once: one commit may be recording the outcomes of steps of several sequences.
        in_sequences = Plan.objects.filter(sequence__in=plans.values("sequence"))
        seam.lock(map(events.stream_of, in_sequences.values_list("id", flat=True)))
        for plan in plans:
            review.run(transitions.lock_and_read(plan))

    def review_plans(self) -> None:
        """Review their approvals now. A worker reviews other plans that may depend on them."""
        self.review_approvals()
        dependent = Q(subject=self.person) | Q(status=Status.AWAITING_APPROVAL)
        transitions.review_soon(Plan.objects.filter(dependent), self.now)


@contextmanager
def begin(
    person: User, actor: Actor, seen: int | None = None, *, at_once: bool = False
) -> Iterator[Change]:
    """Open the transaction, lock, and reload the person. `seen` comes from `history.position`."""
    with seam.commit("change_person"):
        locks.to_change_policy_or_people()
        author = actors.check(actor, at_once=at_once)
        if not person._state.adding:
            person.refresh_from_db()
        if person.is_superuser and not author.unrestricted:
            raise Refused("superuser", "Only a superuser may change a superuser.")
        history.refuse_if_changed(history.of_person(person.get_username()), seen)
        had_admin = admins.able_to_sign_in()
        yield Change(person, author, seam.now())
        if had_admin and not admins.able_to_sign_in():
            raise Refused(
                "last_admin",
                "That would leave no admin who can sign in. Make someone else an admin first.",
            )
