"""The Content-Security-Policy header, and the client's address behind a proxy."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest
from django.http.response import HttpResponseBase

View = Callable[[HttpRequest], HttpResponseBase]

POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self' data:",
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)


def content_security_policy(get_response: View) -> View:
    """Middleware that forbids inline and foreign code. Django has its own only from 6.0."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def client_address(request: HttpRequest) -> str | None:
    """Return the address against which failed sign-ins are counted."""
    peer: str | None = request.META.get("REMOTE_ADDR") or None
    if not settings.COUNTERFOIL_BEHIND_PROXY:
        return peer
    # The proxy appends the address that it saw. The client could have forged any earlier one.
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    without_port = forwarded.rpartition(":")[0]  # Some write 192.0.2.1:50123 or [::1]:50123.
    for address in (forwarded, without_port):
        with suppress(ValueError):
            return str(ip_address(address.strip("[]").partition("%")[0]))
    return peer
