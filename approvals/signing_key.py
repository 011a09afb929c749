"""The installation's Ed25519 key. It signs what is in the database, so it is stored outside it.

Keys and signatures are lower-case hex. What is signed is `counterfoil:PURPOSE`, a line feed and
the text, so that a signature made for one purpose is good for no other.
"""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from django.core.exceptions import ImproperlyConfigured

from approvals import conf
from approvals.conf import home

SETTING = "COUNTERFOIL_AUDIT_KEY"
FILE = "audit-key"


def sign(purpose: str, text: str) -> str:
    return _private_key().sign(_message(purpose, text)).hex()


def public_key() -> str:
    return _private_key().public_key().public_bytes_raw().hex()


def verify(public_key: str, purpose: str, text: str, signature: str) -> bool:
    """Check a signature, with no I/O. Malformed input is a bad signature, not an error."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        raw = bytes.fromhex(signature)
        key.verify(raw, _message(purpose, text))
    except (InvalidSignature, TypeError, ValueError):
        return False
    return raw.hex() == signature


def exists() -> bool:
    """Check whether there is a key already. `sign` and `public_key` make one if they can."""
    return bool(_configured()) or ((path := _file()) is not None and path.exists())


def available() -> bool:
    """Check whether a key exists or can be made. Only a host project can lack both."""
    return bool(_configured()) or _file() is not None


def _message(purpose: str, text: str) -> bytes:
    return f"counterfoil:{purpose}\n{text}".encode()


def _configured() -> str:
    return str(conf.settings.AUDIT_KEY or os.environ.get(SETTING, "")).strip()


def _file() -> Path | None:
    folder = conf.settings.HOME
    return Path(folder) / FILE if folder else None


def _private_key() -> Ed25519PrivateKey:
    seed, source = _configured(), SETTING
    if not seed and (path := _file()):
        seed, source = home.read(path) or _generate(path), str(path)
    if not re.fullmatch(r"[0-9a-fA-F]{64}", seed):
        raise ImproperlyConfigured(
            f"{source} must be 64 hex digits, such as `openssl rand -hex 32` prints."
        )
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(seed))


def _generate(path: Path) -> str:
    draft = path.with_name(f"{FILE}.{secrets.token_hex(8)}")
    try:
        home.write(draft, secrets.token_hex(32))
        # Unlike a rename, a link never replaces: of several processes, all get the first one's key.
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot write {path}: {error.strerror}.") from error
    return home.read(path) or ""
