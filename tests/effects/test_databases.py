import sqlite3
from contextlib import closing

import pytest
from django.db.utils import ConnectionHandler

from effects import databases


@pytest.mark.parametrize(
    ("version", "mode"),
    [
        ((3, 40, 1), "PERSIST"),
        ((3, 44, 5), "PERSIST"),
        ((3, 44, 6), "WAL"),
        ((3, 45, 0), "PERSIST"),
        ((3, 50, 6), "PERSIST"),
        ((3, 50, 7), "WAL"),
        ((3, 51, 2), "PERSIST"),
        ((3, 51, 3), "WAL"),
    ],
)
def test_wal_is_used_only_where_sqlite_has_the_fix(monkeypatch, version, mode):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)

    assert databases.journal_mode() == mode


@pytest.mark.parametrize("mode", ["WAL", "PERSIST"])
def test_sqlite_commits_durably_in_either_mode(monkeypatch, tmp_path, django_db_blocker, mode):
    monkeypatch.setattr(databases, "journal_mode", lambda: mode)
    entry = databases.configuration(tmp_path / "ledger.sqlite3")

    with (
        django_db_blocker.unblock(),
        closing(ConnectionHandler({"default": entry})["default"]) as db,
    ):
        pragmas = ["journal_mode", "synchronous", "recursive_triggers", "busy_timeout"]
        values = [db.cursor().execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas]

    assert values == [mode.lower(), 2, 1, 60_000]
    assert db.transaction_mode == "IMMEDIATE"


def test_a_sqlite_url_means_the_same_as_its_path(tmp_path):
    path = tmp_path / "ledger.sqlite3"

    assert databases.configuration(f"sqlite:///{path}") == databases.configuration(str(path))


def test_postgresql_connections_last_and_are_checked_and_keep_the_urls_options():
    entry = databases.configuration("postgres://gate@localhost/ledger?connect_timeout=3")

    assert (entry["CONN_MAX_AGE"], entry["CONN_HEALTH_CHECKS"]) == (600, True)
    assert entry["OPTIONS"]["connect_timeout"] == 3
