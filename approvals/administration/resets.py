"""Resets that go to their owner by mail, so that no admin learns how to sign in as another.

A link is signed, and is stored only in the outbox until it is delivered. It lapses when it is used,
when the person's password or address changes, and after Django's `PASSWORD_RESET_TIMEOUT`.
"""

from enum import StrEnum
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db.models import QuerySet
from django.urls import reverse

from approvals import conf, history
from approvals.administration import changes, enrolments, people
from approvals.administration.actors import Actor
from approvals.administration.changes import Change
from approvals.event_types import GatewayEvent
from approvals.models import CompanyIdentity
from approvals.notifications import outbox
from effects.errors import Refused
from effects.text import counted

ON_THE_HOST = "Someone with access to the host can do it there, with `counterfoil person`."
_ENDS_A_LINK = (
    GatewayEvent.EMAIL_CHANGED,
    GatewayEvent.PERSON_DEACTIVATED,
    GatewayEvent.PASSKEYS_RESET,
    GatewayEvent.PASSKEY_ENROLLED,
)


class Reset(StrEnum):
    PASSWORD = "password"
    PASSKEYS = "passkeys"


class _Tokens(PasswordResetTokenGenerator):
    def __init__(self, reset: Reset) -> None:
        super().__init__()
        self.key_salt = f"counterfoil.reset.{reset}"

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        ended = history.of_person(user.get_username()).filter(type__in=_ENDS_A_LINK)
        state = (user.pk, user.password, outbox.address_of(user), history.position(ended))
        return repr((*state, timestamp))


def obstacle(person: User) -> str:
    """Say why no link can be sent to the person, or return "" if one can."""
    if not conf.settings.SENDS_MAIL:
        return "No mail is set up, so no link can be sent."
    if not outbox.address_of(person):
        return "They are deactivated or have no e-mail address, so no link can be sent."
    return ""


def owners_of(address: str) -> QuerySet[User]:
    everyone = people.everyone()
    return everyone.filter(**{f"{everyone.model.get_email_field_name()}__iexact": address})


def offer_password(person: User, *, actor: Actor, seen: int | None = None) -> None:
    """Mail a link with which to choose a password. Until it is used, the present one works."""
    with changes.begin(person, actor, seen, at_once=True) as change:
        if why := obstacle(person):
            raise Refused("no_mail", f"{why} {ON_THE_HOST}")
        linked = CompanyIdentity.objects.filter(person=person).exists()
        if linked and not person.has_usable_password():
            raise Refused("company_sign_in", "They use the company's sign-in, and no password.")
        _send(change, Reset.PASSWORD, "Choose your password", "choose a password")


def offer_passkeys(person: User, *, actor: Actor, seen: int | None = None) -> bool:
    """Remove the passkeys, and mail the link that allows a new one. False if none can be sent."""
    with changes.begin(person, actor, seen, at_once=True) as change:
        if actor == person:
            raise Refused("own_passkeys", "Another admin must reset your passkeys.")
        enrolments.remove_all(change)
        if obstacle(person):
            return False
        _send(change, Reset.PASSKEYS, "Your passkeys were removed", "add a passkey again")
    return True


def holds(person: User, reset: Reset, token: str) -> bool:
    return person.is_active and _Tokens(reset).check_token(person, token)


def use(person: User, reset: Reset, token: str, password: str = "") -> None:
    """Follow a link, which then no longer holds."""
    # Read first, so that any change after the link is checked gets this refused.
    seen = history.position(history.of_person(name := person.get_username()))
    person.refresh_from_db()
    if not holds(person, reset, token):
        raise Refused("link_lapsed", "This link has been used, or has lapsed.")
    if reset is Reset.PASSWORD:
        people.set_password(person, password, actor=name, seen=seen)
    else:
        enrolments.reset(person, actor=name, seen=seen)


def _send(change: Change, reset: Reset, subject: str, purpose: str) -> None:
    person = change.person
    change.record(GatewayEvent.RESET_SENT, what=reset.value)
    # In the query, which the site's log leaves out.
    query = urlencode({"person": person.pk, "token": _Tokens(reset).make_token(person)})
    link = f"{conf.settings.URL}{reverse(f'approvals:reset_{reset}')}?{query}"
    hours = counted(settings.PASSWORD_RESET_TIMEOUT // 3600, "hour")
    text = (
        f"{change.author.name} asked that you {purpose} for the account {person.get_username()}. "
        f"This link works once, within {hours}:\n\n{link}\n\n"
        "Pass it to nobody, not even an admin. If you did not expect it, tell the other admins."
    )
    outbox.queue_mail(person, subject, text)
