"""What an administrative plan would change, in the terms in which admins judge it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User

from approvals import history
from approvals.administration import change_kinds, mistakes, people, policy_preview, resets
from approvals.administration.change_kinds import AddPerson, ChangePerson, DeactivatePerson, Kind
from approvals.authority import policies
from approvals.models import Plan
from approvals.policy.parsing import PolicyError
from effects.money import format_money
from effects.web.roles import Role

_LABELS = {
    "roles": "Roles",
    "groups": "Groups",
    "email": "E-mail address",
    "subject": "Acts for",
    "actions": "May propose",
    "limit_minor": "Limit for one plan",
    "expires_at": "Expires",
    "stand_in": "Stand-in",
    "starts_at": "From",
    "ends_at": "Until",
}


@dataclass(frozen=True)
class Row:
    label: str
    before: str | datetime | None  # None where there was nothing to replace.
    after: str | datetime


def context(plan: Plan, reader: User) -> dict[str, Any]:
    """Build the context of `plan/_change.html`. Raises `PlanAltered`."""
    document = plan.document
    change = change_kinds.of(document.arguments)
    if isinstance(change, change_kinds.ActivatePolicy):
        return _of_policy(plan, change.text, document.expected["revision"], reader)
    before, after = document.facts, {**document.facts, **document.arguments}
    rows = [
        Row(label, _shown(before, name) if name in before else None, _shown(after, name))
        for name, label in _LABELS.items()
        if name in after
    ]
    return {"rows": rows, "warnings": list(_warnings(change, before)) if plan.open else []}


def _of_policy(plan: Plan, text: str, number: int, reader: User) -> dict[str, Any]:
    based_on = policies.find(number)
    found: dict[str, Any] = {"based_on": based_on, "diff": policy_preview.diff(based_on.text, text)}
    if not plan.open or based_on != policies.active():
        return found
    try:
        preview = policy_preview.build(text, based_on, reader)
    except PolicyError as error:  # An action that it names has gone.
        return found | {"warnings": [f"It can no longer be activated. {error}"]}
    warnings = list(preview.warnings)
    quorum, present = preview.policy.admin_quorum or 1, policies.policy_of(based_on).admin_quorum
    if present and quorum < present:
        enough = "one admin can act alone" if quorum == 1 else f"{quorum} admins are enough"
        warnings.insert(0, f"Now {present} admins must agree to a change. After this, {enough}.")
    return found | {"preview": preview, "active": based_on, "warnings": warnings}


def _shown(values: Mapping[str, Any], name: str) -> str | datetime:
    value = values[name]
    if not value:
        return {"actions": "Every action", "expires_at": "Never"}.get(name, "None")
    if name == "limit_minor":
        return format_money(value, values["limit_currency"])
    if name.endswith("_at"):
        moment = datetime.fromisoformat(value)
        return history.last_moment(moment) if name == "ends_at" else moment
    return ", ".join(value) if isinstance(value, list) else str(value)


def _warnings(change: Kind, before: Mapping[str, Any]) -> Iterator[str]:
    if isinstance(change, AddPerson | ChangePerson):
        yield from mistakes.in_groups(change.groups)
        if change.email and change.email != before.get("email"):
            yield (
                f"Whoever reads mail to {change.email} can choose the password of "
                f"{change.person}. Make sure that the address is theirs."
            )
            for other in resets.owners_of(change.email):
                yield f"{other.get_username()} has the same address."
    demoted = isinstance(change, ChangePerson) and Role.ADMIN not in change.roles
    if isinstance(change, ChangePerson | DeactivatePerson):
        person = people.find(change.person)
        leaves = isinstance(change, DeactivatePerson) or (demoted and not person.is_superuser)
        if leaves and people.leaves_too_few_admins(person):
            yield (
                "Too few admins would be left to agree to any change, until another is added "
                "on the host."
            )
