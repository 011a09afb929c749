"""Adding and changing people, their roles and their groups. Each change writes an event."""

import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from django.contrib.auth import get_user_model, password_validation
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet

from approvals.administration import actors, changes, sign_ins
from approvals.administration.actors import Actor
from approvals.administration.changes import Change
from approvals.authority import admins
from approvals.event_types import GatewayEvent
from effects import canonical
from effects.contracts import check_name
from effects.errors import InvalidInput, NotFound, Refused
from effects.web.roles import Role

MAX_GROUP_CHARACTERS = 64
MAX_EMAIL_CHARACTERS = 254
# These roles may inspect the ledger in Django's admin.
_STAFF = frozenset(Role) - {Role.APPROVER}


@dataclass(frozen=True)
class Entry:
    """A row of the list of people."""

    person: User
    name: str
    email: str
    roles: list[Role]
    groups: list[str]


def everyone() -> QuerySet[User]:
    model = get_user_model()
    return model._default_manager.order_by(model.USERNAME_FIELD).prefetch_related("groups")


def entry(person: User) -> Entry:
    names = {group.name for group in person.groups.all()}
    roles = [role for role in Role if role.group_name in names]
    groups = sorted(name for name in names if ":" not in name)
    email = getattr(person, person.get_email_field_name(), "")
    return Entry(person, person.get_username(), email, roles, groups)


def groups_in_use() -> list[str]:
    names = get_user_model()._default_manager.values_list("groups__name", flat=True).distinct()
    return sorted(name for name in names if name and ":" not in name)


def find(name: str) -> User:
    model = get_user_model()
    try:
        key = model.normalize_username(canonical.storable(name))
        return model._default_manager.get_by_natural_key(key)
    except model.DoesNotExist:
        raise NotFound(f"There is no person named {name}.") from None


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def add(
    name: str,
    *,
    roles: Collection[Role] = (),
    groups: Collection[str] = (),
    email: str = "",
    password: str | None = None,
    actor: Actor,
) -> User:
    """Add a person. Without a password they can be an agent's subject, but cannot sign in."""
    model = get_user_model()
    name = model.normalize_username(check_name(name, "name"))
    person = model(**{model.USERNAME_FIELD: name})
    _check_username(person)
    person.password = _hashed(person, password)
    with changes.begin(person, actor) as change:
        if model._default_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": name}).exists():
            raise Refused("name_taken", f"There is already a person named {name}.")
        person.save()
        _write_membership(change, roles, groups, GatewayEvent.PERSON_ADDED)
        _write_email(change, email)
        if roles:
            change.review_plans()
    return person


def set_membership(
    person: User,
    *,
    roles: Collection[Role],
    groups: Collection[str],
    email: str | None = None,
    actor: Actor,
    seen: int | None = None,
) -> None:
    """Replace the roles and groups and, if one is given, the e-mail address."""
    with changes.begin(person, actor, seen) as change:
        before = entry(person)
        if (set(roles), set(groups)) != (set(before.roles), set(before.groups)):
            change.review_approvals()  # They may have lost a group outside Counterfoil.
            _write_membership(change, roles, groups, GatewayEvent.MEMBERSHIP_CHANGED)
            change.review_plans()
        if email is not None:
            _write_email(change, email)


def set_password(person: User, password: str, *, actor: Actor, seen: int | None = None) -> None:
    """Set the password, which also ends the person's sessions and any lock-out."""
    hashed = _hashed(person, password)  # Slow by design, so not under the lock.
    with changes.begin(person, actor, seen) as change:
        change.refuse_takeover()
        person.password = hashed
        person.save(update_fields=["password"])
        sign_ins.lift_lock_out(person)
        change.record(GatewayEvent.PASSWORD_SET)


