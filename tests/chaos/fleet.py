"""The processes under test: web servers, workers and the ERP, each in a process group."""

import os
import secrets
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress
from importlib.resources import files
from urllib.parse import quote

import httpx

from tests.servers import DEADLINE_SECONDS, DEMO, SCRIPTS, Installation, wait_until

AGENT, APPROVER = "bot", "approver"
# Both are shorter than their defaults, so that a freeze of a few seconds outlasts them.
LEASE_SECONDS = 3
IDLE_IN_TRANSACTION_SECONDS = 3


class Process:
    def __init__(self, name, site, *command, url=None):
        self.name, self.site, self.command, self.url = name, site, command, url
        self.log = site.folder / f"{name}.log"
        self.popen = None

    @property
    def pid(self):
        return self.popen.pid

    def start(self):
        self.popen = subprocess.Popen(
            self.command,
            cwd=self.site.folder,
            env=self.site.environment | {"DJANGO_SETTINGS_MODULE": "erp_mock.demo.settings"},
            stdin=subprocess.DEVNULL,
            # Through a pipe, so that it can still log while its disk is full.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        self.logger = threading.Thread(target=self._log, args=[self.popen.stdout], daemon=True)
        self.logger.start()

    def _log(self, output):
        with output, self.log.open("ab", buffering=0) as log:
            log.writelines(output)

    def last_words(self):
        self.logger.join(DEADLINE_SECONDS)
        return self.log.read_text().splitlines()[-1:]

    def answers(self):
        assert self.popen.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", trust_env=False).status_code in (200, 401)
        return False

    def health(self):
        return httpx.get(f"{self.url}/healthz", timeout=DEADLINE_SECONDS, trust_env=False).json()

    def signal(self, number):
        if self.popen and self.popen.poll() is None:
            os.killpg(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        if self.popen:
            self.popen.wait()

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(DEADLINE_SECONDS)

    def family(self):
        """Its own process ID and those of its children."""
        listing = subprocess.check_output(["ps", "-A", "-opid=", "-opgid="], text=True)
        pairs = [map(int, line.split()) for line in listing.splitlines()]
        return [pid for pid, group in pairs if group == self.pid]


class Fleet:
    """On SQLite, one gateway with two workers. On PostgreSQL, two gateways with three."""

    def __init__(self, folder, cluster=None, pooler_url=None):
        self.cluster = cluster
        self.password = secrets.token_hex(12)
        names = ("SECRET_KEY", "INSTALLATION_ID", "AUDIT_KEY", "ERP_TOKEN")
        shared = {f"COUNTERFOIL_{name}": secrets.token_hex(32) for name in names}
        outside = self._site(folder / "erp", shared)
        command = (DEMO, "erp", "serve", f"--port={outside.port}")
        self.erp = Process("erp", outside, *command, url=f"http://127.0.0.1:{outside.port}")

        shared["COUNTERFOIL_LEASE_SECONDS"] = str(LEASE_SECONDS)
        if cluster:
            option = f"-c idle_in_transaction_session_timeout={IDLE_IN_TRANSACTION_SECONDS}s"
            shared["DATABASE_URL"] = f"{pooler_url or cluster.url}?options={quote(option)}"
        self.sites = [self._site(folder / name, shared) for name in ("ab" if cluster else "a")]
        self.webs = [self._web(site) for site in self.sites]
        self.workers = [
            Process(f"worker-{number}", site, DEMO, "worker")
            for number, site in enumerate([self.sites[0], *self.sites], 1)
        ]
        self.processes = [self.erp, *self.webs, *self.workers]

    def _site(self, folder, variables):
        folder.mkdir()
        return Installation(DEMO, folder, **variables)

    def _web(self, site):
        address = f"127.0.0.1:{site.port}"
        command = (SCRIPTS / "gunicorn", "--config=python:approvals.site.webserver", "-b", address)
        return Process("web", site, *command, url=f"http://{address}")

    def start(self):
        self.erp.site.run("migrate")
        self.erp.start()
        for site in self.sites:
            site.home.mkdir(mode=0o700)
            # Empty databases, copied only to save migrating them again.
            for name in ("erp.sqlite3", *([] if self.cluster else ["ledger.sqlite3"])):
                shutil.copy(self.erp.site.home / name, site.home)
            (site.home / "erp.url").write_text(self.erp.url)
        run = self.sites[0].run
        run("person", "add", APPROVER, "--role=approver", "--password-stdin", input=self.password)
        for process in (*self.webs, *self.workers):
            process.start()
        run("person", "add", "buyer")
        run("policy", "activate", files("erp_mock.demo") / "policy.toml")
        self.token = run("agent", "add", AGENT, "--for=buyer").stdout.strip()
        wait_until(self.erp.answers)
        self.erp.site.run("erp", "payments", "--keys=ignored")
        for web in self.webs:
            wait_until(web.answers)

    def kill(self):
        for process in self.processes:
            process.kill()

    def ledger(self, sql):
        if self.cluster:
            return self.cluster.query(sql)
        return _sqlite(self.sites[0].home / "ledger.sqlite3", sql)

    def at_erp(self, sql, *rows):
        """Straight to its file, since a command for each fault would be too slow to aim."""
        return _sqlite(self.erp.site.home / "erp.sqlite3", sql, rows)


def _sqlite(path, sql, rows=()):
    with closing(sqlite3.connect(path, timeout=DEADLINE_SECONDS)) as connection, connection:
        connection.execute("PRAGMA wal_autocheckpoint=0")  # As the manual asks of other writers.
        return (connection.executemany(sql, rows) if rows else connection.execute(sql)).fetchall()
