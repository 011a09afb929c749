"""A process that is frozen while it holds a lock must not stop the others for ever."""

import signal
import sqlite3
from contextlib import closing

import pytest

from approvals.site import supervisor
from effects.databases import MIGRATION_LOCK
from tests.servers import DEADLINE_SECONDS, PRODUCTION, wait_until

HOLDER = """
import os, signal, sqlite3, sys
ledger = sqlite3.connect(sys.argv[1])
ledger.execute("BEGIN IMMEDIATE")
os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_the_supervisor_frees_sqlites_write_lock_from_a_frozen_child(tmp_path, monkeypatch):
    (tmp_path / "holder.py").write_text(HOLDER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(supervisor, "FROZEN_SECONDS", 2 * DEADLINE_SECONDS)
    child = supervisor.Child("worker", "holder", [str(tmp_path / "ledger")])
    child.start()
    wait_until(lambda: not child.kill_if_frozen() and child.frozen_at)

    with closing(sqlite3.connect(tmp_path / "ledger", timeout=0)) as other:
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(supervisor, "FROZEN_SECONDS", 0)
        assert child.kill_if_frozen()
        other.execute("BEGIN IMMEDIATE")
    assert child.reap() == f"The worker was killed by signal {signal.SIGKILL.value}"


@pytest.mark.postgresql
def test_a_host_that_is_frozen_while_it_starts_keeps_no_other_from_starting(install):
    import psycopg

    site = install(PRODUCTION)
    with psycopg.connect(site.environment["DATABASE_URL"], autocommit=True) as frozen:
        frozen.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])

        assert site.run("worker", "--once").returncode == 0
