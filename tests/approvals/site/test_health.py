import os
import resource
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from django.db import OperationalError, connection, connections

from effects.running import heartbeats
from tests.servers import ON_POSTGRESQL, PRODUCTION

pytestmark = pytest.mark.django_db(transaction=True)

BANNER = "No worker is running"


def answers(client):
    responses = [client.get(path) for path in ("/healthz", "/healthz/worker")]
    [status] = {response.json()["status"] for response in responses}
    return status, *(response.status_code for response in responses)


def test_the_site_is_healthy_while_its_database_answers_and_a_worker_runs(client):
    heartbeats.Writer().beat()

    assert answers(client) == ("ok", 200, 200)


def test_a_silent_worker_alarms_the_monitor_but_not_the_load_balancer(client, fake_clock):
    heartbeats.Writer().beat()

    fake_clock.advance(heartbeats.SILENCE.total_seconds())

    assert answers(client) == ("no_worker", 200, 503)


def test_the_site_is_unhealthy_without_its_database_and_keeps_the_cause_to_itself(client):
    def refuse(*query):
        raise OperationalError("db.internal refused the connection")

    with connection.execute_wrapper(refuse):
        assert answers(client) == ("database_unreachable", 503, 503)
        assert "db.internal" not in client.get("/healthz").text


@contextmanager
def session_setting(name, value):
    connection.cursor().execute(f"SET {name} = {value}")
    try:
        yield
    finally:
        connection.cursor().execute(f"RESET {name}")


@contextmanager
def no_space():
    if ON_POSTGRESQL:
        with session_setting("temp_file_limit", 0):
            yield
        return
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    log_bytes = Path(f"{connection.settings_dict['NAME']}-wal").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (log_bytes, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@contextmanager
def read_only():
    if ON_POSTGRESQL:
        with session_setting("default_transaction_read_only", "on"):
            yield
        return
    with pytest.MonkeyPatch.context() as patch:
        # A file's mode does not bind root, who runs the tests in CI.
        patch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        yield


@pytest.mark.parametrize("fault", [no_space, read_only])
def test_the_site_says_for_as_long_as_it_lasts_that_it_cannot_write(client, fault):
    heartbeats.Writer().beat()

    with fault():
        found = answers(client)

    assert found == ("cannot_write", 503, 503)
    assert answers(client) == ("ok", 200, 200)


def test_health_does_not_wait_for_a_writer(client):
    heartbeats.Writer().beat()

    with closing(connections.create_connection("default")) as writer:
        writer.set_autocommit(False)
        writer.cursor().execute("DELETE FROM effects_heartbeat")

        assert answers(client) == ("ok", 200, 200)


def test_pages_tell_people_who_have_signed_in_that_no_worker_runs(client, gateway):
    assert BANNER not in client.get("/accounts/login/").text

    client.force_login(gateway.approver)
    assert BANNER in client.get("/").text

    heartbeats.Writer().beat()
    assert BANNER not in client.get("/").text


@pytest.mark.extended
def test_a_worker_does_not_start_with_settings_that_fail_the_checks(install):
    site = install(PRODUCTION, COUNTERFOIL_WEBHOOK_URL="http://127.0.0.1:9/unsigned")

    result = site.run("worker", "--once", check=False)

    assert result.returncode == 1
    assert "COUNTERFOIL_WEBHOOK_SECRET" in result.stderr
    assert "Traceback" not in result.stderr
