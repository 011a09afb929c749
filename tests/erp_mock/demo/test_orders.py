import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connections

from approvals.administration import agents, people
from approvals.errors import DestinationUnavailable
from approvals.lifecycle import decide
from approvals.models import Plan
from effects import InvalidInput, canonical
from effects.models import Event, Incident
from erp_mock import deliveries, faults, suppliers
from erp_mock.demo import erp, seed
from erp_mock.demo.scenarios.orders import LARGE, SMALL
from erp_mock.demo.scenarios.stage import propose, work
from erp_mock.models import Delivery, Fault, PurchaseOrder, Receipt
from tests.erp_mock.client import uses_erp
from tests.servers import DEADLINE_SECONDS

pytestmark = uses_erp


def send_into(stage, fault):
    stage.propose("one", "purchase_order", SMALL, "approved")
    faults.arm(fault)
    stage.work("sends", "unknown")


@contextmanager
def worker_held_after(call, stage, monkeypatch):
    """Run a worker, and hold it once its first such call to the ERP has been answered."""
    answered, released, real = threading.Event(), threading.Event(), getattr(erp, call)

    def held(*args):
        monkeypatch.setattr(erp, call, real)
        answer = real(*args)
        answered.set()
        released.wait(DEADLINE_SECONDS)
        return answer

    def run():
        try:
            work()
        finally:
            connections.close_all()

    monkeypatch.setattr(erp, call, held)
    stage.clock.advance(10)
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(run)
        try:
            assert answered.wait(DEADLINE_SECONDS)
            yield
        finally:
            released.set()
    running.result()


def test_the_plan_holds_what_a_person_needs_to_judge_the_supplier(stage):
    plan = stage.propose("one", "purchase_order", LARGE)
    assert plan.summary == "Order EUR 12,500.00 from Example Metals (SUP-42)"
    assert plan.document.expected == {"supplier:SUP-42": 1}
    assert plan.document.facts == {
        "supplier_name": "Example Metals",
        "supplier_status": "eligible",
        "bank_account": "DE00 1000 0000 0000 0042 00",
    }
    changed = suppliers.change("SUP-42", bank_account="XX00 1").bank_account_changed_at
    facts = stage.propose("two", "purchase_order", LARGE).document.facts
    assert facts["bank_account_changed_at"] == changed.isoformat(timespec="seconds")


