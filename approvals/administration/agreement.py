"""Changes that admins must agree to. Each is an ordinary plan, of an action that is built in."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from approvals import actions, history, registration
from approvals.actions import Action, Reading
from approvals.administration import actors, agents, change_kinds
from approvals.administration.actors import Author
from approvals.administration.change_kinds import Kind
from approvals.authority import admins, locks
from approvals.errors import PlanAltered
from approvals.lifecycle import admit, decide, propose, transitions
from approvals.models import Plan
from approvals.plans import ADMINISTRATION, PlanDocument
from approvals.recheck import STALE
from approvals.statuses import OPEN, Status
from effects import seam
from effects.errors import CounterfoilError, EffectRejected, Refused


class Administer(Action):
    name = ADMINISTRATION
    title = "Administration"
    local = True

    def schema(self) -> dict[str, Any]:
        return {"type": "object"}

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return change_kinds.of(arguments).model_dump(mode="json")

    def read(self, arguments: Mapping[str, Any]) -> Reading:
        return change_kinds.of(arguments).read()

    def describe(self, plan: PlanDocument) -> str:
        return change_kinds.of(plan.arguments).headline.format_map(plan.arguments)

    def send(self, plan: PlanDocument, idempotency_key: str) -> dict[str, str]:
        """Make the change. This runs in the commit that admits it, under the policy's lock."""
        try:
            if why := _staleness(plan):
                raise EffectRejected(f"{why} Make the change again.", reason=STALE)
            return {"outcome": change_kinds.of(plan.arguments).apply(_author(idempotency_key))}
        except CounterfoilError as error:
            raise EffectRejected(str(error), reason=error.code) from error


def register() -> None:
    registration.register_built_in(Administer())


def submit(change: Kind, admin: User, seen: int | None = None) -> Plan:
    """Propose the change, with its author's approval. What could not be made now is refused.

    `seen` is the revision, or the position in the history, that the author's form showed.
    """
    with seam.commit("submit_change"):
        locks.to_change_policy_or_people()
        author = actors.check(admin, at_once=True)
        if admins.quorum() is None:
            raise Refused(
                "no_administration",
                "The active policy names no quorum of admins that can be read. Open this page "
                "again. If the policy is damaged, activate one on the host.",
            )
        with transaction.atomic():
            change.apply(author, seen)
            transaction.set_rollback(True)
        draft = _draft(change, admin)
        if repeated := waiting(seam.now()).filter(subject=admin, digest=draft.plan.digest).first():
            return repeated
        with transitions.lock_new("submit_change", [draft.plan]) as ([locked], _):
            propose.record(locked, draft, author.name)
        decide.approve(draft.plan.id, admin, draft.plan.digest)
    return transitions.find(draft.plan.id)


def waiting(now: datetime) -> QuerySet[Plan]:
    plans = Plan.objects.filter(agent=ADMINISTRATION, status__in=OPEN, expires_at__gt=now)
    return plans.select_related("subject").order_by("created_at")


def waiting_in(stream: str, name: str, now: datetime) -> list[Plan]:
    """List the open changes to the policy, people or agents, or to the one of that name."""
    found = []
    for plan in waiting(now):
        with suppress(PlanAltered):  # Its next review denies it.
            change = change_kinds.of(plan.document.arguments)
            if change.stream == stream and name in ("", change.target):
                found.append(plan)
    return found


def _staleness(plan: PlanDocument) -> str:
    """Say what has changed since the plan was proposed, or return "" if nothing has."""
    change = change_kinds.of(plan.arguments)
    present = change.read()
    if present.expected != plan.expected and (event := change.events().first()):
        what = history.describe(event).title.lower()
        return f"There has been another change since this was proposed: {what} by {event.actor}."
    return "" if present.facts == plan.facts else "What it changes was altered outside Counterfoil."


def _draft(change: Kind, admin: User) -> propose.Draft:
    plan_id, action = f"{ADMINISTRATION}/{secrets.token_hex(6)}", actions.built_in[ADMINISTRATION]
    delegation, arguments = agents.spent_delegation(admin), change.model_dump(mode="json")
    return propose.make_draft(plan_id, delegation, action, arguments, "")


def _author(provider_key: str) -> Author:
    """Name the plan that is being admitted, its author and those who agreed."""
    admitted = Plan.objects.filter(agent=ADMINISTRATION, status=Status.IN_PROGRESS)
    [plan] = (each for each in admitted if admit.provider_key(each.id) == provider_key)
    used = plan.approvals.exclude(consumed_at=None).select_related("person").order_by("id")
    return Author.agreed(plan.subject, plan.id, [each.person.get_username() for each in used])
