"""Reads settings from environment variables. A bad value gives a one-line error that names it."""

import os
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

from effects import databases

SMTP_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
# A mail server that hangs must not block the sending thread for long.
SMTP_TIMEOUT_SECONDS = 15


def text(name: str, default: str = "") -> str:
    """Read a variable. An empty one counts as unset, because container tools often pass those."""
    return os.environ.get(name, "").strip() or default


def number(name: str, default: int, *, minimum: int = 1) -> int:
    value = text(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", value) or int(value) < minimum:
        raise ImproperlyConfigured(
            f"{name} must be a whole number from {minimum} to 999999999, not {value!r}."
        )
    return int(value)


def choice(name: str, choices: Iterable[str], default: str) -> str:
    value = text(name, default)
    if value.lower() not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value.lower()


def folder(name: str, default: str) -> Path:
    try:
        path = Path(text(name, default)).expanduser().absolute()
        is_file = path.exists() and not path.is_dir()
    except (OSError, RuntimeError) as error:
        raise ImproperlyConfigured(f"{name} cannot be used: {error}") from error
    if is_file:
        raise ImproperlyConfigured(f"{name} must be a folder, but {path} is a file.")
    return path


def origin(name: str, default: str) -> str:
    """Return an address the way a browser writes it in an Origin header."""
    problem = (
        f"{name} must be an http or https address with no path, "
        "such as https://counterfoil.example.com."
    )
    url = _split(text(name, default), problem)
    usual_port = {"http": 80, "https": 443}.get(url.scheme)
    host = re.fullmatch(r"([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]+)?", url.netloc.lower())
    if not usual_port or not host or url.path.strip("/") or url.query or url.fragment:
        raise ImproperlyConfigured(problem)
    port = "" if url.port in {None, usual_port} else f":{url.port}"
    return f"{url.scheme}://{host[1]}{port}"


def database(name: str, default: Path) -> dict[str, Any]:
    url = text(name)
    if url and "://" not in url:
        # Taking a mistyped URL for a file name would quietly start a second, empty ledger.
        raise ImproperlyConfigured(f"{name} must start with postgres:// or sqlite://.")
    try:
        entry = databases.configuration(url or default)
    except ImproperlyConfigured as error:
        raise ImproperlyConfigured(f"{name}: {error}") from None
    drivers = ("psycopg", "psycopg_pool")
    if entry["ENGINE"] == databases.POSTGRESQL and not all(map(find_spec, drivers)):
        raise ImproperlyConfigured(
            f"{name} names PostgreSQL, which needs Counterfoil's `postgres` extra."
        )
    return entry


def apps(name: str) -> list[str]:
    """Return the user's own Django apps, which may lie in the current directory."""
    listed = list(dict.fromkeys(text(name).replace(",", " ").split()))
    if listed:
        # Last, so that a stray file there cannot shadow an installed package.
        sys.path.append(str(Path.cwd()))
    for app in listed:
        parts = app.split(".")
        if not all(part.isidentifier() for part in parts) or not find_spec(parts[0]):
            raise ImproperlyConfigured(
                f"{name} names {app!r}, which is neither installed nor in the current directory."
            )
    return listed


def smtp(name: str) -> dict[str, Any] | None:
    """Return the options of Django's SMTP backend, or None if no mail server is named."""
    if not text(name):
        return None
    problem = f"{name} must look like smtp+starttls://USER:PASSWORD@HOST:PORT (or smtps, or smtp)."
    url = _split(text(name), problem)
    if url.scheme not in SMTP_PORTS or url.path.strip("/") or url.query or url.fragment:
        raise ImproperlyConfigured(problem)
    return {
        "host": url.hostname,
        "port": url.port or SMTP_PORTS[url.scheme],
        "username": unquote(url.username or ""),
        "password": unquote(url.password or ""),
        "use_tls": url.scheme == "smtp+starttls",
        "use_ssl": url.scheme == "smtps",
        "timeout": SMTP_TIMEOUT_SECONDS,
    }


def _split(value: str, problem: str) -> SplitResult:
    """Parse a URL. The error never repeats the value, because it may hold a password."""
    try:
        url = urlsplit(value)
        if url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise ImproperlyConfigured(problem)
