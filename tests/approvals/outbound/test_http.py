"""The request itself, on real sockets: its deadline, its addresses, TLS and proxies."""

import os
import select
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import httpcore
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from approvals.outbound import http, network
from effects.errors import NotSent
from tests.servers import DEADLINE_SECONDS

OK = b"HTTP/1.1 200 OK\r\nX-Twice: a\r\nX-Twice: b\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    """Starts a server that gives each connection to a function, and returns its port."""

    def serve(listener, handle):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    handle(connection)

    def start(handle):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=serve, args=[listener, handle], daemon=True).start()
        return listener.getsockname()[1]

    with ExitStack() as stack:
        yield start


@pytest.fixture
def heads():
    return []


@pytest.fixture
def answer(heads):
    def handle(connection):
        heads.append(connection.recv(65536).decode())
        connection.sendall(OK)
        connection.recv(1)

    return handle


@pytest.fixture
def with_tls(tmp_path, monkeypatch):
    """Wraps a handler in TLS, with a certificate for localhost that SSL_CERT_FILE names."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "localhost.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)

    def wrap(handle):
        def secured(connection):
            with context.wrap_socket(connection, server_side=True) as inner:
                handle(inner)

        return secured

    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    network._tls.cache_clear()
    yield wrap
    network._tls.cache_clear()


def get(url, seconds=DEADLINE_SECONDS):
    return http.request("GET", url, {}, None, seconds)


def test_each_request_has_a_connection_of_its_own(server, answer, heads):
    port = server(answer)

    replies = [get(f"http://user:p%40ss@127.0.0.1:{port}/a b?c=é") for _ in range(2)]

    assert [(each.body, each.headers["x-twice"]) for each in replies] == [(b"ok", "a, b")] * 2
    assert heads[0] == heads[1]
    assert heads[0].startswith(f"GET /a%20b?c=%C3%A9 HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n")
    assert "authorization: Basic dXNlcjpwQHNz\r\n" in heads[0]


def test_a_write_without_a_body_says_that_it_has_none(server, answer, heads):
    http.request("POST", f"http://127.0.0.1:{server(answer)}", {}, None, DEADLINE_SECONDS)

    assert "Content-Length: 0\r\n" in heads[0]


def test_a_provider_that_reads_slowly_for_ever_is_given_up(server):
    def read_slowly(connection):
        while not done.wait(0.01):
            connection.recv(1000)

    done = threading.Event()
    with pytest.raises(http.NoAnswer, match=r"took over 0\.5 seconds"):
        http.request("POST", f"http://127.0.0.1:{server(read_slowly)}", {}, bytes(30_000_000), 0.5)
    done.set()


def test_a_request_with_no_time_left_is_not_sent(server, answer, heads):
    with pytest.raises(NotSent, match="took over 0 seconds"):
        get(f"http://127.0.0.1:{server(answer)}", seconds=0)
    assert heads == []


@pytest.mark.parametrize("fault", [httpcore.ConnectTimeout, httpcore.ConnectError])
def test_an_address_that_fails_makes_way_for_the_next(server, answer, monkeypatch, fault):
    port, waits, connect = server(answer), [], httpcore.SyncBackend.connect_tcp
    [address] = socket.getaddrinfo("127.0.0.1", port, type=socket.SOCK_STREAM)

    def fail_once(backend, host, port, seconds):
        waits.append(seconds)
        if len(waits) == 1:
            raise fault
        return connect(backend, host, port, DEADLINE_SECONDS)

    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: [address, address])
    monkeypatch.setattr(httpcore.SyncBackend, "connect_tcp", fail_once)

    assert get(f"http://localhost:{port}").status == 200
    assert waits[0] == network.FIRST_CONNECT_SECONDS


def test_tls_checks_the_hosts_name(server, with_tls, answer, heads):
    port = server(with_tls(answer))

    assert get(f"https://localhost:{port}").body == b"ok"
    with pytest.raises(NotSent, match="CERTIFICATE_VERIFY_FAILED"):
        get(f"https://127.0.0.1:{port}")
    assert len(heads) == 1


def test_tls_goes_through_a_proxys_tunnel(server, with_tls, answer, heads, monkeypatch):
    def tunnel(connection):
        heads.append(connection.recv(65536).decode())
        with socket.create_connection(("127.0.0.1", port)) as onward:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {connection: onward, onward: connection}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    port = server(with_tls(answer))
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:pass@127.0.0.1:{server(tunnel)}")

    assert get(f"https://localhost:{port}").body == b"ok"
    assert heads[0].startswith(f"CONNECT localhost:{port} ")
    assert ["dXNlcjpwYXNz" in head for head in heads] == [True, False]


@pytest.mark.parametrize(
    ("exempt", "url", "port"),
    [
        ("", "https://pay.example", 1),
        ("", "http://pay.example", 2),
        ("other.example, *", "https://pay.example", None),
        ("PAY.example", "https://pay.example:8443", None),
        ("pay.example", "https://api.pay.example", None),
        ("pay.example", "https://repay.example", 1),
        (".pay.example", "https://api.pay.example", None),
        (".pay.example", "https://pay.example", 1),
        ("pay.example:8443", "https://pay.example:8443", None),
        ("pay.example:8443", "https://pay.example", 1),
        ("https://pay.example", "https://pay.example", None),
        ("https://pay.example", "http://pay.example", 2),
        ("::1,127.0.0.1", "http://[::1]:8000", None),
        ("::1,127.0.0.1", "http://127.0.0.1:8000", None),
    ],
)
def test_the_environment_chooses_the_proxy(monkeypatch, exempt, url, port):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:2")
    monkeypatch.setenv("NO_PROXY", exempt)

    proxy = network.proxy_for(httpx.URL(url))

    assert (proxy and proxy.url.port) == port
