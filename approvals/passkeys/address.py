"""The WebAuthn origin and relying party ID, and whether browsers allow passkeys there."""

from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django.core import checks
from django.http import HttpRequest
from django.http.request import split_domain_port

from approvals import conf, signing_key
from effects.errors import Refused

_ADVICE = "Set COUNTERFOIL_URL to an https address with a host name, or to http://localhost:PORT."


def origin() -> str:
    """Return the public address as a browser writes it."""
    url = urlsplit(conf.settings.URL.lower())
    usual_port = ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.removesuffix(usual_port)}"


def rp_id() -> str:
    return urlsplit(origin()).hostname or ""


def obstacle(request: HttpRequest | None = None) -> str:
    """Say why passkeys cannot be used here, or return "" if they can."""
    if problem := _url_problem():
        return f"{problem} {_ADVICE}"
    if not signing_key.available():
        return f"Passkeys need the installation's key. Set {signing_key.SETTING}."
    if request and (host := split_domain_port(request.get_host())[0]) != rp_id():
        return f"Passkeys work only at {origin()}, and this page was opened at {host}."
    return ""


def require() -> None:
    if why := obstacle():
        raise Refused("passkeys_unavailable", why)


@checks.register
def check(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        problem = _url_problem()
    except (AttributeError, ValueError):  # No URL at all, which another check reports.
        return []
    return [checks.Warning(problem, hint=_ADVICE, id="approvals.W020")] if problem else []


def _url_problem() -> str:
    host = rp_id()
    try:
        ip_address(host)
    except ValueError:
        if origin().startswith("https://") or host.rpartition(".")[2] == "localhost":
            return ""
        return f"Browsers refuse passkeys over plain http, as at {origin()}."
    return f"Browsers refuse passkeys at an IP address, such as {host}."
