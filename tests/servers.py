"""Real installations for tests: a home folder, a database, commands and `serve`, as processes."""

import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from tests import forks
from tests.requirements import require

SCRIPTS = Path(sysconfig.get_path("scripts"))
DEMO = SCRIPTS / "counterfoil-demo"
PRODUCTION = SCRIPTS / "counterfoil"

DATABASE_URL = os.environ.get("DATABASE_URL", "")
ON_POSTGRESQL = DATABASE_URL.startswith("postgres")
DEADLINE_SECONDS = 120  # Reached only when something is wrong, so it can suit a busy machine.


class Installation:
    """One home folder, which lies in `folder`, the current directory of all its processes."""

    def __init__(self, script, folder, **variables):
        self.script = script
        self.folder = folder
        self.home = folder / "home"
        self.port = free_port()
        self.url = f"http://localhost:{self.port}"
        self.process = None
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("COUNTERFOIL_", "DJANGO_", "DATABASE_URL"))
        } | {"COUNTERFOIL_HOME": str(self.home), **variables}

    def copy_databases(self, home):
        """Make the home folder, with the SQLite files of another and none of its secrets."""
        self.home.mkdir(mode=0o700)
        for file in home.glob("*.sqlite3"):
            shutil.copy(file, self.home)

    def run(self, *arguments, **options):
        """Run a command to its end, beside the server if there is one."""
        return self._run(
            partial(subprocess.run, capture_output=True, text=True), arguments, **options
        )

    def call(self, *arguments, **options):
        """Like `run`, but spared the start of Python. Each command needs one test by `run`."""
        assert not any(name.startswith("PYTHON") for name in options), "Only `run` heeds those."
        return self._run(forks.run, arguments, **options)

    def _run(self, runner, arguments, /, check=True, input="", **variables):
        result = runner(
            [self.script, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | variables,
            input=input,
            timeout=DEADLINE_SECONDS,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def start(self, *arguments):
        """Start `serve`, and wait for its welcome. After a stop or a kill, this is a restart."""
        assert self.process is None, "It is running already."
        with (self.folder / "serve.log").open("w") as log:
            self.process = subprocess.Popen(
                [self.script, "serve", f"--port={self.port}", *arguments],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        wait_until(lambda: "is running at" in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        return self

    @property
    def output(self):
        """What the latest `serve` and its children have printed."""
        return (self.folder / "serve.log").read_text(errors="replace")

    def stop(self):
        """Stop the server as a service manager would, and return its exit status."""
        self.process.terminate()
        status = self.process.wait(DEADLINE_SECONDS)
        self.kill()
        return status

    def kill(self):
        """End the server and all its children at once, as a power cut would."""
        if self.process is None:
            return
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not self.processes())
        self.process = None

    def processes(self):
        """The living processes of this server, as {ID: (parent's ID, command line)}."""
        columns = [f"-o{column}=" for column in ("pid", "ppid", "pgid", "stat", "args")]
        listing = subprocess.check_output(["ps", "-Aww", *columns], text=True, errors="replace")
        rows = [line.split(maxsplit=4) for line in listing.splitlines()]
        return {
            int(row[0]): (int(row[1]), row[4])
            for row in rows
            if row[2:3] == [str(self.process.pid)] and not row[3].startswith("Z")
        }

    def child(self, word):
        """The process ID of the child "gunicorn", "worker" or "erp", or None."""
        for pid, (parent, command) in self.processes().items():
            if parent == self.process.pid and word in command.split():
                return pid
        return None


def wait_until(condition, seconds=DEADLINE_SECONDS):
    """Return the first true value of `condition()`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {seconds} s."
        time.sleep(0.05)
    return value


def free_port():
    """A port that is free, as is the next. Both lie below those that the kernel hands out."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000, 2)
        with suppress(OSError), ExitStack() as stack:
            for each in (port, port + 1):
                stack.enter_context(socket.create_server(("127.0.0.1", each)))
            return port


@contextmanager
def postgresql_database(template_url=None):
    """Yield the URL of a new database on the server that DATABASE_URL names."""
    import psycopg

    name = f"test_counterfoil_{secrets.token_hex(6)}"
    template = urlsplit(template_url).path[1:] if template_url else "template1"
    with psycopg.connect(DATABASE_URL, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        url = urlsplit(DATABASE_URL)
        yield f"{url.scheme}://{url.netloc}/{name}?{url.query}".removesuffix("?")
    finally:
        with psycopg.connect(DATABASE_URL, autocommit=True) as server:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def pgbouncer_program():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def pgbouncer(url, **settings):
    """Yield the URL of the same database behind a new PgBouncer on loopback, in session mode."""
    require(program := pgbouncer_program(), "Needs PgBouncer.")
    server, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory(prefix="counterfoil-pgbouncer-") as folder:
        Path(folder, "users").write_text(f'"{server.username}" "{server.password or ""}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": "users",
            "pool_mode": "session",
            **({"user": "nobody"} if os.geteuid() == 0 else {}),  # It refuses to run as root.
            **settings,
        }
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host={server.hostname} port={server.port or 5432}\n[pgbouncer]\n"
            + "".join(f"{name} = {value}\n" for name, value in settings.items())
        )
        log = Path(folder, "log")
        with log.open("w") as output:
            process = subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, stderr=output)
        try:
            wait_until(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield server._replace(netloc=f"{server.username}@127.0.0.1:{port}").geturl()
        finally:
            process.kill()
            process.wait()
