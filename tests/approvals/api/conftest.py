import json

import pytest
from django.test import Client

ORDER = {"payee": "SUP-42", "amount_minor": 1_250_000}


class Api:
    def __init__(self, token):
        self.http = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def send(self, method, path, body="", **options):
        if not isinstance(body, str | bytes):
            body = json.dumps(body)
        return self.http.generic(method, f"/api/v1/{path}", body, "application/json", **options)

    def propose(self, operation_id="one", **arguments):
        body = {"action": "transfer", "arguments": ORDER | arguments}
        return self.send("PUT", f"operations/{operation_id}", body)

    def get(self, operation_id="one"):
        return self.send("GET", f"operations/{operation_id}")

    def reply(self, text, operation_id="one", **fields):
        return self.send("POST", f"operations/{operation_id}/replies", {"text": text, **fields})

    def withdraw(self, operation_id="one"):
        return self.send("POST", f"operations/{operation_id}/withdraw")


def problem(response):
    """The status and the code of a response that must be a well-formed problem."""
    body = response.json()
    assert response["Content-Type"] == "application/problem+json"
    assert body["status"] == response.status_code
    assert body["type"] and body["title"] and body["detail"]
    return response.status_code, body["code"]


@pytest.fixture
def api(gateway):
    return Api(gateway.token)
