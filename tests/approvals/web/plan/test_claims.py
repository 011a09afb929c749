"""The plan's page claims only the checks that are made, and shows what is known of the send."""

import csv

import pytest
from django.urls import reverse

import approvals
from approvals import actions
from approvals.api import responses
from approvals.connectors.facts import Unreadable
from approvals.lifecycle import admit
from approvals.traits import Traits
from effects import redaction
from effects.contracts import Referenced
from effects.errors import EffectRejected, ReportsFailure, TryLater
from effects.ledger import pauses
from effects.web.roles import Role
from tests.approvals.audit import scenes
from tests.approvals.lifecycle.test_as_given import Bill
from tests.approvals.lifecycle.test_recheck import Rechecked
from tests.approvals.web.display.reading import drawn
from tests.approvals.web.reading import can_approve, warnings, words
from tests.fixtures.gateway import Transfer

pytestmark = pytest.mark.django_db(transaction=True)

FACTS = {"account": "DE01", "name": "Example Metals"}
CLAIMS = {
    "fresh": "still hold at the destination",
    "expected": "states what it expects",
    "condition": "carries a fact as its condition",
    "recheck": 'reads "account" again, and a change stops the send. That misses a change',
    "not all": 'does not check "name" again',
    "nothing": "Nothing checks the facts again",
}


@pytest.fixture
def transfer(gateway):
    return approvals.register(type("Defined", (Transfer, Traits), {"version": "2"})())


def claims(response):
    return {name for name, text in CLAIMS.items() if text in words(response)}


@pytest.mark.parametrize(
    ("attributes", "made"),
    [
        ({}, set()),
        ({"enforces_facts": True}, set()),
        ({"facts": FACTS}, {"fresh", "nothing"}),
        ({"expected": {"payee": 1}}, {"fresh", "expected"}),
        ({"facts": FACTS, "enforces_facts": True}, {"fresh", "condition"}),
        ({"facts": FACTS, "recheck": ("account",)}, {"fresh", "recheck", "not all"}),
    ],
)
def test_the_page_says_what_protects_the_plan(gateway, transfer, approver, attributes, made):
    vars(transfer).update({"facts": {}, "expected": {}} | attributes)
    url = gateway.propose().get_absolute_url()
    assert claims(approver.get(url)) == made
    assert claims(approver.get(f"{url}facts/")) == made & {"fresh"}


def test_nothing_is_claimed_of_a_plan_whose_action_is_gone(gateway, approver):
    url = gateway.propose().get_absolute_url()
    del actions.registered["transfer"]
    assert claims(approver.get(url)) == claims(approver.get(f"{url}facts/")) == set()


def test_a_number_that_is_only_spelled_differently_raises_no_warning(gateway, approver):
    gateway.transfer.facts = {"limit": 5}
    plan = gateway.propose()
    gateway.transfer.facts = {"limit": 5.0}
    assert "stale" not in warnings(approver.get(plan.get_absolute_url()))


def test_a_changed_fact_is_shown_before_the_decision_and_after_it(gateway, approver):
    transfer = approvals.register(Rechecked())
    plan = gateway.propose()
    transfer.facts["account"] = "XX99"
    assert "not sent even if it is approved" in words(approver.get(plan.get_absolute_url()))
    gateway.approve(plan)
    gateway.work()
    text = words(approver.get(plan.get_absolute_url()))
    assert "Not applied, because a fact had changed." in text
    assert "before_sending account XX99" in text


def test_the_request_is_shown_as_text_with_its_key_and_no_secret(gateway, transfer, approver):
    redaction.hide("a-secret-token")
    transfer.request_text = lambda plan, key: f"<b> a-secret-token {key}"
    plan = gateway.propose()
    page = approver.get(plan.get_absolute_url())
    assert admit.provider_key(plan.id) in page.text
    assert ("a-secret-token" in page.text, "&lt;b&gt;" in page.text) == (False, True)


def test_a_request_that_cannot_be_written_out_does_not_take_the_page_down(
    gateway, transfer, approver
):
    transfer.request_text = lambda plan, key: 1 / 0
    page = approver.get(gateway.propose().get_absolute_url())
    assert (can_approve(page), "The request to the provider" in page.text) == (True, False)


@pytest.mark.parametrize("kind", [ConnectionError, ReportsFailure])
def test_the_page_says_once_why_an_outcome_is_unknown(fake_clock, gateway, approver, kind):
    gateway.transfer.faults = [kind("The line went dead.")]
    plan = gateway.propose(amount_minor=1)
    gateway.work()
    above_the_timeline = words(approver.get(plan.get_absolute_url())).partition("Timeline")[0]
    assert above_the_timeline.count("The line went dead.") == 1


