"""A PostgreSQL server of our own, on loopback, which we may restart and make refuse writes."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.servers import free_port


def programs():
    """The folder of the newest server that is installed, or None."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = max(debian, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = {"user": folder_owner(), "extra_groups": []} if os.geteuid() == 0 else {}
        command = [programs() / program, "--pgdata=data", *arguments]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **user)
        assert result.returncode == 0, result.stdout + result.stderr

    def start(self):
        # The default isolation is one under which the ledger's locking would be wrong.
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c max_connections=200"
        options += r" -c default_transaction_isolation=repeatable\ read"
        self.run("pg_ctl", "start", "--log=server.log", "--timeout=120", f"--options={options}")

    def crash(self):
        """Stop with no checkpoint, so that the next start must replay the log."""
        self.run("pg_ctl", "stop", "--mode=immediate")

    def query(self, sql):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def set_read_only(self, value):
        self.query(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        self.query("SELECT pg_reload_conf()")


def folder_owner():
    return "nobody" if os.geteuid() == 0 else os.geteuid()


@contextmanager
def private():
    with tempfile.TemporaryDirectory(prefix="counterfoil-cluster-") as folder:
        shutil.chown(folder, folder_owner())
        cluster = Cluster(Path(folder))
        cluster.run("initdb", "-Upostgres", "--auth=trust", "-EUTF8", "--locale=C", "--no-sync")
        try:
            cluster.start()
            yield cluster
        finally:
            if (cluster.folder / "data" / "postmaster.pid").exists():
                cluster.crash()
