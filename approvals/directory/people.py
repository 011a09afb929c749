"""People, their roles and their groups. Every change is an event with its actor."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from django.contrib.auth import get_user_model, password_validation
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from approvals.authority import locks
from effects import canonical, events, seam
from effects.contracts import check_name
from effects.errors import InvalidInput, NotFound, Refused
from effects.roles import Role

if TYPE_CHECKING:
    from django.contrib.auth.models import User

STREAM = "people"
MAX_GROUP_CHARACTERS = 64


@dataclass(frozen=True)
class Entry:
    """A person as they are listed."""

    person: "User"
    name: str
    email: str
    roles: list[Role]
    groups: list[str]


def everyone() -> QuerySet["User"]:
    model = get_user_model()
    return model._default_manager.order_by(model.USERNAME_FIELD).prefetch_related("groups")


def entries(people: Iterable["User"]) -> list[Entry]:
    found = []
    for person in people:
        names = {group.name for group in person.groups.all()}
        roles = [role for role in Role if role.group_name in names]
        groups = sorted(name for name in names if ":" not in name)
        email = getattr(person, person.get_email_field_name(), "")
        found.append(Entry(person, person.get_username(), email, roles, groups))
    return found


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def find(name: str) -> "User":
    model = get_user_model()
    try:
        return model._default_manager.get_by_natural_key(canonical.storable(name))
    except model.DoesNotExist:
        raise NotFound(f"There is no person named {name}.") from None


def add(
    name: str,
    *,
    roles: Collection[Role] = (),
    groups: Collection[str] = (),
    email: str = "",
    password: str | None = None,
    actor: str,
) -> "User":
    """Without a password, the person can be an agent's subject but cannot sign in."""
    model = get_user_model()
    name = model.normalize_username(check_name(name, "name"))
    person = model(**{model.get_email_field_name(): email, model.USERNAME_FIELD: name})
    try:
        model._meta.get_field(model.USERNAME_FIELD).clean(name, person)  # type: ignore[union-attr]
    except ValidationError as error:
        raise InvalidInput(error.messages[0], "name") from None
    _set_password(person, password)
    with seam.commit("add_person"):
        locks.to_change_policy_or_people()
        if model._default_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": name}).exists():
            raise Refused("name_taken", f"There is already a person named {name}.")
        person.save()
        _write_membership(person, roles, groups, "person_added", actor)
    return person


def set_membership(
    person: "User", *, roles: Collection[Role], groups: Collection[str], actor: str
) -> None:
    with seam.commit("change_person"):
        locks.to_change_policy_or_people()
        _write_membership(person, roles, groups, "membership_changed", actor)


def set_password(person: "User", password: str, *, actor: str) -> None:
    _set_password(person, password)
    with seam.commit("change_person"):
        person.save(update_fields=["password"])
        events.append(STREAM, "password_set", seam.now(), actor=actor, person=person.get_username())


def _set_password(person: "User", password: str | None) -> None:
    if password is not None:
        try:
            password_validation.validate_password(password, person)
        except ValidationError as error:
            raise InvalidInput(" ".join(error.messages), "password") from None
    person.set_password(password)


def _write_membership(
    person: "User", roles: Collection[Role], groups: Collection[str], event_type: str, actor: str
) -> None:
    for group in groups:
        if ":" in check_name(group, "group") or len(group) > MAX_GROUP_CHARACTERS:
            raise InvalidInput(
                f"must have no colon, and at most {MAX_GROUP_CHARACTERS} characters", "group"
            )
    names = {*groups, *(Role(role).group_name for role in roles)}
    person.groups.set([Group.objects.get_or_create(name=name)[0] for name in sorted(names)])
    # These roles may inspect the ledger in Django's admin.
    person.is_staff = person.is_superuser or bool(set(roles) - {Role.APPROVER})
    person.save(update_fields=["is_staff"])
    events.append(
        STREAM,
        event_type,
        seam.now(),
        actor=actor,
        person=person.get_username(),
        roles=sorted(set(roles)),
        groups=sorted(set(groups)),
    )