@pytest.mark.parametrize(
    "later",
    [TryLater("Nothing was done."), EffectRejected("Nothing was done.")],
    ids=["later", "no"],
)
def test_the_doubt_is_that_of_the_attempt_in_doubt(fake_clock, gateway, client_of, later):
    gateway.transfer.faults = [ConnectionError("The line went dead."), *[later] * 9]
    plan = gateway.propose(amount_minor=1)
    operator = client_of(gateway.person("operator", Role.OPERATOR))
    gateway.work()
    for seconds, status in [(20, "unknown"), (2 * 86_400, "quarantined")]:
        fake_clock.advance(seconds)
        gateway.work()
        answer = responses.describe(responses.find(gateway.agent, "one"))
        page = words(operator.get(plan.get_absolute_url()))
        desk = words(operator.get(reverse("effects:operation", args=[plan.id])))
        assert (answer.status, gateway.transfer.sends) == (status, 2)
        for text in (answer.detail, page.partition("Timeline")[0], desk.partition("History")[0]):
            assert ("The line went dead." in text, "Nothing was done." in text) == (True, False)


def test_the_providers_reference_reaches_the_page_the_search_and_the_exports(gateway, client_of):
    gateway.transfer.send = lambda plan, idempotency_key: Referenced({"ok": True}, "re_3Nk")
    plan = gateway.propose(amount_minor=1)
    gateway.work()
    gateway.propose("other")
    auditor = client_of(gateway.person("auditor", Role.AUDITOR))
    assert "The provider calls it re_3Nk." in words(auditor.get(plan.get_absolute_url()))
    found = auditor.get("/audit/", {"operation": "RE_3NK"})
    assert [row[0] for row in found.context["rows"]] == [plan]
    exported = auditor.get(reverse("approvals:audit_csv"), {"operation": "re_3Nk"})
    [row] = csv.DictReader(exported.getvalue().decode().splitlines())
    assert row["provider_operation_id"] == "re_3Nk"
    assert b"re_3Nk" in scenes.export()


def test_no_send_is_promised_that_a_check_or_a_pause_may_stop(gateway, approver):
    approvals.register(Rechecked())
    url = gateway.propose().get_absolute_url()
    text = words(approver.get(url))
    assert 'It is then sent only if a last check finds "account" as in the plan.' in text
    assert "at once" not in text
    pauses.pause(actor="test")
    assert "It is then sent only once sending is resumed, and if" in words(approver.get(url))


@pytest.mark.parametrize("approved", [False, True])
def test_a_stranded_plan_is_not_said_to_wait_for_approval_or_sending(gateway, approver, approved):
    plan = gateway.propose()
    if approved:
        gateway.approve(plan)
    del actions.registered["transfer"]
    page = approver.get(plan.get_absolute_url())
    text = words(page).partition("Timeline")[0]
    assert "As things stand, it cannot be approved or sent." in text
    for claim in ("It needs 1 approval", "to approve", "Waiting to be sent", "Amend"):
        assert claim not in text


@pytest.mark.parametrize(("invoice", "twice"), [("A", True), ("B", False)])
def test_only_the_same_request_is_said_to_be_done_twice(gateway, approver, invoice, twice):
    class Invoiced(Transfer):
        version = "2"

        class Arguments(Transfer.Arguments):
            invoice: str

    approvals.register(Invoiced())
    gateway.propose("first", invoice="A")
    text = words(approver.get(gateway.propose(invoice=invoice).get_absolute_url()))
    assert ("done twice" in text, "but differs in invoice." in text) == (twice, not twice)


def test_a_send_that_a_check_held_back_is_not_told_as_sent(fake_clock, gateway, approver):
    transfer = approvals.register(Rechecked())
    plan = gateway.propose(amount_minor=1)
    transfer.trouble = Unreadable("HTTP 500.")
    for _ in range(2):
        gateway.work()
        fake_clock.advance(60)
    timeline = words(approver.get(plan.get_absolute_url())).partition("Timeline")[2]
    told = "it was held back before it left. The check before sending could not be made. HTTP 500."
    assert (timeline.count(told), "Sending" in timeline, transfer.sends) == (2, False, 0)


def test_an_amount_in_text_has_no_stray_remark():
    approvals.register(Bill)
    root = drawn({"total": "1250.50"}, action=Bill.name)
    assert root.texts("dd")[0] == 'EUR 1,250.50 written "1250.50"'
