"""Connections for httpcore, direct or through a proxy.

Every wait ends at one deadline, except the lookup of a host's name, which the system times.
"""

import functools
import os
import socket
import ssl
import time
import urllib.request
from collections import deque
from typing import Any

import httpcore
import httpx

# A host's IPv6 address may be silent while its IPv4 one answers, so each is tried briefly first.
FIRST_CONNECT_SECONDS = 0.25
# httpcore restarts its timeout whenever a write makes progress, so it is given a little at a time.
WRITE_BYTES = 4096
_PROXY_VARIABLES = [
    spelling
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
]


def pool(url: httpx.URL, seconds: float) -> httpcore.ConnectionPool:
    """Make a pool for one request to this URL. After `seconds`, it raises a `TimeoutException`."""
    backend = _Backend(time.monotonic() + seconds)
    return httpcore.ConnectionPool(_tls(), proxy_for(url), network_backend=backend)


def proxy_for(url: httpx.URL) -> httpcore.Proxy | None:
    """Choose the proxy that the environment names, as httpx does."""
    proxies = _proxies(tuple(map(os.environ.get, _PROXY_VARIABLES)))
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or any(_exempts(each, url) for each in proxies.get("no", "").split(",")):
        return None
    proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    return httpcore.Proxy(str(proxy.url), proxy.raw_auth)


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of NO_PROXY covers the URL. Without a scheme, it covers subdomains too."""
    scheme, _, place = entry.strip().lower().rpartition("://")
    names = (url.host, url.netloc.decode())
    if scheme:
        return scheme in ("all", url.scheme) and place.rstrip("/") in names
    parent = "." + place.removeprefix(".")
    return bool(place) and (place in ("*", *names) or any(n.endswith(parent) for n in names))


@functools.lru_cache(maxsize=1)
def _proxies(variables: tuple[str | None, ...]) -> dict[str, str]:
    """The variables are only the cache's key. `getproxies` walks the whole environment."""
    return urllib.request.getproxies()


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class _Backend(httpcore.NetworkBackend):
    def __init__(self, deadline: float) -> None:
        self.deadline = deadline

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise httpcore.TimeoutException
        return left

    def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> "_Stream":
        """Try the host's addresses in turn, waiting twice as long whenever one was silent."""
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        waiting = deque((str(address[0]), FIRST_CONNECT_SECONDS) for *_, address in found)
        while True:
            address, patience = waiting.popleft()
            seconds = min(self.seconds_left(), patience) if waiting else self.seconds_left()
            try:
                return _Stream(httpcore.SyncBackend().connect_tcp(address, port, seconds), self)
            except httpcore.ConnectTimeout:
                waiting.append((address, 2 * patience))
            except httpcore.ConnectError:
                if not waiting:
                    raise


class _Stream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream, backend: _Backend) -> None:
        self.stream, self.backend = stream, backend

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self.stream.read(max_bytes, self.backend.seconds_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), WRITE_BYTES):
            self.stream.write(buffer[start : start + WRITE_BYTES], self.backend.seconds_left())

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "_Stream":
        try:
            seconds = self.backend.seconds_left()
        except httpcore.TimeoutException:
            self.close()  # httpcore leaves that to a stream whose handshake fails.
            raise
        return _Stream(self.stream.start_tls(ssl_context, server_hostname, seconds), self.backend)

    def get_extra_info(self, info: str) -> Any:
        return self.stream.get_extra_info(info)

    def close(self) -> None:
        self.stream.close()
