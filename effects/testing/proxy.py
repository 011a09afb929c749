"""An HTTP proxy that injects network and server faults in front of one provider."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Self
from urllib.parse import urlsplit

from effects.errors import InvalidInput, UsageError
from effects.testing import loopback
from effects.testing.faults import Fault, Faulty, drifted, first_half
from effects.testing.loopback import Reply, Request, Silence

READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
# Longer than a test provider on a busy machine needs, shorter than a test run's timeout.
UPSTREAM_TIMEOUT_SECONDS = 120
# These describe one connection. Without Accept-Encoding, schema drift can parse the replies.
NOT_FORWARDED = frozenset(
    {
        "accept-encoding",
        "connection",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


class FaultProxy(Faulty[Request]):
    """`with FaultProxy(upstream) as proxy`, then point the client at `proxy.url`."""

    def __init__(self, upstream: str) -> None:
        super().__init__()
        try:
            self._upstream = parts = urlsplit(upstream)
            usable = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or "@" in parts.netloc or parts.query or parts.fragment:
            raise InvalidInput("must be an http or https URL with no user or query", "upstream")
        #: Every request that a client has sent, in order, whatever became of it.
        self.requests: list[Request] = []
        self._url: str | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._url = self._stack.enter_context(loopback.serving(self._answer, self._deliver_held))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        self._url = None

    @property
    def url(self) -> str:
        if self._url is None:
            raise UsageError("The proxy is not running. Use `with FaultProxy(upstream) as proxy`.")
        return self._url

    def inject(
        self,
        fault: str,
        *,
        times: int | None = None,
        seconds: float | None = None,
        method: str | None = None,
        path: str = "*",
        when: Callable[[Request], object] | None = None,
    ) -> None:
        """Make the fault strike the next matching request, or the next `times` of them.

        Unless `method` is given, only writes match. An outage strikes reads too, until `clear`.
        `path` is a shell pattern. `seconds` is how late a late commit is, the `Retry-After` of a
        rate limit, or how long a lost request or reply keeps the client waiting.
        """

        def matches(request: Request) -> bool:
            if method:
                fits = request.method == method.upper()
            else:
                fits = fault == Fault.OUTAGE or request.method not in READING_METHODS
            if fault == Fault.HALF_BATCH and first_half(request.json) is None:
                return False
            return fits and fnmatchcase(request.path, path) and bool(not when or when(request))

        self._inject(fault, times, seconds, matches)

    def _answer(self, request: Request) -> Reply | Silence:
        self._deliver_held()
        self.requests.append(request)
        try:
            injection = self._strike(request)
        except Exception as error:
            # A dropped connection would pass for the very fault that the test expects.
            return _failure(f"The fault proxy's `when` raised {type(error).__name__}.")
        if injection is None:
            return self._forward(request)
        match injection.fault:
            case Fault.BEFORE_COMMIT | Fault.OUTAGE:
                return Silence(injection.seconds)
            case Fault.AFTER_COMMIT_BEFORE_ACK:
                self._forward(request)
                return Silence(injection.seconds)
            case Fault.LATE_COMMIT | Fault.VERY_LATE_COMMIT:
                self._hold(request, injection.seconds)
                return Silence()
            case Fault.ERROR_BEFORE_COMMIT:
                return _error(500)
            case Fault.ERROR_AFTER_COMMIT:
                self._forward(request)
                return _error(500)
            case Fault.HALF_BATCH:
                self._forward(replace(request, body=json.dumps(first_half(request.json)).encode()))
                return _error(500)
            case Fault.DUPLICATE_DELIVERY:
                self._forward(request)
                return self._forward(request)
            case Fault.UNAVAILABLE:
                return _error(503)
            case Fault.RATE_LIMIT:
                return _error(429, ("Retry-After", str(math.ceil(injection.seconds))))
            case Fault.SCHEMA_DRIFT:
                if isinstance(reply := self._forward(request), Silence):
                    return reply
                return Reply.of(reply.status, drifted(loopback.parsed(reply.body)))

    def _deliver_late(self, request: Request, at: datetime) -> None:
        self._forward(request)

    def _forward(self, request: Request) -> Reply | Silence:
        """Send the request upstream, without following redirects or using environment proxies."""
        upstream = self._upstream
        connect = HTTPSConnection if upstream.scheme == "https" else HTTPConnection
        try:
            with closing(connect(upstream.netloc, timeout=UPSTREAM_TIMEOUT_SECONDS)) as connection:
                connection.putrequest(request.method, upstream.path.rstrip("/") + request.target)
                for name, value in _forwarded(request.headers.items()):
                    connection.putheader(name, value)
                if request.body or request.method not in READING_METHODS:
                    connection.putheader("Content-Length", str(len(request.body)))
                connection.endheaders(request.body)
                with connection.getresponse() as response:
                    headers = _forwarded(response.getheaders())
                    return Reply(response.status, response.read(), headers)
        except ConnectionResetError:
            return Silence()
        except (OSError, HTTPException, ValueError) as error:
            return _failure(f"The fault proxy's upstream failed with {type(error).__name__}.")


def _forwarded(headers: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in headers if name.lower() not in NOT_FORWARDED)


def _error(status: int, *headers: tuple[str, str]) -> Reply:
    return Reply.of(status, {"error": {"message": "A fault was injected."}}, *headers)


def _failure(message: str) -> Reply:
    return Reply.of(502, {"error": {"message": message}})