def set_active(person: User, active: bool, *, actor: Actor, seen: int | None = None) -> None:
    """Someone deactivated cannot sign in, their approvals do not count, and their agents stop."""
    with changes.begin(person, actor, seen, at_once=not active) as change:
        if not active and leaves_too_few_admins(person):
            actors.check(actor)
        if person.is_active != active:
            change.review_approvals()  # They may have been deactivated outside Counterfoil.
            person.is_active = active
            person.save(update_fields=["is_active"])
            # On reactivation too, since a host project's own pages may have deactivated them.
            sign_ins.end_all(person)
            sign_ins.lift_lock_out(person)
            event = GatewayEvent.PERSON_REACTIVATED if active else GatewayEvent.PERSON_DEACTIVATED
            change.record(event)
            change.review_plans()


def leaves_too_few_admins(person: User) -> bool:
    """Say whether the person is an admin without whom the others could not agree to a change."""
    others = [admin for admin in admins.able_to_sign_in() if admin.pk != person.pk]
    is_admin = admins.active().filter(pk=person.pk).exists()
    return is_admin and len(others) < (admins.quorum() or 0)


def _check_username(person: User) -> None:
    """Apply the user model's rules. Django's own is widened for the names that providers give."""
    name, field = person.get_username(), person._meta.get_field(person.USERNAME_FIELD)
    for validator in field.validators:  # type: ignore[union-attr]
        if type(validator) is UnicodeUsernameValidator:
            if not re.fullmatch(r"[\w.@+'|-]+", name):
                raise InvalidInput("may hold only letters, digits and @ . + - _ ' |", "name")
            continue
        try:
            validator(name)
        except ValidationError as error:
            raise InvalidInput(error.messages[0], "name") from None


def _hashed(person: User, password: str | None) -> str:
    if password is not None:
        if canonical.storable(password) != password:
            raise InvalidInput("holds a NUL or a broken character", "password")
        try:
            password_validation.validate_password(password, person)
        except ValidationError as error:
            raise InvalidInput(" ".join(error.messages), "password") from None
    return make_password(password)


def _write_email(change: Change, email: str) -> None:
    person, email = change.person, email.strip()
    if email == entry(person).email:
        return
    change.refuse_takeover()
    if email:
        try:
            validate_email(check_name(email, "email"))
        except ValidationError:
            raise InvalidInput("must be one address, such as name@example.com", "email") from None
        if len(email) > MAX_EMAIL_CHARACTERS:
            raise InvalidInput(f"is longer than {MAX_EMAIL_CHARACTERS} characters", "email")
    setattr(person, person.get_email_field_name(), email)
    person.save(update_fields=[person.get_email_field_name()])
    change.record(GatewayEvent.EMAIL_CHANGED, email=email)


def _write_membership(
    change: Change, roles: Collection[Role], groups: Collection[str], event_type: GatewayEvent
) -> None:
    person, before = change.person, entry(change.person)
    roles = {Role(role) for role in roles}
    groups = {name if name in before.groups else _group_name(name) for name in groups}
    # In a host project a group may carry Django permissions, which are not an admin's to hand out.
    powerful = Group.objects.filter(name__in=groups - set(before.groups), permissions__isnull=False)
    if not change.author.unrestricted and (group := powerful.first()):
        raise Refused(
            "superuser", f"The group {group} carries permissions. Only a superuser may add to it."
        )
    names = {*groups, *(role.group_name for role in roles)}
    gone = {*before.groups, *(role.group_name for role in before.roles)} - names
    person.groups.remove(*Group.objects.filter(name__in=gone))
    person.groups.add(*(Group.objects.get_or_create(name=name)[0] for name in sorted(names)))
    if not _STAFF.isdisjoint([*roles, *before.roles]):  # Otherwise the host project decides.
        person.is_staff = person.is_superuser or not _STAFF.isdisjoint(roles)
        person.save(update_fields=["is_staff"])
    change.record(event_type, roles=sorted(roles), groups=sorted(groups))


def _group_name(typed: str) -> str:
    name = check_name(typed, "group").strip()
    if ":" in name or "," in name or len(name) > MAX_GROUP_CHARACTERS:
        raise InvalidInput(
            f"must have no colon or comma, and at most {MAX_GROUP_CHARACTERS} characters", "group"
        )
    return name
