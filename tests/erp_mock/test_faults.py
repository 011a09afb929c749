import httpx
import pytest

from erp_mock import deliveries, faults, payments
from erp_mock.models import Capture, Delivery, PurchaseOrder
from tests.erp_mock.client import uses_erp
from tests.servers import wait_until

pytestmark = uses_erp


def lose(write, **fields):
    with pytest.raises(httpx.RemoteProtocolError, match="without sending a response"):
        write(**fields)


@pytest.mark.parametrize(
    ("fault", "orders"), [("before-commit", 0), ("after-commit-before-ack", 1)]
)
def test_a_lost_reply_looks_the_same_on_either_side_of_the_commit(erp_client, fault, orders):
    faults.arm(fault)
    lose(erp_client.order)
    assert PurchaseOrder.objects.count() == orders
    assert erp_client.order().json()["status"] == "applied"
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (2, 1)


@pytest.mark.parametrize(
    ("fault", "status", "delivered", "orders"),
    [
        ("500-after-commit", 500, 1, 1),
        ("duplicate-delivery", 200, 2, 1),
        ("rate-limit", 429, 1, 0),
        ("outage", 503, 1, 0),
    ],
)
def test_a_fault_that_answers(erp_client, fault, status, delivered, orders):
    faults.arm(fault)
    response = erp_client.order()
    assert response.status_code == status
    assert response.headers.get("Retry-After") == ("2" if status == 429 else None)
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (delivered, orders)


def test_a_duplicate_delivery_charges_twice_where_keys_are_ignored(erp_client):
    payments.set_modes(keys="ignored")
    faults.arm("duplicate-delivery")
    erp_client.capture()
    assert Capture.objects.count() == 2


def test_faults_strike_in_turn_and_only_an_outage_strikes_reads(erp_client):
    faults.arm("rate-limit", times=2)
    faults.arm("outage", times=3)
    responses = [
        erp_client.get("/suppliers/SUP-42"),
        erp_client.order(),
        erp_client.capture(),
        erp_client.get("/suppliers/SUP-42"),
        erp_client.look_up("orders"),
        erp_client.fence("orders"),
        erp_client.order(),
    ]
    assert [each.status_code for each in responses] == [200, 429, 429, 503, 503, 503, 201]


def test_a_late_commit_after_an_empty_lookup_and_a_resend_makes_one_order(erp_client):
    faults.arm("late-commit", hold=True)
    lose(erp_client.order)
    assert erp_client.look_up("orders").json()["status"] == "absent"
    assert erp_client.order().status_code == 201
    assert deliveries.release() == 1
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (2, 1)


def test_a_fence_stops_a_late_commit(erp_client):
    faults.arm("late-commit", hold=True)
    lose(erp_client.order)
    erp_client.fence("orders")
    assert deliveries.release() == 1
    assert not PurchaseOrder.objects.exists()


def test_a_late_commit_that_conflicts_is_dropped(erp_client):
    faults.arm("late-commit", hold=True)
    lose(erp_client.order)
    erp_client.order(amount_minor=7)
    assert [deliveries.release(), deliveries.release()] == [1, 0]
    assert PurchaseOrder.objects.get().amount_minor == 7


def test_a_late_commit_lands_by_itself_unless_it_is_held(erp_client, advance_erp_clock):
    faults.arm("late-commit", hold=True)
    faults.arm("late-commit")
    lose(erp_client.order, key="held")
    lose(erp_client.order, key="late")
    assert deliveries.release_due() == 0
    advance_erp_clock(5)
    wait_until(lambda: erp_client.look_up("orders", "late").status_code != 404)
    assert PurchaseOrder.objects.get().key == "late"


def test_a_pending_payment_is_not_captured_until_it_is_released(erp_client):
    faults.arm("pending", hold=True)
    assert [erp_client.capture().status_code for _ in range(2)] == [202, 202]
    assert erp_client.capture(amount_minor=1).status_code == 409
    assert erp_client.look_up("captures").json()["status"] == "pending"
    assert not Capture.objects.exists()
    deliveries.release()
    assert erp_client.look_up("captures").json()["status"] == "applied"
    assert Capture.objects.count() == 1


def test_a_prompt_lookup_says_abandoned_only_while_no_delivery_can_still_commit(erp_client):
    assert erp_client.look_up("captures").json()["status"] == "absent"
    faults.arm("before-commit")
    lose(erp_client.capture)
    assert erp_client.look_up("captures").json()["status"] == "abandoned"
    faults.arm("late-commit", hold=True)
    lose(erp_client.capture)
    assert erp_client.look_up("captures").json()["status"] == "absent"
