"""Who may read which plans.

Anyone with a role or a seat reads every plan that is not private, and a subject reads their own.
A private plan is also read by those who may decide it, by operators and by auditors.
"""

from collections.abc import Collection
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import DateTimeField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce

from approvals.authority import approvers
from approvals.models import Approval, Plan, Turn
from approvals.plans import ADMINISTRATION
from effects.web.roles import Role, has_role, roles_of


def may_read(person: User, plan: Plan | None, now: datetime) -> bool:
    """Say whether the person may read this plan or, given none, every plan that is not private."""
    if plan and person.pk == plan.subject_id:
        return True
    if plan and plan.private:
        return not hidden_among([plan.id], person, now)
    return bool(roles_of(person) or approvers.seats(person, now))


def readable_by(person: User, now: datetime) -> Q:
    """Match the plans that this person may read."""
    return not_hidden_from(person, now) if may_read(person, None, now) else Q(subject=person)


def not_hidden_from(person: User, now: datetime) -> Q:
    """Match every plan but the private ones that this person may not read."""
    return Q() if _reads_all(person) else Q(private=False) | _concerns(person, now)


def hidden_from(person: User, now: datetime) -> QuerySet[Plan]:
    """List the private plans that this person may not read."""
    if _reads_all(person):
        return Plan.objects.none()
    return Plan.objects.filter(private=True).exclude(_concerns(person, now))


def hidden_among(plan_ids: Collection[str], person: User, now: datetime) -> set[str]:
    """Pick out the hidden ones from the IDs of private plans. With none, that takes no query."""
    if not plan_ids:
        return set()
    return set(hidden_from(person, now).filter(id__in=plan_ids).values_list("id", flat=True))


def _reads_all(person: User) -> bool:
    return has_role(person, Role.OPERATOR, Role.AUDITOR)


def _concerns(person: User, now: datetime) -> Q:
    groups = {group for held in approvers.seats(person, now).values() for group in held}
    turns = Turn.objects.filter(plan=OuterRef("id"), group__in=groups)
    # A fallback group whose time has not come, or came after the plan had ended, never had a say.
    until = Coalesce(OuterRef("ended_at"), Value(now), output_field=DateTimeField())
    turns = turns.filter(Q(starts_at=None) | Q(starts_at__lte=until))
    given = Approval.objects.filter(plan=OuterRef("id"), person=person, revoked_at=None)
    deciding = Q(Exists(turns)) & ~Q(action=ADMINISTRATION)  # Nobody stands in for an admin.
    # One decision covers a sequence, so whoever may decide one of its plans reads them all.
    others = Plan.objects.filter(Exists(turns) | Exists(given), sequence=OuterRef("sequence"))
    deciding |= Q(Exists(others), sequence__isnull=False)
    if has_role(person, Role.ADMIN):
        deciding |= Q(action=ADMINISTRATION)
    return Q(subject=person) | Q(amended_by=person) | deciding | Q(Exists(given))
