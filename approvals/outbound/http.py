"""One HTTP request on a connection of its own, with a reply bounded in size and in time."""

import re
import zlib
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpcore
import httpx

from approvals.outbound import network
from effects import canonical, redaction
from effects.errors import NotSent

MAX_REPLY_BYTES = 1024 * 1024

_USUAL_HEADERS = {
    "connection": "keep-alive",
    "user-agent": f"python-httpx/{httpx.__version__}",
    "accept": "application/json",
}
# HTTP ignores case, but a small server may look for these only as they are usually written.
_SPELLINGS = {name: name.title() for name in ("host", "connection", "user-agent", "content-length")}
_STATUS = re.compile(rb"\s*(?:HTTP/[\d.]+ (?P<code>\d{3}).*\n?|(?P<bare>[1-5]\d\d)(?: *\r?\n| |$))")
_HEADERS = re.compile(rb"(?:[\w-]+:.*\n?)+")


class NoAnswer(Exception):
    """The request may have arrived, and no reply says what became of it."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TooLong(NoAnswer):
    """A reply is longer than is read. To ask again will not help."""


@dataclass
class Reply:
    status: int
    #: By name in lower case.
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    #: Why the body could not be read. The status is still valid.
    unread: str | None = None
    too_long: bool = False

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return float(text)
        with suppress(ValueError, OverflowError):
            moment = parsedate_to_datetime(text)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC)
            return (moment - datetime.now(UTC)).total_seconds()
        return None

    @property
    def decoded(self) -> str:
        return canonical.storable(self.body.decode("utf-8-sig", "replace"))

    @property
    def text(self) -> str:
        """The body for an error message: without secrets, and on one line."""
        return " ".join(redaction.clean(self.decoded).split())

    def describe(self, body: str) -> str:
        """Say on one line what the provider answered. `body` must have its secrets masked."""
        quoted = " ".join(body.split())
        return f"The provider answered {self.status}" + (f": {quoted}" if quoted else ".")

    def __str__(self) -> str:
        return self.describe(self.text)


def parse_reply(text: bytes) -> Reply:
    """Read a reply as `curl -i` prints it, or a status and a body. A body alone is a 200."""
    if not (start := _STATUS.match(text)):
        return Reply(200, {}, text)
    rest = text[start.end() :]
    lines = _HEADERS.match(rest)
    head, body = (lines[0], rest[lines.end() :]) if lines else (b"", rest)
    if body.lstrip().startswith(b"HTTP/"):  # What came first was a 100, or a proxy's answer.
        return parse_reply(body)
    pairs = (line.partition(":") for line in head.decode("latin-1").splitlines())
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    return Reply(int(start["code"] or start["bare"]), headers, body.strip())


def request(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
) -> Reply:
    """Send one request, with no retry or redirect. `seconds` covers it all, with its reply.

    A kept-alive connection would be quicker, but one that the provider had closed meanwhile would
    turn a request that never arrived into an unknown outcome.
    """
    writing = False
    reply = None

    def trace(event: str, details: Mapping[str, Any]) -> None:
        nonlocal writing
        # Asking a proxy for a tunnel is not yet sending.
        if event.endswith("send_request_headers.started"):
            writing = writing or details["request"].method != b"CONNECT"

    try:
        address = httpx.URL(url)
        target = httpcore.URL(
            scheme=address.raw_scheme,
            host=address.raw_host,
            port=address.port,
            target=address.raw_path,
        )
        head = _head(method, address, headers, body)
        with (
            network.pool(address, seconds) as pool,
            pool.stream(
                method, target, headers=head, content=body, extensions={"trace": trace}
            ) as response,
        ):
            reply = Reply(response.status, dict(httpx.Headers(response.headers).items()))
            reply.body = _body(response, reply.headers.get("content-encoding", ""))
    except Exception as error:
        late = isinstance(error, httpcore.TimeoutException)
        cause = f"it took over {seconds:g} seconds" if late else redaction.describe(error)
        if reply is not None:
            reply.unread, reply.too_long = cause, isinstance(error, ValueError)
        elif writing:
            raise NoAnswer(f"No reply came: {cause}") from None
        else:
            raise NotSent(f"No connection was opened: {cause}") from None
    return reply


def _head(
    method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None
) -> list[tuple[bytes | str, bytes | str]]:
    """Add the usual headers. Credentials in the URL become a Basic header."""
    head = {"host": url.netloc.decode(), **_USUAL_HEADERS}
    if body or method in ("POST", "PUT", "PATCH"):
        head["content-length"] = str(len(body or b""))
    head |= {name.lower(): value for name, value in headers.items()}
    head["accept-encoding"] = "identity"
    if url.userinfo:
        credentials = b64encode(f"{url.username}:{url.password}".encode()).decode()
        head["authorization"] = f"Basic {credentials}"
    return [(_SPELLINGS.get(name, name), value) for name, value in head.items()]


def _body(response: httpcore.Response, encoding: str) -> bytes:
    """Read the body, and decompress it, up to the limit."""
    body = bytearray()
    for chunk in response.iter_stream():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            break
    compressed = encoding.lower() in ("gzip", "deflate")
    if compressed and len(body) <= MAX_REPLY_BYTES:
        either_header = zlib.MAX_WBITS | 32
        body[:] = zlib.decompressobj(either_header).decompress(body, MAX_REPLY_BYTES + 1)
    if len(body) > MAX_REPLY_BYTES:
        raise ValueError(f"The body is longer than {MAX_REPLY_BYTES:,} bytes.")
    return bytes(body)
