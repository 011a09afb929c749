"""Keeps secrets out of what is recorded: error text, evidence and results."""

import re
import traceback
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

from effects.canonical import storable

MASK = "[secret]"
MAX_ERROR_CHARACTERS = 2000
# Masking anything shorter would shred ordinary text, and show the secret by its gaps.
MIN_SECRET_CHARACTERS = 6

_CREDENTIALS = re.compile(
    r"""(?ix)
    ( \b(?:bearer|basic)\s+ (?=[\w.~+/-]*[\d_=.-]|[\w.~+/-]{16})
    | \b(?:api[_-]?key|token|secret|password)["']?\s*[=:]\s*["']? ) [^\s"'&,;]{6,}
    | ( :// ) [^/\s@]+ (?=@)
    | \b [sr]k_(?:live|test)_\w+
    """
)
_secrets: tuple[str, ...] = ()


def hide(secret: str) -> None:
    """Mask `secret` wherever this process would otherwise record it."""
    global _secrets
    if len(secret) >= MIN_SECRET_CHARACTERS:
        forms = {secret, quote(secret, safe=""), quote_plus(secret), repr(secret)[1:-1]}
        _secrets = tuple(sorted({*_secrets, *forms}, key=len, reverse=True))


def masked(value: object) -> object:
    """A JSON value without the secrets named to `hide`."""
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


def clean(text: str) -> str:
    """Error text fit to record: bounded, storable, and without anything like a credential."""
    return _scrubbed(text)[:MAX_ERROR_CHARACTERS]


def describe(error: BaseException) -> str:
    name = type(error).__name__
    return clean(f"{name}: {error}" if str(error) else name)


def trace(error: BaseException) -> str:
    """A traceback fit for a log."""
    return _scrubbed("".join(traceback.format_exception(error))).rstrip()


def _scrubbed(text: str) -> str:
    text = _CREDENTIALS.sub(lambda found: (found[1] or found[2] or "") + MASK, str(masked(text)))
    return storable(text)
