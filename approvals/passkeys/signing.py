"""Issuing a challenge for a browser to sign, and accepting the signature only once."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest
from webauthn import base64url_to_bytes, generate_authentication_options
from webauthn.helpers import bytes_to_base64url, options_to_json_dict
from webauthn.helpers.structs import PublicKeyCredentialDescriptor, UserVerificationRequirement

from approvals.models import Nonce, Passkey
from approvals.passkeys import address, signatures, trust
from approvals.passkeys.signatures import BadSignature, Signature, Statement
from effects import canonical, seam
from effects.errors import Refused

# Long enough to fetch a key from another room, or to pair a phone.
NONCE_SECONDS = 300
# Many times what any authenticator sends. A signature is stored for ever, so it needs a limit.
MAX_ANSWER_CHARACTERS = 16_384

Options = dict[str, Any]  # As `PublicKeyCredential` parses them from JSON.


@dataclass(frozen=True)
class Offer:
    """Whether a decision form must, and can, ask for a signature."""

    required: bool
    enrolled: bool
    obstacle: str
    origin: str

    @property
    def possible(self) -> bool:
        return self.enrolled and not self.obstacle

    @property
    def allows_approval(self) -> bool:
        return self.possible or not self.required


def offer(request: HttpRequest, person: User, *, required: bool) -> Offer:
    return Offer(required, bool(trust.usable(person)), address.obstacle(request), address.origin())


def ask(person: User, statements: Sequence[Statement]) -> Options:
    """Return the browser's options for one challenge that covers all the statements."""
    address.require()
    if not (passkeys := trust.usable(person)):
        raise Refused("no_passkey", "You have no passkey that works here.")
    options = generate_authentication_options(
        rp_id=address.rp_id(),
        challenge=issue(person, statements),
        timeout=NONCE_SECONDS * 1000,
        allow_credentials=descriptors(passkeys),
        user_verification=UserVerificationRequirement.REQUIRED,
    )
    return options_to_json_dict(options)


def accept(
    person: User, assertion: str, expected: Statement, now: datetime
) -> tuple[Signature, Passkey]:
    """Verify the browser's answer and consume its nonce. Call it in the commit that acts on it."""
    credential, client = read(assertion, "authenticatorData", "signature")
    nonce = consume(person, client["challenge"], expected, now)
    signature = {
        "statement": nonce.statement,
        "others": nonce.others,
        "rp_id": address.rp_id(),
        "origin": address.origin(),
        "credential_id": credential["id"],
        "authenticator_data": credential["response"]["authenticatorData"],
        "client_data": credential["response"]["clientDataJSON"],
        "signature": credential["response"]["signature"],
    }
    passkey, count = trust.verify(signature, person, expected)
    # Equal is allowed: a batch shares one gesture, and many passkeys always say zero.
    row = Passkey.objects.filter(id=passkey.id, sign_count__lte=count)
    if not row.update(sign_count=count, last_used_at=now):
        raise BadSignature("The passkey's counter has gone back, as a copy's would. Sign again.")
    return signature, passkey


def issue(person: User, statements: Sequence[Statement]) -> bytes:
    # A nonce each, so that whoever sees one statement of a batch cannot guess at the others.
    salted = [each | {"nonce": secrets.token_hex(16)} for each in statements]
    digests = {signatures.digest_of(each): each for each in salted}
    challenge = signatures.challenge(digests)
    with seam.commit("issue_nonces"):
        seam.lock(["nonces"])  # Two sweeps could otherwise lock rows in opposite orders.
        now = seam.now()
        Nonce.objects.filter(expires_at__lte=now).delete()
        Nonce.objects.bulk_create(
            Nonce(
                person=person,
                challenge=bytes_to_base64url(challenge),
                statement=statement,
                others=sorted(digests.keys() - {digest}),
                expires_at=now + timedelta(seconds=NONCE_SECONDS),
            )
            for digest, statement in digests.items()
        )
    return challenge


def consume(person: User, challenge: str, about: Statement, now: datetime) -> Nonce:
    """Delete and return the challenge's nonce that has the purpose and operation of `about`."""
    for nonce in Nonce.objects.filter(person=person, challenge=challenge, expires_at__gt=now):
        fits = all(nonce.statement.get(key) == about.get(key) for key in ("purpose", "operation"))
        if fits and nonce.delete()[0]:
            return nonce
    raise BadSignature(
        "That signature has been used, is too old, or was made for something else. Try again."
    )


def read(answer: str, *parts: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parse a browser's answer into its credential and client data. Neither is verified yet."""
    try:
        if len(answer) <= MAX_ANSWER_CHARACTERS:
            credential = canonical.parse(answer.encode())
            response = credential["response"]
            client = json.loads(base64url_to_bytes(response["clientDataJSON"]))
            texts = (credential["id"], client["challenge"], *(response[part] for part in parts))
            if all(text == canonical.storable(text) for text in texts):
                return credential, client
    except (LookupError, RecursionError, TypeError, ValueError):
        pass
    raise BadSignature("The browser's answer cannot be read. Reload the page and try again.")


def descriptors(passkeys: Sequence[Passkey]) -> list[PublicKeyCredentialDescriptor]:
    return [
        PublicKeyCredentialDescriptor(base64url_to_bytes(each.credential_id)) for each in passkeys
    ]
