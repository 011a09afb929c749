"""Adding, renaming and removing passkeys. Each change writes an event and mails the person."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from django.contrib.auth.models import User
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
from approvals.administration.actors import Actor
from approvals.administration.changes import Change
from approvals.event_types import GatewayEvent
from approvals.models import Nonce, Passkey
from approvals.notifications import outbox
from approvals.passkeys import address, signatures, signing, trust
from approvals.passkeys.signatures import BadSignature, Statement
from approvals.passkeys.signing import Options
from effects import seam
from effects.contracts import check_name
from effects.errors import InvalidInput, Refused

MAX_NAME_CHARACTERS = 64
MAX_CREDENTIAL_BYTES = 1023

#: How someone who has no passkey yet has just reauthenticated.
FirstProof = Literal["password", "company_sign_in"]


def passkeys_of(person: User) -> QuerySet[Passkey]:
    return Passkey.objects.filter(person=person, removed_at=None).order_by("id")


def is_first(person: User) -> bool:
    """Check that they have never enrolled one, or not since a reset. Removing all is no reset."""
    latest = next(trust.changes_of(person), None)
    never_enrolled = latest is None or latest.type == GatewayEvent.PASSKEYS_RESET
    return never_enrolled and not passkeys_of(person).exists()


def ask_to_add(person: User) -> Options:
    return signing.ask(person, [_add_statement(person)])


def ask_to_remove(person: User, passkey: Passkey) -> Options:
    return signing.ask(person, [_remove_statement(person, passkey)])


def begin_first(person: User, name: str, proof: FirstProof) -> Options:
    """Return the browser's options for a first passkey. The caller has checked the proof."""
    _require_first(person)
    return _begin(person, _clean_name(name), {"proof": proof})


def begin_another(person: User, name: str, assertion: str) -> Options:
    name = _clean_name(name)
    with seam.commit("vouch_for_passkey"):
        _, voucher = signing.accept(person, assertion, _add_statement(person), seam.now())
    return _begin(person, name, {"proof": "passkey", "vouched_by": voucher.credential_id})


def finish(person: User, answer: str) -> Passkey:
    """Enrol the credential that the browser made from the options of a `begin_` function."""
    credential, client = signing.read(answer)
    with changes.begin(person, person.get_username()) as change:
        nonce = signing.consume(person, client["challenge"], {"purpose": "enrol"}, change.now)
        statement = nonce.statement
        # Another enrolment, or a removal, may have happened since the proof was checked.
        if statement["proof"] != "passkey":
            _require_first(person)
        elif statement["vouched_by"] not in {each.credential_id for each in trust.usable(person)}:
            raise Refused("passkey_removed", "The passkey that allowed this has been removed.")
        passkey = _verify_registration(credential, nonce)
        if Passkey.objects.filter(credential_id=passkey.credential_id).exists():
            raise Refused("passkey_known", "That passkey has been enrolled before. Make a new one.")
        enrolment = trust.enrolment_of(passkey, person)
        passkey.seal = signing_key.sign(signatures.SEAL_PURPOSE, enrolment.text)
        passkey.created_at = change.now
        passkey.save()
        change.record(
            GatewayEvent.PASSKEY_ENROLLED,
            **vars(enrolment),
            name=passkey.name,
            seal=passkey.seal,
            key=signing_key.public_key(),
            proof=statement["proof"],
            vouched_by=statement.get("vouched_by"),
        )
        _notify(person, "A passkey was added", f"The passkey “{passkey.name}” was added.")
    return passkey


def rename(person: User, passkey: Passkey, name: str) -> None:
    name = _clean_name(name)
    with changes.begin(person, person.get_username()) as change:
        passkey = _reload(person, passkey)
        if name != passkey.name:
            passkeys_of(person).filter(id=passkey.id).update(name=name)
            data = {"credential_id": passkey.credential_id, "name": name}
            change.record(GatewayEvent.PASSKEY_RENAMED, **data)
            text = f"The passkey “{passkey.name}” is now called “{name}”."
            _notify(person, "A passkey was renamed", text)


def remove(person: User, passkey: Passkey, assertion: str) -> None:
    """Remove a passkey. Any of the person's passkeys may sign the removal, this one included."""
    with changes.begin(person, person.get_username()) as change:
        passkey = _reload(person, passkey)
        signing.accept(person, assertion, _remove_statement(person, passkey), change.now)
        _mark_removed(change, GatewayEvent.PASSKEY_REMOVED, [passkey])
        _notify(person, "A passkey was removed", f"The passkey “{passkey.name}” was removed.")


def reset(person: User, *, actor: Actor, seen: int | None = None) -> None:
    """Remove all the person's passkeys, and let them enrol again as if they had never had one."""
    with changes.begin(person, actor, seen) as change:
        if actor == person:
            raise Refused("own_passkeys", "Another admin must reset your passkeys.")
        _mark_removed(change, GatewayEvent.PASSKEYS_RESET, list(passkeys_of(person)))
        text = f"{change.author.name} reset your passkeys. You can now add a new one."
        _notify(person, "Your passkeys were reset", text)


def remove_all(change: Change) -> None:
    """Remove the person's passkeys. Unlike a reset, this lets nobody enrol a new one."""
    if passkeys := list(passkeys_of(change.person)):
        _mark_removed(change, GatewayEvent.PASSKEY_REMOVED, passkeys)


def _reload(person: User, passkey: Passkey) -> Passkey:
    if current := passkeys_of(person).filter(id=passkey.id).first():
        return current
    raise Refused("passkey_removed", "That passkey has been removed.")


def _add_statement(person: User) -> Statement:
    return {"purpose": "add_passkey", "person": person.get_username()}


def _remove_statement(person: User, passkey: Passkey) -> Statement:
    return _add_statement(person) | {"purpose": "remove_passkey", "passkey": passkey.credential_id}


def _clean_name(typed: str) -> str:
    name = check_name(typed.strip(), "name")
    if len(name) > MAX_NAME_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_NAME_CHARACTERS} characters", "name")
    return name


def _require_first(person: User) -> None:
    if not is_first(person):
        raise Refused(
            "passkey_required", "Adding a passkey now needs one of yours, or an admin's reset."
        )


def _begin(person: User, name: str, proof: Statement) -> Options:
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


def _verify_registration(credential: dict[str, object], nonce: Nonce) -> Passkey:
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


def _mark_removed(change: Change, event_type: GatewayEvent, passkeys: Sequence[Passkey]) -> None:
    Passkey.objects.filter(id__in=[each.id for each in passkeys]).update(removed_at=change.now)
    change.record(
        event_type,
        credential_ids=[each.credential_id for each in passkeys],
        names=[each.name for each in passkeys],
    )
    change.review_plans()


def _notify(person: User, subject: str, text: str) -> None:
    account = f"This is about the account {person.get_username()} at {address.origin()}."
    advice = "If you did not expect it, tell an admin at once."
    outbox.queue_mail(person, subject, f"{text}\n\n{account} {advice}")
