import pytest

from erp_mock import suppliers
from erp_mock.models import Cancellation, Capture, Payout, PurchaseOrder
from tests.erp_mock.client import ORDER, uses_erp

pytestmark = uses_erp
AT_FIRST_REVISION = {"supplier:SUP-42": 1}


def test_orders_are_numbered_in_turn(erp_client):
    first = erp_client.order("a", expected=AT_FIRST_REVISION)
    assert first.status_code == 201
    assert first.json()["result"] == ORDER | {"order_number": "PO-000001"}
    assert erp_client.order("b").json()["result"]["order_number"] == "PO-000002"


def test_the_largest_amount_is_exact(erp_client):
    assert erp_client.order(amount_minor=2**63 - 1).status_code == 201
    assert PurchaseOrder.objects.get().amount_minor == 2**63 - 1
    assert erp_client.look_up("orders").json()["result"]["amount_minor"] == 2**63 - 1


def test_a_bank_account_that_changed_and_changed_back_is_stale_and_named(erp_client):
    original = suppliers.get("SUP-42").bank_account
    suppliers.change("SUP-42", bank_account="XX00 1")
    suppliers.change("SUP-42", bank_account=original)

    response = erp_client.order(expected=AT_FIRST_REVISION)

    receipt = response.json()
    assert (response.status_code, receipt["reason"]) == (422, "stale")
    assert receipt["changes"] == [
        {"revision": 2, "fact": "bank_account", "before": original, "after": "XX00 1"},
        {"revision": 3, "fact": "bank_account", "before": "XX00 1", "after": original},
    ]
    assert f"bank account changed from {original} to XX00 1" in receipt["detail"]
    assert not PurchaseOrder.objects.exists()


def test_a_supplier_blocked_since_the_expected_revision_is_stale(erp_client):
    suppliers.change("SUP-42", blocked=True)
    receipt = erp_client.order(expected=AT_FIRST_REVISION).json()
    assert receipt["reason"] == "stale"
    assert "status changed from eligible to blocked" in receipt["detail"]


def test_a_refusal_is_replayed_after_its_cause_has_gone(erp_client):
    suppliers.change("SUP-42", blocked=True)
    receipt = erp_client.order().json()
    assert receipt["reason"] == "supplier_blocked"
    assert receipt["changes"] == [
        {"revision": 2, "fact": "status", "before": "eligible", "after": "blocked"}
    ]
    suppliers.change("SUP-42", blocked=False)
    assert erp_client.order().json() == receipt
    assert not PurchaseOrder.objects.exists()


@pytest.mark.parametrize(
    ("write", "fields", "reason"),
    [
        ("order", {"supplier_id": "SUP-0"}, "unknown_supplier"),
        ("order", {"supplier_id": "SUP-66"}, "supplier_blocked"),
        ("capture", {"invoice_id": "INV-0"}, "unknown_invoice"),
        ("capture", {"currency": "JPY"}, "currency_mismatch"),
        ("capture", {"amount_minor": 1_250_001}, "amount_exceeds_invoice"),
    ],
)
def test_a_business_refusal_is_a_not_applied_receipt(erp_client, write, fields, reason):
    receipt = getattr(erp_client, write)(**fields).json()
    assert (receipt["status"], receipt["reason"]) == ("not_applied", reason)
    assert PurchaseOrder.objects.count() == Capture.objects.count() == 0


def test_an_invoice_can_be_charged_twice(erp_client):
    erp_client.capture("a", amount_minor=1_250_000)
    erp_client.capture("b", amount_minor=1_250_000)
    assert Capture.objects.filter(invoice="INV-1042").count() == 2


def test_a_payment_is_made_once_for_its_key_and_the_order_can_no_longer_be_cancelled(erp_client):
    erp_client.order()
    assert [erp_client.pay().status_code for _ in range(2)] == [201, 200]
    assert erp_client.look_up("payouts").json()["result"]["payout_number"] == "PAY-000001"
    assert erp_client.cancel().json()["reason"] == "order_paid"
    assert (Payout.objects.count(), PurchaseOrder.objects.get().state) == (1, "paid")


def test_an_order_is_cancelled_once_and_then_takes_no_payment(erp_client):
    erp_client.order()
    erp_client.fence("cancellations", "fenced")
    assert erp_client.cancel("fenced").json()["reason"] == "fenced"
    assert [erp_client.cancel().status_code for _ in range(2)] == [201, 200]
    assert erp_client.cancel("other").json()["reason"] == "order_cancelled"
    assert erp_client.pay().json()["reason"] == "order_cancelled"
    assert (Cancellation.objects.count(), PurchaseOrder.objects.get().state) == (1, "cancelled")


def test_a_payment_that_does_not_fit_its_order_or_the_bank_is_refused(erp_client):
    erp_client.order(amount_minor=3_000_000)
    misfits = {
        "unknown_order": {"order_number": "PO-9"},
        "supplier_mismatch": {"supplier_id": "SUP-17"},
        "stale": {"expected": {"supplier:SUP-42": 2}},
        "currency_mismatch": {"currency": "JPY"},
        "amount_exceeds_order": {"amount_minor": 3_000_001},
        "over_bank_limit": {"amount_minor": 2_500_001},
    }
    for reason, fields in misfits.items():
        assert erp_client.pay(reason, **fields).json()["reason"] == reason
    assert not Payout.objects.exists()
