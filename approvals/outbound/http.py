"""One HTTP request on a connection of its own, with a reply bounded in size and in time."""

import asyncio
import functools
import re
import ssl
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from effects import canonical, redaction
from effects.errors import NotSent

MAX_REPLY_BYTES = 1024 * 1024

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
        return redaction.clean(self.decoded).strip()

    def __str__(self) -> str:
        return f"The provider answered {self.status}" + (f": {self.text}" if self.text else ".")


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


async def request(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
) -> Reply:
    """Send one request, with no retry or redirect. It is async so that one deadline covers it.

    A kept-alive connection would be quicker, but one that the provider had closed meanwhile would
    turn a request that never arrived into an unknown outcome.
    """
    writing = False
    reply = None

    async def trace(event: str, details: Mapping[str, Any]) -> None:
        nonlocal writing
        # Asking a proxy for a tunnel is not yet sending.
        if event.endswith("send_request_headers.started"):
            writing = writing or details["request"].method != b"CONNECT"

    headers = {"accept": "application/json", **headers, "accept-encoding": "identity"}
    try:
        async with (
            httpx.AsyncClient(verify=_tls(), timeout=None) as client,
            asyncio.timeout(seconds),
            client.stream(
                method, url, headers=headers, content=body, extensions={"trace": trace}
            ) as response,
        ):
            reply = Reply(response.status_code, dict(response.headers))
            reply.body = await _body(response)
    except Exception as error:
        late = isinstance(error, TimeoutError)
        cause = f"it took over {seconds:g} seconds" if late else redaction.describe(error)
        if reply is not None:
            reply.unread, reply.too_long = cause, isinstance(error, ValueError)
        elif writing:
            raise NoAnswer(f"No reply came: {cause}") from None
        else:
            raise NotSent(f"No connection was opened: {cause}") from None
    return reply


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def _body(response: httpx.Response) -> bytes:
    """Read the body up to the limit. httpx would decompress each chunk whole, to any size."""
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            break
    compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    if compressed and len(body) <= MAX_REPLY_BYTES:
        either_header = zlib.MAX_WBITS | 32
        body[:] = zlib.decompressobj(either_header).decompress(body, MAX_REPLY_BYTES + 1)
    if len(body) > MAX_REPLY_BYTES:
        raise ValueError(f"The body is longer than {MAX_REPLY_BYTES:,} bytes.")
    return bytes(body)
