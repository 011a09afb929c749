"""Adding, renaming and removing passkeys. Each is an event, of which the person is told."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from django.db.models import QuerySet
from webauthn import generate_registration_options, verify_registration_response
from webauthn.helpers import base64url_to_bytes, bytes_to_base64url, options_to_json_dict
from webauthn.helpers.structs import (
    AuthenticatorSelectionCriteria,
    ResidentKeyRequirement,
    UserVerificationRequirement,
)

from approvals import conf, signing_key
from approvals.administration import changes
from approvals.administration.changes import Actor, Change
from approvals.event_types import GatewayEvent
from approvals.models import Nonce, Passkey
from approvals.notifications import outbox
from approvals.passkeys import address, signatures, signing, trust
from approvals.passkeys.signatures import BadSignature, Statement
from approvals.passkeys.signing import Options
from effects import seam
from effects.contracts import check_name
from effects.errors import InvalidInput, Refused

if TYPE_CHECKING:
    from django.contrib.auth.models import User

MAX_NAME_CHARACTERS = 64
MAX_CREDENTIAL_BYTES = 1023

#: How someone with no passkey yet has just shown again who they are.
FirstProof = Literal["password", "company_sign_in"]


def of(person: "User") -> QuerySet[Passkey]:
    return Passkey.objects.filter(person=person, removed_at=None).order_by("id")


def is_first(person: "User") -> bool:
    """Whether they have enrolled none, ever or since a reset. Removing the last does not count."""
    latest = next(trust.changes_of(person), None)
    return (latest is None or latest.type == GatewayEvent.PASSKEYS_RESET) and not of(
        person
    ).exists()


def ask_to_add(person: "User") -> Options:
    return signing.ask(person, [_adding(person)])


def ask_to_remove(person: "User", passkey: Passkey) -> Options:
    return signing.ask(person, [_removing(person, passkey)])


def begin_first(person: "User", name: str, proof: FirstProof) -> Options:
    """The caller has checked the proof."""
    _require_first(person)
    return _begin(person, _name(name), {"proof": proof})


def begin_another(person: "User", name: str, assertion: str) -> Options:
    name = _name(name)
    with seam.commit("vouch_for_passkey"):
        _, voucher = signing.accept(person, assertion, _adding(person), seam.now())
    return _begin(person, name, {"proof": "passkey", "vouched_by": voucher.credential_id})


def finish(person: "User", answer: str) -> Passkey:
    """Enrol the credential that the browser made from the options of a `begin_` function."""
    credential, client = signing.read(answer)
    with changes.to(person, person.get_username()) as change:
        nonce = signing.consume(person, client["challenge"], {"purpose": "enrol"}, change.now)
        terms = nonce.statement
        # A rival enrolment or a removal may have come since the proof.
        if terms["proof"] != "passkey":
            _require_first(person)
        elif terms["vouched_by"] not in {each.credential_id for each in trust.usable(person)}:
            raise Refused("passkey_removed", "The passkey that allowed this has been removed.")
        passkey = _verified(credential, nonce)
        if Passkey.objects.filter(credential_id=passkey.credential_id).exists():
            raise Refused("passkey_known", "That passkey has been enrolled before. Make a new one.")
        enrolment = trust.enrolment_of(passkey, person)
        passkey.seal = signing_key.sign(signatures.SEAL_PURPOSE, enrolment.text)
        passkey.created_at = change.now
        passkey.save()
        change.note(
            GatewayEvent.PASSKEY_ENROLLED,
            **vars(enrolment),
            name=passkey.name,
            seal=passkey.seal,
            key=signing_key.public_key(),
            proof=terms["proof"],
            vouched_by=terms.get("vouched_by"),
        )
        _tell(person, "A passkey was added", f"The passkey “{passkey.name}” was added.")
    return passkey


def rename(person: "User", passkey: Passkey, name: str) -> None:
    name = _name(name)
    with changes.to(person, person.get_username()) as change:
        passkey = _present(person, passkey)
        if name != passkey.name:
            of(person).filter(id=passkey.id).update(name=name)
            change.note(
                GatewayEvent.PASSKEY_RENAMED, credential_id=passkey.credential_id, name=name
            )
            words = f"The passkey “{passkey.name}” is now called “{name}”."
            _tell(person, "A passkey was renamed", words)


def remove(person: "User", passkey: Passkey, assertion: str) -> None:
    """Any of the person's passkeys may sign for it, this one included."""
    with changes.to(person, person.get_username()) as change:
        passkey = _present(person, passkey)
        signing.accept(person, assertion, _removing(person, passkey), change.now)
        _end(change, GatewayEvent.PASSKEY_REMOVED, [passkey])
        _tell(person, "A passkey was removed", f"The passkey “{passkey.name}” was removed.")


