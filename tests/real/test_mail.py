"""Mail from a real installation's outbox and worker to aiosmtpd, which demands TLS and a login."""

import shutil
import ssl
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.fixtures.receivers import MailServer
from tests.requirements import require
from tests.servers import PRODUCTION, free_port, wait_until

pytestmark = [
    pytest.mark.real,
    # aiosmtpd warns of its own use of this, at each login.
    pytest.mark.filterwarnings("ignore:Session.login_data is deprecated"),
]

USER, PASSWORD = "counterfoil@example.com", "p@ss: w/rd#100%"
ADDRESS = "sean.o'brien@example.com"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a self-signed certificate for localhost, and its key."""
    require(shutil.which("openssl"), "Needs openssl.")
    folder = tmp_path_factory.mktemp("tls")
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext "
        "subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem"


@contextmanager
def serving(certificate, scheme):
    """Yield the server, which also has its `port` and the `logins` that were tried."""
    server = MailServer()
    server.port, server.logins = free_port(), []
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))

    def authenticate(smtp, session, envelope, mechanism, given):
        server.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=server.logins[-1] == (USER, PASSWORD), handled=False)

    encryption = {
        "smtp+starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
        "smtps": {"ssl_context": context, "auth_require_tls": False},  # It knows only of STARTTLS.
        "smtp": {"auth_require_tls": False},
    }[scheme]
    options = {"server_hostname": "mail", "ready_timeout": 60, "authenticator": authenticate}
    controller = Controller(server, "127.0.0.1", server.port, **options, **encryption)
    controller.start()
    try:
        yield server
    finally:
        controller.stop()


@pytest.fixture
def site(install, certificate):
    return install(PRODUCTION, SSL_CERT_FILE=str(certificate))


def url(server, scheme="smtp+starttls", password=PASSWORD, host="localhost"):
    return f"{scheme}://{quote(USER, safe='')}:{quote(password, safe='')}@{host}:{server.port}"


def queue_mail(site, address):
    site.environment["COUNTERFOIL_SMTP_URL"] = address
    site.call("person", "add", ADDRESS, "--email", ADDRESS)
    site.call("person", "reset-passkeys", ADDRESS)


@pytest.mark.parametrize("scheme", ["smtp+starttls", "smtps"])
def test_mail_is_sent_encrypted_and_with_a_login(site, certificate, scheme):
    with serving(certificate, scheme) as server:
        queue_mail(site, url(server, scheme))
        site.run("worker", "--once")
    [letter] = server.letters
    assert (letter.recipients, server.logins) == ([ADDRESS], [(USER, PASSWORD)])
    assert "Your passkeys were reset" in letter["Subject"]


def test_mail_that_met_a_wrong_password_goes_once_it_is_right(site, certificate):
    with serving(certificate, "smtp+starttls") as server:
        queue_mail(site, url(server, password="last year's password"))
        log = site.call("worker", "--once").stderr
        assert "refused the username or password: 535" in log
        assert ("last year" in log, server.letters) == (False, [])

        site.environment["COUNTERFOIL_SMTP_URL"] = url(server)
        wait_until(lambda: site.call("worker", "--once") and server.letters)
        site.call("worker", "--once")
    assert len(server.letters) == 1


@pytest.mark.parametrize(
    ("offered", "trusted", "asked", "cause"),
    [
        ("smtp+starttls", False, {}, "certificate is not trusted: self-signed"),
        ("smtp+starttls", True, {"host": "127.0.0.1"}, "not trusted: IP address mismatch"),
        ("smtp+starttls", True, {"password": "Gr\u00fc\u00dfe-2040"}, "must be ASCII"),
        ("smtp", True, {}, "STARTTLS extension not supported"),
    ],
)
def test_the_cause_is_named_and_no_password_leaves(
    site, certificate, offered, trusted, asked, cause
):
    if not trusted:
        del site.environment["SSL_CERT_FILE"]
    with serving(certificate, offered) as server:
        queue_mail(site, url(server, **asked))
        assert cause in site.call("worker", "--once").stderr
    assert (server.logins, server.letters) == ([], [])
