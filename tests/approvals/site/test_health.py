import pytest
from django.db import OperationalError, connection

from effects.running import heartbeats
from tests.servers import PRODUCTION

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


def test_pages_tell_people_who_have_signed_in_that_no_worker_runs(client, gateway):
    assert BANNER not in client.get("/accounts/login/").text

    client.force_login(gateway.approver)
    assert BANNER in client.get("/").text

    heartbeats.Writer().beat()
    assert BANNER not in client.get("/").text


def test_a_worker_does_not_start_with_settings_that_fail_the_checks(install):
    site = install(PRODUCTION, COUNTERFOIL_WEBHOOK_URL="http://127.0.0.1:9/unsigned")

    result = site.run("worker", "--once", check=False)

    assert result.returncode == 1
    assert "COUNTERFOIL_WEBHOOK_SECRET" in result.stderr
    assert "Traceback" not in result.stderr
