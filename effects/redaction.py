"""Keeps secrets out of what is recorded: error text, evidence and results."""

import json
import re
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus

from effects.canonical import storable
from effects.text import visible

MASK = "[secret]"
MAX_ERROR_CHARACTERS = 2000
# Masking anything shorter would shred ordinary text, and show the secret by its gaps.
MIN_SECRET_CHARACTERS = 6

_CREDENTIALS = re.compile(
    r"""(?ix)
    ( \b(?:bearer|basic)\s+ (?=[\w.~+/-]*[\d_=.-]|[\w.~+/-]{16})
    | (?:api[_-]?key|token|secret|password)["']?\s*[=:]\s*["']?
    | [?&](?:key|sig|[\w-]{0,20}signature)= ) [^\s"'&,;]{6,}
    | ( :// ) [^/\s]+ (?=@)
    | \b (?:[sr]k_(?:live|test)|whsec)_[\w+/=]+
    """
)
_CREDENTIAL_NAME = re.compile(r"(?i)(?:api[_-]?key|token|secret|password|^authorization|cookie)$")
_secrets: tuple[str, ...] = ()
_changing = threading.Lock()


def hide(secret: str) -> None:
    """Mask `secret` wherever this process would otherwise record it."""
    global _secrets
    if len(secret) >= MIN_SECRET_CHARACTERS:
        with _changing:
            _secrets = tuple(sorted({*_secrets, *_spellings(secret)}, key=len, reverse=True))


def forget(secret: str) -> None:
    """Stop masking a secret that has expired, so that short-lived tokens do not pile up."""
    global _secrets
    spellings = _spellings(secret)
    with _changing:
        _secrets = tuple(each for each in _secrets if each not in spellings)


def masked(value: object) -> object:
    """Mask the secrets given to `hide` in a JSON value."""
    if not _secrets:
        return value
    if isinstance(value, str):
        for secret in _secrets:
            value = value.replace(secret, MASK)
        return value
    if isinstance(value, Mapping):
        return {masked(key): masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked(item) for item in value]
    return value


def scrubbed(value: object) -> object:
    """Mask anything in a JSON value that looks like a credential, or is named as one."""
    if isinstance(value, str):
        return _scrubbed(value)
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    if isinstance(value, dict):
        return {
            key: MASK if isinstance(item, str) and _CREDENTIAL_NAME.search(key) else scrubbed(item)
            for key, item in value.items()
        }
    return value


def clean(text: str) -> str:
    """Make error text safe to record: bounded, storable, and with credentials masked."""
    return _scrubbed(text)[:MAX_ERROR_CHARACTERS]


def describe(error: BaseException) -> str:
    name, message = type(error).__name__, ""
    with suppress(Exception):  # An outcome must be recorded even if its error cannot be printed.
        message = str(error)
    return clean(f"{name}: {message}" if message else name)


def trace(error: BaseException) -> str:
    """Format a traceback for a log, with credentials masked."""
    return visible(_scrubbed("".join(traceback.format_exception(error))).rstrip(), multiline=True)


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    in_urls = {quote(secret, safe=""), quote_plus(secret)}
    return {secret, repr(secret)[1:-1], in_json, in_json.replace("/", "\\/"), *in_urls}


def _scrubbed(text: str) -> str:
    text = _CREDENTIALS.sub(lambda found: (found[1] or found[2] or "") + MASK, str(masked(text)))
    return storable(text)
