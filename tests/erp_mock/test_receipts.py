import httpx
import pytest
from django.db import DatabaseError

from erp_mock import payments
from erp_mock.errors import ErpError
from erp_mock.models import Capture, Delivery, PurchaseOrder, Receipt
from tests.erp_mock.client import CAPTURE, uses_erp

pytestmark = uses_erp


def test_a_repeated_key_gets_the_first_receipt(erp_client):
    first, second = erp_client.order("a/b?%"), erp_client.order("a/b?%")
    assert (first.status_code, second.status_code) == (201, 200)
    assert first.json() == second.json() == erp_client.look_up("orders", "a/b?%").json()
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (2, 1)


def test_a_repeated_key_with_other_content_is_a_conflict_that_names_the_field(erp_client):
    erp_client.order()
    response = erp_client.order(amount_minor=1)
    assert (response.status_code, response.json()["code"]) == (409, "key_conflict")
    assert "amount_minor" in response.json()["detail"]
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (2, 1)


def test_an_order_whose_receipt_cannot_be_stored_is_rolled_back(erp_client, monkeypatch):
    def fail(receipt):
        raise DatabaseError("disk full")

    monkeypatch.setattr(Receipt, "save", fail)
    with pytest.raises(httpx.TransportError):
        erp_client.order()
    assert not PurchaseOrder.objects.exists()


def test_a_fenced_key_is_refused_for_good(erp_client):
    fenced = erp_client.fence("orders").json()
    assert (fenced["status"], fenced["reason"]) == ("not_applied", "fenced")
    assert erp_client.order().json() == fenced
    assert not PurchaseOrder.objects.exists()


def test_a_fence_that_comes_too_late_gets_the_applied_receipt(erp_client):
    receipt = erp_client.capture().json()
    assert erp_client.fence("captures").json() == receipt


def test_payment_modes_and_keys_do_not_reach_orders(erp_client):
    erp_client.capture()
    payments.set_modes(keys="ignored", lookup="none")
    assert [erp_client.order().status_code for _ in range(2)] == [201, 200]
    assert erp_client.look_up("orders").json()["status"] == "applied"


def test_ignored_keys_charge_twice_and_cannot_be_fenced_but_can_be_looked_up(erp_client):
    payments.set_modes(keys="ignored")
    first = erp_client.capture().json()
    erp_client.capture()
    assert Capture.objects.count() == 2
    assert erp_client.fence("captures").status_code == 501
    assert erp_client.look_up("captures").json() == first


def test_captures_without_a_key_charge_twice(erp_client):
    for _ in range(2):
        erp_client.post("/captures", json=CAPTURE)
    assert Capture.objects.count() == 2


def test_a_key_is_forgotten_at_the_end_of_its_lifetime(erp_client, advance_erp_clock):
    payments.set_modes(keys="forgotten", key_lifetime_seconds=100)
    erp_client.capture()
    advance_erp_clock(99)
    assert erp_client.capture().status_code == 200
    advance_erp_clock(1)
    assert erp_client.capture().status_code == 201
    assert Capture.objects.count() == 2


def test_a_fence_on_a_forgotten_key_hides_a_success_that_the_lookup_still_finds(erp_client):
    payments.set_modes(keys="forgotten", key_lifetime_seconds=3600)
    erp_client.capture()
    assert payments.forget_keys() == 1
    assert erp_client.fence("captures").json()["reason"] == "fenced"
    assert erp_client.look_up("captures").json()["status"] == "applied"


def test_honoured_keys_cannot_be_forgotten():
    with pytest.raises(ErpError, match="only while"):
        payments.forget_keys()


def test_a_lagging_lookup_is_empty_for_thirty_seconds(erp_client, advance_erp_clock):
    payments.set_modes(lookup="lagging")
    erp_client.capture()
    advance_erp_clock(29)
    assert erp_client.look_up("captures").json()["status"] == "absent"
    advance_erp_clock(1)
    assert erp_client.look_up("captures").json()["status"] == "applied"


def test_a_lagging_lookup_catches_up_when_told(erp_client, advance_erp_clock):
    payments.set_modes(lookup="lagging")
    erp_client.capture()
    assert payments.catch_up() == 1
    assert erp_client.look_up("captures").json()["status"] == "applied"


def test_the_modes_are_readable_and_a_missing_lookup_says_so(erp_client):
    payments.set_modes(keys="forgotten", lookup="none")
    assert erp_client.get("/payments").json() == {
        "keys": "forgotten",
        "key_lifetime_seconds": 60,
        "lookup": "none",
        "fence": True,
        "revision": 2,
    }
    assert erp_client.look_up("captures").status_code == 501