def reset(person: "User", *, actor: Actor, seen: int | None = None) -> None:
    """Remove them all, and let the person start again as if they had never had one."""
    with changes.to(person, actor, seen) as change:
        if actor == person:
            raise Refused("own_passkeys", "Another admin must reset your passkeys.")
        _end(change, GatewayEvent.PASSKEYS_RESET, list(of(person)))
        words = f"{change.actor} reset your passkeys. You can now add a new one."
        _tell(person, "Your passkeys were reset", words)


def _present(person: "User", passkey: Passkey) -> Passkey:
    if present := of(person).filter(id=passkey.id).first():
        return present
    raise Refused("passkey_removed", "That passkey has been removed.")


def _adding(person: "User") -> Statement:
    return {"purpose": "add_passkey", "person": person.get_username()}


def _removing(person: "User", passkey: Passkey) -> Statement:
    return _adding(person) | {"purpose": "remove_passkey", "passkey": passkey.credential_id}


def _name(typed: str) -> str:
    name = check_name(typed.strip(), "name")
    if len(name) > MAX_NAME_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_NAME_CHARACTERS} characters", "name")
    return name


def _require_first(person: "User") -> None:
    if not is_first(person):
        raise Refused(
            "passkey_required", "Adding a passkey now needs one of yours, or an admin's reset."
        )


def _begin(person: "User", name: str, proof: Statement) -> Options:
    address.require()
    handle = f"{conf.settings.INSTALLATION_ID}/{person.pk}"
    options = generate_registration_options(
        rp_id=address.rp_id(),
        rp_name="Counterfoil",
        user_name=person.get_username(),
        user_id=hashlib.sha256(handle.encode()).digest(),
        challenge=signing.issue(person, [{"purpose": "enrol", "name": name, **proof}]),
        timeout=signing.NONCE_SECONDS * 1000,
        authenticator_selection=AuthenticatorSelectionCriteria(
            resident_key=ResidentKeyRequirement.PREFERRED,
            user_verification=UserVerificationRequirement.REQUIRED,
        ),
        exclude_credentials=signing.descriptors(trust.usable(person)),
    )
    return options_to_json_dict(options)


def _verified(credential: dict[str, object], nonce: Nonce) -> Passkey:
    try:
        made = verify_registration_response(
            credential=credential,
            expected_challenge=base64url_to_bytes(nonce.challenge),
            expected_rp_id=address.rp_id(),
            expected_origin=address.origin(),
            require_user_verification=True,
        )
    except Exception as error:  # The parsers of JSON, CBOR and keys each raise errors of their own.
        raise BadSignature(
            f"That passkey cannot be accepted. It must be made at {address.origin()}, and ask "
            "for a PIN, a fingerprint or a face."
        ) from error
    if len(made.credential_id) > MAX_CREDENTIAL_BYTES:
        raise BadSignature("That passkey cannot be accepted: its ID is too long.")
    return Passkey(
        person_id=nonce.person_id,
        name=nonce.statement["name"],
        credential_id=bytes_to_base64url(made.credential_id),
        public_key=bytes_to_base64url(made.credential_public_key),
        rp_id=address.rp_id(),
        sign_count=made.sign_count,
    )


def _end(change: Change, event_type: GatewayEvent, passkeys: Sequence[Passkey]) -> None:
    Passkey.objects.filter(id__in=[each.id for each in passkeys]).update(removed_at=change.now)
    change.note(
        event_type,
        credential_ids=[each.credential_id for each in passkeys],
        names=[each.name for each in passkeys],
    )
    change.review_plans()


def _tell(person: "User", subject: str, words: str) -> None:
    account = f"This is about the account {person.get_username()} at {address.origin()}."
    outbox.tell(
        person, subject, f"{words}\n\n{account} If you did not expect it, tell an admin at once."
    )
