import re

import pytest

from approvals.administration import people
from approvals.lifecycle import decide, revisions
from approvals.models import Plan, Sequence
from approvals.sequences import decide as sequences
from erp_mock import faults, suppliers
from erp_mock.demo import seed
from erp_mock.demo.scenarios.stage import work
from erp_mock.models import ArmedFault, Capture, PurchaseOrder
from tests.erp_mock.client import uses_erp

pytestmark = uses_erp

PAGE = "/playground/"
STEP = {"move": "step", "step": "lost-reply", "ticket": "0123abcd"}
ORDER = {"move": "order", "supplier": "SUP-42", "amount": "1 200,50", "ticket": "0123abcd"}


@pytest.fixture
def visitor(client, demo_erp):
    seed.seed()
    client.force_login(people.find("auditor"), "django.contrib.auth.backends.ModelBackend")
    return client


def proposed():
    return Plan.objects.count() - len(seed.WAITING)


def test_a_stranger_is_sent_to_sign_in_and_changes_nothing(visitor):
    visitor.logout()
    for response in (visitor.post(PAGE, STEP), visitor.get(f"{PAGE}board/")):
        assert response.url.startswith("/accounts/login/")
    assert (proposed(), ArmedFault.objects.count()) == (0, 0)


def test_a_double_click_proposes_once_and_arms_one_fault(visitor):
    assert [visitor.post(PAGE, STEP).status_code for _ in range(2)] == [302, 302]
    assert (proposed(), ArmedFault.objects.count()) == (1, 1)


def test_a_step_that_cannot_propose_says_why_and_leaves_no_fault_armed(visitor):
    faults.arm("outage")
    response = visitor.post(PAGE, STEP)
    assert response.status_code == 422
    assert "could not be read" in response.text
    assert (proposed(), ArmedFault.objects.count()) == (0, 0)


def test_a_capture_by_hand_is_not_proposed_again_until_it_has_been_found(visitor):
    faults.arm("outage")
    assert "did not finish" in visitor.post(PAGE, STEP | {"step": "by-hand"}).text
    assert proposed() == 0
    page = visitor.post(PAGE, STEP | {"step": "by-hand"}, follow=True).text
    work()
    assert "Reconciliation found CAP-000001" in page
    assert (proposed(), Capture.objects.count()) == (1, 1)


def test_an_order_to_a_supplier_blocked_meanwhile_shows_as_refused_on_both_sides(visitor):
    visitor.post(PAGE, ORDER)
    visitor.post(PAGE, {"move": "supplier", "supplier": "SUP-42", "change": "block"})
    work()
    page = visitor.get(PAGE).text
    assert "Order EUR 1,200.50 from Example Metals" in page
    assert 'data-status="not_applied"' in page
    assert "Refused, with a receipt." in page
    assert not PurchaseOrder.objects.exists()
    visitor.post(PAGE, {"move": "supplier", "supplier": "SUP-42", "change": "unblock"})
    assert suppliers.get("SUP-42").status == "eligible"


def test_a_sample_capture_still_works_once_the_erp_is_back_to_normal(visitor):
    visitor.post(PAGE, STEP | {"step": "blind"})
    work()
    visitor.post(PAGE, {"move": "mend"})
    sample = Plan.objects.get(id__endswith="/capture-1044")
    decide.approve(sample.id, people.find("approver"), sample.digest)
    work()
    assert Capture.objects.filter(invoice="INV-1044").count() == 1


def test_the_sample_with_stages_can_be_finished_after_the_facts_have_changed(visitor):
    visitor.post(PAGE, STEP | {"step": "stale"})
    sample = Plan.objects.get(id__endswith="/server-room")
    for name in ("facilities-owner", "cfo"):
        decide.approve(sample.id, people.find(name), sample.digest)
    work()
    assert PurchaseOrder.objects.get().amount_minor == sample.amount_minor


def test_a_sequence_is_one_row_that_shows_the_order_and_its_cancellation(visitor):
    for _ in range(2):
        visitor.post(PAGE, STEP | {"step": "sequence"})
    sequence = Sequence.objects.get()
    assert sequence.get_absolute_url() in visitor.get(PAGE).text
    sequences.approve(sequence.id, people.find("approver"), sequence.digest)
    work()
    page = visitor.get(PAGE).text
    assert page.count("<article") == 1
    assert re.findall(r'badge \w+">(\w+ (?:order|payment|cancellation))', page) == [
        "1 order",
        "1 cancellation",
        "No payment",
    ]
    assert "another write, not a rollback" in page
    assert PurchaseOrder.objects.get().state == "cancelled"


def test_under_an_older_policy_the_sequence_is_denied_and_the_board_says_why(visitor):
    older = [
        rule
        for rule in seed.POLICY.split("\n\n")
        if not re.search("order_(payment|cancellation)", rule)
    ]
    revisions.activate("\n\n".join(older), author=seed.ACTOR)
    page = visitor.post(PAGE, STEP | {"step": "sequence"}, follow=True).text
    work()
    assert "The policy has no rule for <code>order_payment</code>" in page
    assert not PurchaseOrder.objects.exists()


def test_the_board_is_sent_again_only_when_it_has_changed(visitor):
    address = re.search(r'hx-get="(/playground/board/[^"]+)"', visitor.get(PAGE).text)[1]
    assert visitor.get(address).status_code == 204
    visitor.post(PAGE, {"move": "fault", "fault": "rate-limit"})
    assert "turns it away with a 429" in visitor.get(address).text
    visitor.post(PAGE, {"move": "mend"})
    assert visitor.get(address).status_code == 204


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({}, "named no move"),
        (STEP | {"step": "<b>"}, "&lt;b&gt; is not one of"),
        (STEP | {"ticket": "a/b"}, "Ticket"),
        (ORDER | {"amount": "a lot"}, "Amount in EUR"),
        (ORDER | {"amount": "0"}, "mount"),
        (ORDER | {"supplier": "SUP-\0"}, "Supplier"),
        ({"move": "fault", "fault": "flood"}, "flood is not one of"),
    ],
)
def test_a_bad_form_names_its_cause(visitor, form, cause):
    response = visitor.post(PAGE, form)
    assert response.status_code == 422
    assert cause in re.search(r'<p class="notice bad" role="alert">.*', response.text)[0]
    assert (proposed(), ArmedFault.objects.count()) == (0, 0)
