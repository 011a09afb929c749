"""Maps a provider's verified claims to a person. Only the issuer and the subject identify one."""

from collections.abc import Mapping
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from approvals.administration import changes, people, sign_ins
from approvals.administration.actors import Actor
from approvals.authority import locks
from approvals.event_types import GatewayEvent
from approvals.models import CompanyIdentity
from approvals.site.company.configuration import Provider
from effects import seam
from effects.contracts import check_name
from effects.errors import InvalidInput, Refused

ACTOR = "company sign-in"


def sync_person(provider: Provider, claims: Mapping[str, Any]) -> User:
    """Find or add the person, and give them the roles and groups that the provider says."""
    subject = check_name(claims["sub"], "sub")
    held = _groups(claims, provider.groups_claim)
    grants = [grant for name, grant in provider.grants.items() if name in held]
    roles = {role for grant in grants for role in grant.roles}
    groups = {group for grant in grants for group in grant.groups}
    email = _email(claims)

    with seam.commit("company_sign_in"):
        locks.to_change_policy_or_people()
        person = _linked_person(provider.issuer, subject)
        if person is None and grants:
            person = _add(claims.get("preferred_username") or email or subject, subject)
            link(person, provider.issuer, subject, actor=ACTOR)
        if person:
            people.set_membership(person, roles=roles, groups=groups, email=email, actor=ACTOR)
    # After the commit, so that someone who has left every group has lost their roles.
    if person is None or not grants:
        raise Refused("no_group", "Your company account is in no group that has access here.")
    if not person.is_active:
        raise Refused("deactivated", "An admin has deactivated your account here.")
    return person


def claim(claims: object, path: str) -> object:
    """Find a claim by a path such as `realm_access.roles`. A claim's own name may hold dots too."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    inner = (
        claim(value, path.removeprefix(f"{name}."))
        for name, value in claims.items()
        if path.startswith(f"{name}.")
    )
    return next((found for found in inner if found is not None), None)


def link(person: User, issuer: str, subject: str, *, actor: Actor) -> None:
    """Let this identity, and no other, sign in as the person."""
    check_name(subject, "subject")
    with changes.begin(person, actor) as change:
        if (holder := _linked_person(issuer, subject)) == person:
            return
        if holder:
            raise Refused("identity_taken", f"That identity belongs to {holder.get_username()}.")
        _, is_first = CompanyIdentity.objects.update_or_create(
            person=person, defaults={"issuer": issuer, "subject": subject}
        )
        if not is_first:
            sign_ins.end_all(person)  # The former identity may be signed in.
        change.record(GatewayEvent.COMPANY_IDENTITY_LINKED, issuer=issuer, subject=subject)


def _groups(claims: Mapping[str, Any], path: str) -> list[object]:
    held = claim(claims, path)
    # For someone in too many groups, Microsoft Entra sends one of these in place of the list.
    left_out = claim(claims, f"_claim_names.{path}") or (
        path == "groups" and claims.get("hasgroups")
    )
    if held is None and left_out:
        raise Refused(
            "groups_left_out",
            "Your company's provider left out your groups, as it does for someone who is in very "
            "many. Your roles here are unchanged. Ask an admin to have it send only the groups "
            "that are assigned to this application.",
        )
    return held if isinstance(held, list) else [held]


def _email(claims: Mapping[str, Any]) -> str | None:
    email = claims.get("email")
    if not isinstance(email, str) or claims.get("email_verified") in (False, "false"):
        return None
    try:
        if email:  # An empty one removes the address.
            validate_email(email)
    except ValidationError:
        return None
    return email


def _linked_person(issuer: str, subject: str) -> User | None:
    identity = CompanyIdentity.objects.filter(issuer=issuer, subject=subject).first()
    return identity.person if identity else None


def _add(name: str, subject: str) -> User:
    try:
        return people.add(name, actor=ACTOR)
    except InvalidInput as error:
        raise Refused(
            "bad_name",
            f"Your name at the provider cannot be a username here ({error}). "
            f"Ask an admin to add you, and to link your company identity, {subject}.",
        ) from None
    except Refused as refusal:
        # Not a second account under another name, which could approve the first one's plans.
        advice = f"If that is you, ask an admin to link it to your company identity, {subject}."
        raise Refused(refusal.code, f"{refusal} {advice}") from None
