"""The session settings, straight to the server and through a real PgBouncer."""

from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest
from django.db import DataError
from django.db.utils import ConnectionHandler

from effects import databases
from effects.host import wakeups
from tests.servers import DEADLINE_SECONDS, pgbouncer, postgresql_database

pytestmark = pytest.mark.postgresql

OURS = {
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": "30s",
    "lock_timeout": "1min",
    "synchronous_commit": "on",
}


@pytest.fixture(scope="module")
def contrary_database():
    import psycopg

    with postgresql_database() as url:
        with psycopg.connect(url, autocommit=True) as owner:
            for setting in ("default_transaction_isolation=serializable", "synchronous_commit=off"):
                owner.execute(f"ALTER DATABASE {owner.info.dbname} SET {setting}")
        yield url


@pytest.fixture(params=["direct", "pgbouncer", "pgbouncer that ignores options"])
def url(request, contrary_database):
    if request.param == "direct":
        yield contrary_database
    else:
        ignored = "options" if "ignores" in request.param else ""
        with pgbouncer(contrary_database, ignore_startup_parameters=ignored) as url:
            yield url


@pytest.fixture
def connect(django_db_blocker):
    def connect(url, options="", pool=None):
        query = f"{'&' if '?' in url else '?'}options={quote(options)}" if options else ""
        entry = databases.configuration(url + query)
        if pool:
            entry |= {"CONN_MAX_AGE": 0, "CONN_HEALTH_CHECKS": False}
            entry["OPTIONS"]["pool"] = pool
        # Django keeps its pools by alias.
        database = ConnectionHandler({"default": {}, "own": entry})["own"]
        stack.callback(database.close_pool)
        return stack.enter_context(closing(database))

    with django_db_blocker.unblock(), ExitStack() as stack:
        yield connect


def shown(connection, names=OURS):
    return {name: connection.cursor().execute(f"SHOW {name}").fetchone()[0] for name in names}


def test_our_settings_are_in_force(connect, url):
    assert shown(connect(url)) == OURS


def test_the_url_can_change_all_but_the_isolation(connect, url):
    options = (
        r"-c lock_timeout=5\ s --Synchronous-Commit=local -cidle_in_transaction_session_timeout=9s "
        r"-c default_transaction_isolation=repeatable\ read"
    )

    assert shown(connect(url, options)) == OURS | {
        "lock_timeout": "5s",
        "synchronous_commit": "local",
        "idle_in_transaction_session_timeout": "9s",
    }


def test_other_options_reach_the_server_as_they_are(connect, contrary_database):
    database = connect(contrary_database, r"-c search_path=a,\ b -c lock_timeout=5s -S 512")

    expected = {"search_path": "a, b", "lock_timeout": "5s", "work_mem": "512kB"}
    assert shown(database, expected) == expected


def test_a_connection_whose_settings_were_refused_is_never_used(connect, contrary_database):
    database = connect(contrary_database, "-c lock_timeout=soon")

    with pytest.raises(DataError, match='"lock_timeout": "soon"'):
        database.cursor()

    assert database.connection.closed


def test_a_pooled_connection_is_set_up_once(connect, url):
    database = connect(url, pool={"min_size": 1, "max_size": 1})
    assert shown(database) == OURS
    database.cursor().execute("SET lock_timeout = '7s'")

    database.close()

    assert shown(database) == OURS | {"lock_timeout": "7s"}


def test_the_first_request_after_a_restart_gets_a_live_connection(connect, url, contrary_database):
    database = connect(url, pool={"min_size": 8, "max_size": 8})
    database.pool.open(wait=True)
    idle = [database.pool.getconn() for _ in range(8)]
    for each in idle:
        database.pool.putconn(each)
    connect(contrary_database).cursor().execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid != pg_backend_pid()"
    )
    for each in idle:
        assert wakeups.readable([each.fileno()], DEADLINE_SECONDS)

    assert shown(database) == OURS


def test_the_listener_has_the_settings_and_hears_wakeups(connect, url, monkeypatch):
    database = connect(url, pool={"min_size": 1, "max_size": 1})
    monkeypatch.setattr(wakeups, "connections", {"default": database})

    with closing(wakeups._Channel()) as channel:
        assert shown(channel.connection) == OURS
        database.cursor().execute(f"NOTIFY {wakeups.CHANNEL}, 'work'")

        assert wakeups.readable([channel.fileno()], DEADLINE_SECONDS)
        assert channel.topics() == ["work"]
