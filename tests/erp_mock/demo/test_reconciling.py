"""The demo's actions against the mock ERP's own lists."""

from datetime import timedelta

from approvals.models.reconciliation import day_of
from approvals.reconciliation import runs
from erp_mock import by_hand, faults, listings, payments
from erp_mock.demo.reconciling import reconcile_captures
from erp_mock.models import Capture, PurchaseOrder
from tests.erp_mock.client import uses_erp

pytestmark = uses_erp

ORDER = {"supplier_id": "SUP-42", "amount_minor": 1000, "currency": "EUR"}
LINE = {"sku": "A", "description": "Bolts", "quantity": 2, "unit_price_minor": 500}


def test_each_action_is_compared_with_its_own_records(stage, monkeypatch):
    monkeypatch.setattr(listings, "PAGE_SIZE", 2)
    stage.propose("plain", "purchase_order", ORDER, "approved")
    stage.propose("lines", "itemised_order", ORDER | {"lines": [LINE]})
    stage.approve()
    stage.work("sends both", "applied")
    placed = PurchaseOrder.objects.first().number
    stage.propose("pay", "order_payment", ORDER | {"order_number": placed})
    stage.approve()
    stage.work("pays", "applied")
    number = by_hand.order("SUP-17", 700)
    today, day = day_of(stage.clock.now()), timedelta(days=1)

    expected = {"purchase_order": [number], "itemised_order": [], "order_payment": []}
    for action, found in expected.items():
        run = runs.run_now(action, today - day, today + day, actor="operator")
        assert (run.matched, [each.record_id for each in run.period.findings]) == (1, found)


def test_the_list_settles_a_capture_that_nothing_else_could(stage):
    payments.set_modes(keys="ignored", lookup="none")
    capture = {"invoice_id": "INV-1043", "amount_minor": 48_000, "currency": "EUR"}
    stage.propose("one", "payment_capture", capture, "approved")
    faults.arm("after-commit-before-ack")
    stage.work("sends", "unknown")
    stage.work("gives up", "quarantined")

    run = reconcile_captures(actor="operator")

    assert (stage.plan.status, run.period.findings.count()) == ("applied", 0)
    assert stage.operation.output_value["capture_number"] == Capture.objects.get().number
