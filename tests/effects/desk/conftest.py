import pytest

from tests.effects.web.people import person


@pytest.fixture
def operator(client):
    client.force_login(person("operator"), "django.contrib.auth.backends.ModelBackend")
    return client