def test_the_demo_policy_draws_its_lines_at_5000_and_50000(stage):
    quorums = [
        propose(f"n{amount}", "purchase_order", SMALL | {"amount_minor": amount})[0].quorum
        for amount in (500_000, 500_001, 5_000_000, 5_000_001)
    ]
    assert quorums == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("supplier_id", "SUP-42\n"),
        ("supplier_id", "\N{CYRILLIC CAPITAL LETTER DZE}UP-42"),
        ("supplier_id", "SUP-404"),
        ("amount_minor", True),
        ("amount_minor", 2**63),
        ("currency", "USD"),
        ("bank_account", "XX00 1"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_recorded(stage, field, value):
    with pytest.raises(InvalidInput) as refusal:
        propose("one", "purchase_order", SMALL | {field: value})
    assert refusal.value.field == f"arguments.{field}"
    assert not Plan.objects.exists()


@pytest.mark.parametrize("fault", Fault.values)
def test_every_fault_ends_in_one_order(stage, fault, settings):
    stage.propose("one", "purchase_order", SMALL, "approved")
    faults.arm(fault)
    if fault == Fault.TIMEOUT_AFTER_COMMIT:
        settings.ERP_TIMEOUT_SECONDS = 0.3
    work()
    settings.ERP_TIMEOUT_SECONDS = 10
    deliveries.release()
    stage.work("recovers", "applied")
    assert stage.operation.output_value["order_number"] == PurchaseOrder.objects.get().number
    assert stage.operation.provider_operation_id == PurchaseOrder.objects.get().number


def test_a_rate_limit_is_waited_out(stage):
    send_into(stage, "rate-limit")
    assert (stage.operation.not_before - stage.clock.now()).total_seconds() == 2


def test_a_refused_connection_is_known_to_have_sent_nothing(stage, demo_erp, settings):
    stage.propose("one", "purchase_order", SMALL, "approved")
    address = settings.COUNTERFOIL_HOME / "erp.url"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address.write_text(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        stage.work("cannot connect", "in_progress")
    assert stage.operation.attempts.get().outcome == "not_sent"
    address.write_text(demo_erp)
    stage.work("sends", "applied")
    assert Delivery.objects.count() == 1


def test_without_an_erp_a_proposal_records_nothing(stage, settings):
    (settings.COUNTERFOIL_HOME / "erp.url").unlink()
    with pytest.raises(DestinationUnavailable):
        propose("one", "purchase_order", SMALL)
    assert not Plan.objects.exists()


def test_a_wrong_credential_is_a_refusal_that_does_not_show_it(stage, settings):
    stage.propose("one", "purchase_order", SMALL, "approved")
    settings.ERP_TOKEN = "not-the-right-one"
    stage.work("sends", "not_applied")
    assert stage.plan.reason == "unauthorized"
    assert not Event.objects.filter(body__contains=settings.ERP_TOKEN).exists()


@pytest.mark.parametrize("reply_is_lost", [False, True])
def test_an_account_that_changed_and_changed_back_is_named(stage, reply_is_lost):
    account = stage.propose("one", "purchase_order", LARGE).document.facts["bank_account"]
    stage.approve()
    suppliers.change("SUP-42", bank_account="XX00 1")
    suppliers.change("SUP-42", bank_account=account)
    if reply_is_lost:
        faults.arm("after-commit-before-ack")
        stage.work("sends", "unknown")
    stage.work("learns of the receipt", "not_applied")
    assert stage.plan.reason == "stale"
    changes = stage.operation.evidence_value["changes"]
    assert [(each["fact"], each["after"]) for each in changes] == [
        ("bank_account", "XX00 1"),
        ("bank_account", account),
    ]
    assert not PurchaseOrder.objects.exists()


def test_a_changed_serialiser_leaves_a_stored_plan_valid(stage, monkeypatch):
    plan = stage.propose("one", "purchase_order", LARGE)
    encode = canonical.encode
    monkeypatch.setattr(canonical, "encode", lambda *args: encode(*args).replace('":', '": '))
    assert stage.propose("two", "purchase_order", LARGE).digest != plan.digest
    stage.plan_id = plan.id
    stage.approve()
    stage.work("sends", "applied")
    assert stage.operation.arguments == plan.canonical
    assert PurchaseOrder.objects.count() == 1


def test_a_revocation_during_the_probe_stops_the_resend(stage, monkeypatch):
    send_into(stage, "before-commit")
    with worker_held_after("look_up", stage, monkeypatch):
        agents.revoke_delegation(seed.AGENT, actor="buyer")
    assert (stage.plan.status, stage.plan.reason) == ("not_applied", "fenced")
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (1, 0)


def test_a_revocation_after_the_resend_left_does_not_hide_the_order(stage, monkeypatch):
    send_into(stage, "before-commit")
    with worker_held_after("write", stage, monkeypatch):
        agents.revoke_delegation(seed.AGENT, actor="buyer")
    assert (stage.plan.status, PurchaseOrder.objects.count()) == ("applied", 1)


def test_a_final_status_survives_an_older_empty_lookup(stage, monkeypatch):
    send_into(stage, "before-commit")
    with worker_held_after("look_up", stage, monkeypatch):
        stage.clock.advance(60)
        stage.work("takes over once the lease has run out", "applied")
    assert (stage.plan.status, stage.operation.attempt_count) == ("applied", 2)
    assert PurchaseOrder.objects.count() == 1
    assert not Incident.objects.exists()


def test_an_itemised_order_reaches_the_erp_with_its_lines(stage):
    line = {"sku": "A", "description": "Bolts", "quantity": 3, "unit_price_minor": 500}
    arguments = {**SMALL, "amount_minor": 1_500, "lines": [line]}
    stage.propose("one", "itemised_order", arguments, "awaiting_approval")
    plan = Plan.objects.get()
    assert plan.document.arguments["lines"] == [line]  # As before lines had a cost centre.
    decide.approve(plan.id, people.find("approver"), plan.digest)
    work()
    assert (Plan.objects.get().status, PurchaseOrder.objects.get().amount_minor) == (
        "applied",
        1_500,
    )
    assert Receipt.objects.get().request["lines"] == [line]


def test_an_order_to_a_blocked_supplier_has_a_warning_and_no_tick(stage, client, patient):
    stage.propose("one", "purchase_order", {**LARGE, "supplier_id": "SUP-66"}, "awaiting_approval")
    client.force_login(people.find("approver"))
    page = client.get(Plan.objects.get().get_absolute_url())
    assert "The ERP has blocked this supplier" in page.text
    assert 'class="fresh' not in page.text
