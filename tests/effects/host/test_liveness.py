"""The contract that lets several hosts share PostgreSQL, on a server that is set against it."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime
from urllib.parse import quote

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, connection, transaction
from django.db.utils import ConnectionHandler

from effects import databases, seam
from tests.servers import postgresql_database

pytestmark = pytest.mark.postgresql


@pytest.fixture
def connect(django_db_blocker):
    def connect(options=""):
        query = f"{'&' if '?' in url else '?'}options={quote(options)}" if options else ""
        handler = ConnectionHandler({"default": databases.configuration(url + query)})
        return stack.enter_context(closing(handler["default"])).cursor()

    with django_db_blocker.unblock(), postgresql_database() as url, ExitStack() as stack:
        yield connect


def test_a_frozen_process_loses_its_locks_and_its_commit(connect):
    frozen, other = connect("-c idle_in_transaction_session_timeout=200ms"), connect()
    frozen.execute("BEGIN; SELECT pg_advisory_xact_lock(1)")

    other.execute("SELECT pg_advisory_xact_lock(1)")

    with pytest.raises(databases.OUTAGES):
        frozen.execute("COMMIT")


def test_nobody_waits_for_a_lock_for_ever(connect):
    holder, other = connect(), connect("-c lock_timeout=50ms")
    holder.execute("SELECT pg_advisory_lock(1)")

    with pytest.raises(OperationalError, match="lock timeout"):
        other.execute("SELECT pg_advisory_xact_lock(1)")


def test_a_read_only_server_counts_as_an_outage(connect):
    with pytest.raises(databases.OUTAGES, match="read-only"):
        connect("-c default_transaction_read_only=on").execute("CREATE TABLE t ()")


@pytest.mark.django_db(transaction=True)
def test_a_project_with_another_isolation_is_refused_its_locks():
    with pytest.raises(ImproperlyConfigured, match="repeatable read"), transaction.atomic():
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        seam.lock(["anything"])


@pytest.mark.django_db
def test_the_time_is_the_databases_whatever_this_hosts_clock_says(monkeypatch):
    class Wrong(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2000, 1, 1, tzinfo=UTC)

    monkeypatch.setattr(seam, "datetime", Wrong)
    began = connection.cursor().execute("SELECT now()").fetchone()[0]

    assert seam.now() > began
