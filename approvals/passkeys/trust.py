"""Verifying stored passkeys and signed approvals, because rows can be forged.

A person signs an approval, and the installation signs ("seals") a passkey. That shows that a row is
genuine. Only the history shows that it has not been copied, or put back after it was removed.
"""

from collections.abc import Iterator

from django.contrib.auth.models import User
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

_CHANGES = (
    GatewayEvent.PASSKEY_ENROLLED,
    GatewayEvent.PASSKEY_REMOVED,
    GatewayEvent.PASSKEYS_RESET,
)
_REVOCATIONS = (GatewayEvent.APPROVAL_REVOKED, GatewayEvent.APPROVAL_VOIDED)
_ENDINGS = (Status.DECLINED, Status.WITHDRAWN, Status.SUPERSEDED, Status.DENIED, Status.EXPIRED)


def changes_of(person: User) -> Iterator[Event]:
    """Yield the events that added or removed the person's passkeys, newest first."""
    name = person.get_username()
    found = history.of_person(name).filter(type__in=_CHANGES)
    return (event for event in found if event.data.get("person") == name)


def enrolment_of(passkey: Passkey, person: User) -> Enrolment:
    name = person.get_username()
    return Enrolment(name, passkey.credential_id, passkey.public_key, passkey.rp_id)


def usable(person: User) -> list[Passkey]:
    """Return the passkeys with which this person can sign now."""
    rows = Passkey.objects.filter(person=person, removed_at=None, rp_id=address.rp_id())
    if not (passkeys := list(rows.order_by("id"))):
        return []
    try:
        key = signing_key.public_key()
    except ImproperlyConfigured:
        return []
    removed = {key for event in changes_of(person) for key in event.data.get("credential_ids", ())}
    return [
        passkey
        for passkey in passkeys
        if passkey.credential_id not in removed
        and enrolment_of(passkey, person).is_sealed(key, passkey.seal)
    ]


def verify(signature: Signature, person: User, expected: Statement) -> tuple[Passkey, int]:
    """Return the passkey that made the signature, and its counter. Raises `BadSignature`."""
    for passkey in usable(person):
        if isinstance(signature, dict) and passkey.credential_id == signature.get("credential_id"):
            enrolment = enrolment_of(passkey, person)
            count = signatures.check(signature, enrolment, expected, origin=address.origin())
            return passkey, count
    raise BadSignature("That passkey has been removed, or was never enrolled for this person.")


def signature_refusal(approval: Approval, plan: Plan, *, required: bool) -> Refused | None:
    """Return a refusal if the approval's signature is invalid, or is required and missing."""
    if required or approval.signature is not None:
        try:
            verify_approval(approval, plan)
        except BadSignature as error:
            who = approval.person.get_username()
            return Refused("approval_missing", f"The approval by {who} does not count. {error}")
    return None


def verify_approval(approval: Approval, plan: Plan) -> None:
    """Raise `BadSignature` unless its person signed this very approval, and it is still valid."""
    if approval.signature is None:
        raise BadSignature("It was not signed with a passkey.")
    expected = signatures.decision(
        "approve",
        operation=plan.id,
        digest=plan.digest,
        person=approval.person.get_username(),
        expires_at=events.timestamp(approval.expires_at),
        stage=approval.stage,
    )
    verify(approval.signature, approval.person, expected)

    types = (GatewayEvent.APPROVAL_GIVEN, *_REVOCATIONS, *_ENDINGS)
    recorded = list(events.history(plan.stream).filter(type__in=types))
    # Match by nonce, because an ECDSA signature can be altered into another that is also valid.
    nonce = canonical.encode(approval.signature["statement"]["nonce"])
    given = [e for e in recorded if e.type == GatewayEvent.APPROVAL_GIVEN and nonce in e.body]
    if len(given) != 1 or not _matches(given[0], approval):
        raise BadSignature("Its signature belongs to another approval.")
    for event in recorded:
        revokes = event.type in _REVOCATIONS
        if event.type in _ENDINGS or (revokes and event.data.get("approval") == approval.id):
            raise BadSignature("The history shows that it was taken back, or that the plan ended.")


def _matches(event: Event, approval: Approval) -> bool:
    data = event.data
    return (
        data.get("approval") == approval.id
        and data.get("signature") == approval.signature
        and data.get("groups") == approval.groups
        and data.get("hold_until") == events.timestamp(approval.hold_until)
        and data.get("on_behalf_of", event.actor) == approval.seat.get_username()
    )
