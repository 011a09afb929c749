import re
import sys
from functools import partial
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage

from approvals.conf import environment, home
from approvals.site.mail import NoMailServer
from tests.servers import PRODUCTION, free_port

ROOT = Path(__file__).resolve().parents[3]

number = partial(environment.number, default=7)
origin = partial(environment.origin, default="http://localhost:8000")
database = partial(environment.database, default=Path("ledger.sqlite3"))


@pytest.fixture
def read(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def read(reader, value):
        monkeypatch.setenv("SETTING", value)
        return reader("SETTING")

    return read


@pytest.mark.parametrize(
    ("reader", "value", "expected"),
    [
        (number, "", 7),
        (number, " 12\r", 12),
        (origin, "HTTPS://Gate.Example.com:443/", "https://gate.example.com"),
        (origin, "http://[::1]:8000", "http://[::1]:8000"),
        (environment.apps, "json, email.mime,json,", ["json", "email.mime"]),
        (environment.smtp, "", None),
    ],
)
def test_values_are_read_as_people_type_them(read, reader, value, expected):
    assert read(reader, value) == expected


@pytest.mark.parametrize(
    ("reader", "value"),
    [
        *[(number, value) for value in ["0", "-1", "1.5", "6,000", "9" * 5000]],
        (origin, "example.com"),
        (origin, "ftp://example.com"),
        (origin, "https://example.com/counterfoil"),
        (origin, "https://example.com:port"),
        (origin, "https://user:hunter2@example.com"),
        (origin, "https://*"),
        (database, "user:hunter2@localhost/ledger"),
        (database, "mysql://user:hunter2@localhost/ledger"),
        (database, "postgres://user:hunter2#@localhost/ledger"),
        (database, "sqlite://:memory:"),
        (environment.smtp, "imap://user:hunter2@localhost"),
        (environment.smtp, "smtp://user:hunter2/@localhost"),
        (environment.apps, "no_such_app"),
        (environment.apps, "./shop"),
        (partial(environment.folder, default=""), __file__),
    ],
    ids=lambda value: value[:45] if isinstance(value, str) else "",
)
def test_a_bad_value_names_its_variable_and_never_a_password(read, reader, value):
    with pytest.raises(ImproperlyConfigured, match=r"^SETTING") as refusal:
        read(reader, value)

    assert "hunter2" not in str(refusal.value)


def test_a_mail_server_is_read_with_its_credentials_and_its_usual_port(read):
    options = read(environment.smtp, "smtp+starttls://gate%40example.com:a%2Fb@mail.example.com")

    assert (options["username"], options["password"]) == ("gate@example.com", "a/b")
    assert (options["port"], options["use_tls"], options["use_ssl"]) == (587, True, False)


@pytest.mark.extended
def test_mail_reaches_the_server_that_the_environment_names(install, tmp_path):
    mailbox = Mailbox(tmp_path / "mail")
    server = Controller(mailbox, hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    site = install(
        PRODUCTION,
        migrated=False,
        COUNTERFOIL_SMTP_URL=f"smtp://127.0.0.1:{server.port}",
        COUNTERFOIL_MAIL_FROM="gate@example.com",
    )
    server.start()
    try:
        site.run("sendtestemail", "approver@example.com", PYTHONWARNINGS="error")
    finally:
        server.stop()

    assert [message["From"] for message in mailbox.mailbox] == ["gate@example.com"]


def test_mail_without_a_server_is_refused_and_not_dropped():
    with pytest.raises(ImproperlyConfigured, match="COUNTERFOIL_SMTP_URL"):
        NoMailServer().send_messages([EmailMessage(to=["approver@example.com"])])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_secret_that_was_restored_through_a_windows_editor_is_unchanged(tmp_path, encoding):
    (tmp_path / "installation-id").write_bytes("abc\r\n".encode(encoding))

    assert home.secret(tmp_path, "COUNTERFOIL_INSTALLATION_ID") == "abc"


def test_the_manual_lists_every_variable_that_the_settings_read():
    source = (ROOT / "approvals/site/settings.py").read_text()
    variables = set(re.findall(r'environment\.\w+\(\s*"(\w+)"', source))
    variables |= {home.variable(setting) for setting in settings.COUNTERFOIL_GENERATED}
    listed = re.findall(r"^\| `([A-Z_]+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)

    assert variables <= set(listed)
    assert "DATABASE_URL" in variables
