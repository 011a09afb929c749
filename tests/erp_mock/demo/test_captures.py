import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from approvals.errors import Duplicate
from erp_mock import deliveries, faults, payments
from erp_mock.demo.scenarios.stage import propose, work
from erp_mock.models import Capture, Delivery
from tests.erp_mock.client import uses_erp
from tests.servers import DEADLINE_SECONDS

pytestmark = uses_erp

SMALL = {"invoice_id": "INV-1043", "amount_minor": 48_000, "currency": "EUR"}
LOST, NEVER_RAN = "after-commit-before-ack", "before-commit"


def send_into(stage, fault, **modes):
    payments.set_modes(**modes)
    stage.propose("one", "payment_capture", SMALL, "approved")
    faults.arm(fault, hold=fault == "late-commit")
    stage.work("sends", "unknown")


def outwait_the_deadline(stage):
    for seconds in (10, 3600):
        stage.clock.advance(seconds)
        work()


@pytest.mark.parametrize("fault", [LOST, NEVER_RAN])
@pytest.mark.parametrize("lookup", ["prompt", "lagging", "none"])
@pytest.mark.parametrize("keys", ["honoured", "forgotten", "ignored"])
def test_no_mode_charges_twice_and_only_a_blind_one_needs_an_operator(stage, keys, lookup, fault):
    send_into(stage, fault, keys=keys, lookup=lookup)
    assert stage.plan.version == f"keys-{keys}.lookup-{lookup}"
    payments.catch_up()
    outwait_the_deadline(stage)
    blind = keys == "ignored" and (lookup == "none" or (lookup, fault) == ("lagging", NEVER_RAN))
    assert stage.plan.status == ("quarantined" if blind else "applied")
    assert Capture.objects.count() == (0 if blind and fault == NEVER_RAN else 1)


def test_a_lagging_lookup_leaves_it_unknown_and_then_confirms_it(stage, advance_erp_clock):
    send_into(stage, LOST, keys="ignored", lookup="lagging")
    stage.work("finds nothing", "unknown")
    advance_erp_clock(30)
    stage.work("finds it", "applied")
    assert Delivery.objects.count() == 1


def test_a_key_too_brief_for_a_resend_is_not_relied_on(stage):
    send_into(stage, LOST, keys="forgotten", lookup="none", key_lifetime_seconds=5)
    payments.forget_keys()
    stage.work("gives up", "quarantined")
    assert Capture.objects.count() == 1


def test_modes_that_change_before_the_send_refuse_it_and_free_the_invoice(stage):
    stage.propose("one", "payment_capture", SMALL, "approved")
    payments.set_modes(keys="ignored")
    stage.work("sends", "not_applied")
    assert (stage.plan.reason, Capture.objects.count()) == ("modes_changed", 0)
    stage.propose("two", "payment_capture", SMALL, "approved")
    stage.work("sends", "applied")


def test_setting_the_modes_that_already_hold_spoils_no_plan(stage):
    stage.propose("one", "payment_capture", SMALL, "approved")
    payments.set_modes(keys="honoured", lookup="prompt")
    stage.work("sends", "applied")


def test_a_key_forgotten_against_the_contract_is_neither_charged_again_nor_denied(stage):
    send_into(stage, LOST, keys="honoured", lookup="none")
    payments.set_modes(keys="forgotten")
    payments.forget_keys()
    payments.set_modes(keys="honoured")
    outwait_the_deadline(stage)
    assert (stage.plan.status, Capture.objects.count()) == ("quarantined", 1)


def test_a_request_held_up_past_a_change_of_modes_does_not_charge_again(stage):
    send_into(stage, "late-commit")
    stage.work("resends", "applied")
    payments.set_modes(keys="ignored")
    assert deliveries.release() == 1
    assert Capture.objects.count() == 1


@pytest.mark.parametrize("fault", [None, LOST])
def test_a_new_id_does_not_get_round_a_capture(stage, fault):
    stage.propose("one", "payment_capture", SMALL, "approved")
    if fault:
        faults.arm(fault)
    stage.work("sends", "unknown" if fault else "applied")
    with pytest.raises(Duplicate, match="same invoice_id"):
        propose("two", "payment_capture", SMALL | {"amount_minor": 47_999})
    outwait_the_deadline(stage)
    assert Capture.objects.count() == 1


@pytest.mark.parametrize(
    ("invoice", "currency", "shown"), [("INV-1045", "JPY", "2,000"), ("INV-1046", "KWD", "2.000")]
)
def test_minor_units_are_shown_by_currency_and_sent_as_they_are(stage, invoice, currency, shown):
    arguments = {"invoice_id": invoice, "amount_minor": 2000, "currency": currency}
    assert f"{currency} {shown} from" in stage.propose("one", "payment_capture", arguments).summary
    stage.approve()
    stage.work("sends", "applied")
    assert Capture.objects.get().amount_minor == 2000


def test_two_recoverers_at_once_send_once(stage):
    send_into(stage, NEVER_RAN, keys="ignored")
    stage.clock.advance(10)
    together = threading.Barrier(2, timeout=DEADLINE_SECONDS)

    def recover():
        together.wait()
        work()
        connections.close_all()

    with ThreadPoolExecutor(2) as threads:
        for run in [threads.submit(recover) for _ in range(2)]:
            run.result()
    assert stage.plan.status == "applied"
    assert (Delivery.objects.count(), Capture.objects.count()) == (2, 1)
