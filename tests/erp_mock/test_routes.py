import codecs
import json

import pytest

from erp_mock.models import Delivery
from tests.erp_mock.client import ORDER, uses_erp

pytestmark = uses_erp


def test_suppliers_and_invoices_can_be_read(erp_client):
    supplier = erp_client.get("/suppliers/SUP-42").json()
    assert (supplier["name"], supplier["revision"]) == ("Example Metals", 1)
    assert erp_client.get("/suppliers/SUP-58").json()["name"] == "شركة المثال للتجارة"
    assert erp_client.get("/invoices/INV-1042").json()["amount_minor"] == 1_250_000
    for path in ["/suppliers/SUP-0", "/invoices/%00%ff", "/", "/suppliers"]:
        assert erp_client.get(path).status_code == 404


def test_a_bad_write_names_its_cause_and_records_nothing(erp_client):
    for fields in [
        {"amount_minor": 0},
        {"amount_minor": 2**63},
        {"amount_minor": True},
        {"amount_minor": 1.0},
        {"supplier_id": "SUP-42\n"},
        {"currency": "eur"},
        {"colour": "red"},
        {"expected": {"supplier:SUP-17": 1}},
    ]:
        response = erp_client.order(**fields)
        assert response.status_code == 400
        assert next(iter(fields)) in response.json()["detail"]
    for body in [b"", b'{"supplier_id', b"\xff", b"[]", b'{"\\ud800": 1}', b"[" * 10_000]:
        response = erp_client.post("/orders", content=body, headers={"Idempotency-Key": "k"})
        assert response.json()["detail"].startswith("body: ")
    assert "Idempotency-Key" in erp_client.post("/orders", json=ORDER).json()["detail"]
    assert not Delivery.objects.exists()


def test_a_body_with_a_bom_and_crlf_is_the_same_request(erp_client):
    erp_client.order("k")
    body = codecs.BOM_UTF8 + json.dumps(ORDER, indent=2).replace("\n", "\r\n").encode()
    response = erp_client.post("/orders", content=body, headers={"Idempotency-Key": "k"})
    assert response.status_code == 200


@pytest.mark.parametrize("credential", [b"", b"Bearer wrong", b"Bearer \xe9"])
def test_only_the_credential_opens_the_erp(erp_client, credential):
    erp_client.headers = {b"Authorization": credential}
    assert erp_client.order().status_code == 401
    assert erp_client.get("/suppliers/SUP-42").status_code == 401
    assert not Delivery.objects.exists()
