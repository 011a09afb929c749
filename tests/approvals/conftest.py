import pytest
from django.test import Client

from tests import quorum


@pytest.fixture
def client_of(patient):
    def client_of(person):
        client = Client()
        client.force_login(person, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return client_of


@pytest.fixture
def approver(gateway, client_of):
    return client_of(gateway.approver)


@pytest.fixture
def admins(gateway):
    return quorum.add_admins(gateway)
