"""The format of a passkey's signature, and its verification. Pure: no database and no settings.

A *statement* is a small JSON object with a nonce of its own. The challenge is the SHA-256 of
`counterfoil:challenge` and the sorted digests of one or more statements, a line each. So one
gesture can sign a batch, and each signature shows only the digests of the other statements.

A signature, as the events `approval_given` and `declined` hold it, has the `statement`, the
digests of the `others`, the `rp_id` and `origin`, and in base64url the `credential_id`,
`authenticator_data`, `client_data` and `signature`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import urlsplit

from webauthn import base64url_to_bytes, verify_authentication_response
from webauthn.helpers import bytes_to_base64url, parse_authenticator_data
from webauthn.helpers.structs import AuthenticationCredential, AuthenticatorAssertionResponse

from approvals import signing_key
from effects import canonical
from effects.errors import Refused

SEAL_PURPOSE = "passkey"

Statement = dict[str, str]
Signature = dict[str, Any]


class BadSignature(Refused):
    def __init__(self, message: str) -> None:
        super().__init__("bad_signature", message)


@dataclass(frozen=True)
class Enrolment:
    """A passkey and its owner. Its *seal* is the installation key's signature over these."""

    person: str
    credential_id: str
    public_key: str  # COSE, in base64url.
    rp_id: str

    @classmethod
    def from_event(cls, data: Mapping[str, Any]) -> "Enrolment":
        """Read a `passkey_enrolled` event, which also has the `seal` and its signing `key`.

        `passkey_removed` and `passkeys_reset` list the removed passkeys in `credential_ids`.
        """
        return cls(*(data[field.name] for field in fields(cls)))

    @property
    def text(self) -> str:
        return canonical.encode(vars(self))

    def is_sealed(self, key: str, seal: str) -> bool:
        return signing_key.verify(key, SEAL_PURPOSE, self.text, seal)


def decision(
    verb: str,
    *,
    operation: str,
    digest: str,
    person: str,
    expires_at: str,
    stage: str | None = None,
) -> Statement:
    """Build the statement, without its nonce, that approves or declines the plan AGENT/ID.

    An approval names its stage, if that has a name.
    """
    return {
        "purpose": "decision",
        "decision": verb,
        "operation": operation,
        "digest": digest,
        "person": person,
        "expires_at": expires_at,
        **({"stage": stage} if stage else {}),
    }


def digest_of(statement: Mapping[str, str]) -> str:
    return canonical.digest(canonical.encode(statement))


def challenge(digests: Iterable[str]) -> bytes:
    return hashlib.sha256("\n".join(["counterfoil:challenge", *sorted(digests)]).encode()).digest()


def check(
    signature: Any, enrolment: Enrolment, expected: Statement, *, origin: str | None = None
) -> int:
    """Raise `BadSignature` unless the enrolled person signed `expected` with some nonce.

    Without `origin`, any origin on the passkey's host will do. Returns the authenticator's counter.
    The caller must check that the enrolment is sealed and current, and that the nonce is unused.
    """
    try:
        _check_statement_and_origin(signature, enrolment, expected, origin)
        return _check_assertion(signature, enrolment)
    except BadSignature:
        raise
    except Exception as error:  # The parsers of JSON, CBOR and keys each raise errors of their own.
        raise BadSignature("The signature does not hold.") from error


def _check_statement_and_origin(
    signature: Signature, enrolment: Enrolment, expected: Statement, origin: str | None
) -> None:
    statement = signature["statement"]
    for name in sorted((statement.keys() | expected.keys()) - {"nonce"}):
        if statement.get(name) != expected.get(name):
            raise BadSignature(f"The signature is for something else: its {name} differs.")
    if not statement["nonce"]:
        raise BadSignature("The signature has no nonce.")
    signer = (statement["person"], signature["credential_id"])
    if signer != (enrolment.person, enrolment.credential_id):
        raise BadSignature("The signature is not by this person's passkey.")
    client = json.loads(_bytes(signature["client_data"]))
    hosts = {signature["rp_id"], urlsplit(signature["origin"]).hostname, enrolment.rp_id}
    origins = {signature["origin"], client["origin"], origin or signature["origin"]}
    if len(hosts) > 1 or len(origins) > 1 or client.get("crossOrigin"):
        raise BadSignature("The signature was made at another address.")


def _check_assertion(signature: Signature, enrolment: Enrolment) -> int:
    response = AuthenticatorAssertionResponse(
        client_data_json=_bytes(signature["client_data"]),
        authenticator_data=_bytes(signature["authenticator_data"]),
        signature=_bytes(signature["signature"]),
    )
    if not parse_authenticator_data(response.authenticator_data).flags.uv:
        raise BadSignature("The passkey did not verify its owner by PIN, fingerprint or face.")
    credential_id = enrolment.credential_id
    return verify_authentication_response(
        credential=AuthenticationCredential(credential_id, _bytes(credential_id), response),
        expected_challenge=challenge([digest_of(signature["statement"]), *signature["others"]]),
        expected_rp_id=enrolment.rp_id,
        expected_origin=signature["origin"],
        credential_public_key=_bytes(enrolment.public_key),
        credential_current_sign_count=0,  # An old signature has an old counter.
        require_user_verification=True,
    ).new_sign_count


def _bytes(text: str) -> bytes:
    raw = base64url_to_bytes(text)
    if bytes_to_base64url(raw) != text:  # The decoder skips invalid characters.
        raise ValueError("Not base64url.")
    return raw
