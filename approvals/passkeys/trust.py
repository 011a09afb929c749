"""Whether a stored passkey or signature can be believed, given that rows can be forged.

A seal or a signature shows that a row is genuine. Only the history, to which the database allows
nothing but additions, shows that it has not been copied or brought back.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from django.core.exceptions import ImproperlyConfigured

from approvals import history, signing_key
from approvals.event_types import GatewayEvent
from approvals.models import Approval, Passkey, Plan
from approvals.passkeys import address, signatures
from approvals.passkeys.signatures import BadSignature, Enrolment, Signature, Statement
from approvals.statuses import Status
from effects import canonical, events
from effects.errors import Refused
from effects.models import Event

if TYPE_CHECKING:
    from django.contrib.auth.models import User

_CHANGES = (
    GatewayEvent.PASSKEY_ENROLLED,
    GatewayEvent.PASSKEY_REMOVED,
    GatewayEvent.PASSKEYS_RESET,
)
_ENDINGS = (Status.DECLINED, Status.WITHDRAWN, Status.SUPERSEDED, Status.DENIED, Status.EXPIRED)


def changes_of(person: "User") -> Iterator[Event]:
    """What has happened to the person's passkeys, newest first."""
    name = person.get_username()
    found = history.of_person(name).filter(type__in=_CHANGES)
    return (event for event in found if event.data.get("person") == name)


def enrolment_of(passkey: Passkey, person: "User") -> Enrolment:
    return Enrolment(
        person.get_username(), passkey.credential_id, passkey.public_key, passkey.rp_id
    )


def usable(person: "User") -> list[Passkey]:
    """The passkeys with which this person can sign now."""
    rows = Passkey.objects.filter(person=person, removed_at=None, rp_id=address.rp_id())
    if not (passkeys := list(rows.order_by("id"))):
        return []
    try:
        key = signing_key.public_key()
    except ImproperlyConfigured:
        return []
    ended = {each for event in changes_of(person) for each in event.data.get("credential_ids", ())}
    return [
        passkey
        for passkey in passkeys
        if passkey.credential_id not in ended
        and enrolment_of(passkey, person).is_sealed(key, passkey.seal)
    ]


def verify(signature: Signature, person: "User", expected: Statement) -> tuple[Passkey, int]:
    """The passkey that made the signature, and its counter. Raises `BadSignature`."""
    for passkey in usable(person):
        if isinstance(signature, dict) and passkey.credential_id == signature.get("credential_id"):
            enrolment = enrolment_of(passkey, person)
            return passkey, signatures.check(
                signature, enrolment, expected, origin=address.origin()
            )
    raise BadSignature("That passkey has been removed, or was never enrolled for this person.")


def bad_signature(approval: Approval, plan: Plan, *, demanded: bool) -> Refused | None:
    """Object to an approval whose signature is demanded, or was given unasked, and fails."""
    if demanded or approval.signature is not None:
        try:
            verify_approval(approval, plan)
        except BadSignature as error:
            who = approval.person.get_username()
            return Refused("approval_missing", f"The approval by {who} does not count. {error}")
    return None


def verify_approval(approval: Approval, plan: Plan) -> None:
    """Raise `BadSignature` unless its person signed this very approval, and it still stands."""
    if approval.signature is None:
        raise BadSignature("It was not signed with a passkey.")
    expected = signatures.decision(
        "approve",
        operation=plan.id,
        digest=plan.digest,
        person=approval.person.get_username(),
        expires_at=events.timestamp(approval.expires_at),
    )
    verify(approval.signature, approval.person, expected)

    told = list(
        events.history(plan.stream).filter(
            type__in=(GatewayEvent.APPROVAL_GIVEN, GatewayEvent.APPROVAL_REVOKED, *_ENDINGS)
        )
    )
    # By nonce, because an ECDSA signature can be rewritten into another that also holds.
    nonce = canonical.encode(approval.signature["statement"]["nonce"])
    given = [
        each for each in told if each.type == GatewayEvent.APPROVAL_GIVEN and nonce in each.body
    ]
    if len(given) != 1 or not _tells_of(given[0], approval):
        raise BadSignature("Its signature belongs to another approval.")
    for event in told:
        revoked = (
            event.type == GatewayEvent.APPROVAL_REVOKED
            and event.data.get("approval") == approval.id
        )
        if revoked or event.type in _ENDINGS:
            raise BadSignature("The history shows that it was taken back, or that the plan ended.")


def _tells_of(event: Event, approval: Approval) -> bool:
    data = event.data
    return (
        data.get("approval") == approval.id
        and data.get("signature") == approval.signature
        and data.get("hold_until") == events.timestamp(approval.hold_until)
        and data.get("on_behalf_of", event.actor) == approval.seat.get_username()
    )
