"""The files of docs/examples/deployment, given to a real nginx and to systemd's verifier."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.examples import EXAMPLES, PASSWORD, set_up, submit
from tests.requirements import require
from tests.servers import DEADLINE_SECONDS, PRODUCTION, SCRIPTS, Installation, free_port, wait_until

pytestmark = pytest.mark.real

FILES = EXAMPLES / "deployment"
GUIDE = (EXAMPLES.parent / "deployment.md").read_text()
METRICS_TOKEN = "0123456789abcdef"
PROPOSAL = {"action": "credit", "arguments": {"customer_id": "C-1", "amount_minor": 100}}

# What a distribution's own nginx.conf supplies, kept inside the test's folder.
MAIN_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    log_format gateways $upstream_addr;
    access_log gateways.log gateways;
    include counterfoil.conf;
}
"""


def replaced(text, replacements):
    for old, new in replacements.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


@contextmanager
def listening(command, port, **options):
    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            wait_until(listens)
            yield
        finally:
            process.terminate()


def nginx(folder, port, first, second):
    """Only the addresses differ from the example: https is on `port`, and http on the next."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    require(program and shutil.which("openssl"), "Needs nginx and openssl.")
    addresses = {
        "gateway-1.internal:8000": f"127.0.0.1:{first.port}",
        "gateway-2.internal:8000": f"127.0.0.1:{second.port}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "listen 80": f"listen 127.0.0.1:{port + 1}",
    }
    site = replaced((FILES / "nginx.conf").read_text(), addresses)
    assert set(re.findall(r"^ *(?:listen|server) ([^{:;]+)", site, re.M)) == {"127.0.0.1"}
    (folder / "counterfoil.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN_CONFIGURATION)
    (folder / "tls").mkdir()
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext "
        "subjectAltName=DNS:localhost -keyout tls/counterfoil.key -out tls/counterfoil.crt"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    return listening([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"], port)


def gunicorn(site):
    [line] = re.findall(r"^gunicorn .*", GUIDE, re.M)
    program, *arguments = replaced(line, {"ADDRESS:8000": f"127.0.0.1:{site.port}"}).split()
    return listening(
        [SCRIPTS / program, *arguments], site.port, cwd=site.folder, env=site.environment
    )


@pytest.fixture
def gateways(install, webhook, tmp_path_factory):
    """Two homes on one database. The webhook's receiver plays the provider."""
    example = dict(re.findall(r"^(\w+)=(.*)", (FILES / "environment").read_text(), re.M))
    del example["COUNTERFOIL_HOME"]
    shared = example | {
        "COUNTERFOIL_URL": f"https://localhost:{free_port()}",
        "COUNTERFOIL_METRICS_TOKEN": METRICS_TOKEN,
        "COUNTERFOIL_SECRET_KEY": "only for this test, and the same on both hosts",
        "COUNTERFOIL_INSTALLATION_ID": "two-hosts",
        "COUNTERFOIL_AUDIT_KEY": "07" * 32,
        "COUNTERFOIL_APPS": "helpdesk",
        "CREDITS_URL": webhook.url,
    }
    first = install(PRODUCTION, **shared)
    database = first.environment.get("DATABASE_URL", f"sqlite:///{first.home}/ledger.sqlite3")
    second = Installation(
        PRODUCTION, tmp_path_factory.mktemp("second"), DATABASE_URL=database, **shared
    )
    shutil.copytree(EXAMPLES / "first_action", second.folder, dirs_exist_ok=True)
    return first, second


@pytest.mark.timeout(900)  # A dozen processes start, and one poll runs its full length.
def test_an_order_is_approved_over_https_through_nginx_and_two_gateways(
    gateways, webhook, tmp_path
):
    first, second = gateways
    url = httpx.URL(first.environment["COUNTERFOIL_URL"])
    proxy = nginx(tmp_path, url.port, first, second)
    token = set_up(first, "first_action")
    first.start()
    trust = ssl.create_default_context(cafile=tmp_path / "tls/counterfoil.crt")
    options = {"base_url": url, "verify": trust, "timeout": DEADLINE_SECONDS, "trust_env": False}

    with (
        gunicorn(second),
        proxy,
        httpx.Client(headers={"Authorization": f"Bearer {token}"}, **options) as agent,
        httpx.Client(headers={"Origin": str(url)}, follow_redirects=True, **options) as browser,
        ThreadPoolExecutor(1) as pool,
    ):

        def status(seconds):
            return agent.get(f"/api/v1/operations/one?wait={seconds}").json()["status"]

        def scrape():
            headers = {"Authorization": f"Bearer {METRICS_TOKEN}"}
            return agent.get("/metrics", headers=headers).raise_for_status().text

        proposed, replayed = (agent.put("/api/v1/operations/one", json=PROPOSAL) for _ in range(2))
        assert (proposed.status_code, replayed.status_code) == (201, 200)
        assert status(25) == "awaiting_approval"  # The proxy outwaits the longest poll.

        waiter = pool.submit(wait_until, lambda: status(25) == "applied")
        page = browser.get(proposed.json()["url"])
        page = submit(browser, page, username="approver", password=PASSWORD)
        submit(browser, page, digest=proposed.json()["digest"], decision="approve")
        assert waiter.result()
        assert len(webhook.taken) == 1
        assert all(cookie.secure for cookie in browser.cookies.jar)
        assert "max-age" in page.headers["Strict-Transport-Security"]

        assert all('_latency_seconds{action="credit"' in scrape() for _ in gateways)
        used = set((tmp_path / "gateways.log").read_text().split())
        assert used == {f"127.0.0.1:{each.port}" for each in gateways}

        too_large = agent.put("/api/v1/operations/big", content=b" " * (1024 * 1024 + 1))
        assert (too_large.status_code, too_large.json()["status"]) == (413, 413)
        statement = {"file": ("march.csv", b" " * 12 * 1024 * 1024)}
        assert browser.post("/statements/", files=statement).status_code == 403  # Not nginx's 413.
        assert browser.post("/desk/", files=statement).status_code == 413
        plain = agent.get(f"http://localhost:{url.port + 1}/", headers={"Authorization": ""})
        assert plain.headers["Location"] == "https://localhost/"

        first.stop()  # It had the only worker.
        assert agent.put("/api/v1/operations/two", json=PROPOSAL).status_code == 201
        assert browser.get("/healthz").raise_for_status().json() == {"status": "no_worker"}
        assert "No worker is running" in browser.get("/").text


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    require(shutil.which("systemd-analyze"), "Needs systemd-analyze.")
    unit = tmp_path / "counterfoil.service"
    unit.write_text(
        replaced((FILES / unit.name).read_text(), {"/opt/counterfoil/bin": str(SCRIPTS)})
    )

    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)

    # An unknown key is only a warning.
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
