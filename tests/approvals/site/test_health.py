import pytest
from django.db import OperationalError, connection

pytestmark = pytest.mark.django_db(transaction=True)


def test_the_site_is_healthy_while_its_database_answers(client):
    response = client.get("/healthz")

    assert (response.status_code, response.json()) == (200, {"status": "no_worker"})


def test_the_site_is_unhealthy_without_its_database_and_keeps_the_cause_to_itself(client):
    def refuse(*query):
        raise OperationalError("db.internal refused the connection")

    with connection.execute_wrapper(refuse):
        response = client.get("/healthz")

    assert (response.status_code, response.json()) == (503, {"status": "database_unreachable"})
