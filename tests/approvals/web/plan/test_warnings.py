import re
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.lifecycle import amendments
from approvals.lifecycle import decide as decisions
from approvals.models import Plan
from approvals.web.plan import destination_check
from effects.errors import InvalidInput
from tests.approvals.web.reading import can_approve, decide, warnings, words
from tests.fixtures.gateway import POLICY


@pytest.fixture
def page_of(approver):
    return lambda plan: approver.get(plan.get_absolute_url())


def test_an_ordinary_plan_has_no_warning_and_says_how_it_recovers(gateway, paid, page_of):
    paid()
    page = page_of(gateway.propose())
    assert warnings(page) == []
    assert "facts still hold" in words(page)
    assert gateway.transfer.recovery in words(page)


def test_only_an_applied_plan_makes_a_payee_known(gateway, paid, page_of):
    paid(payee="SUP-1")
    gateway.propose("waiting", 700_000)
    assert warnings(page_of(gateway.propose())) == ["first_payee"]


@pytest.mark.parametrize(
    ("days_ago", "expected"), [(29, ["changed_recently"]), (-1, ["changed_recently"]), (31, [])]
)
def test_a_fact_that_changed_within_thirty_days(gateway, paid, page_of, days_ago, expected):
    paid()
    moment = timezone.now() - timedelta(days=days_ago)
    gateway.transfer.facts["bank_account_changed_at"] = moment.isoformat()
    assert warnings(page_of(gateway.propose())) == expected


@pytest.mark.parametrize(("value", "warned"), [("soon", True), (5, True), ("2001-01-01", False)])
def test_a_time_of_change_that_cannot_be_read_is_a_warning(gateway, paid, page_of, value, warned):
    paid()
    gateway.transfer.facts["bank_account_changed_at"] = value
    assert bool(warnings(page_of(gateway.propose()))) is warned


def test_a_fact_that_differs_from_the_last_applied_plan_shows_both_values(gateway, paid, page_of):
    for account in ("DE00", "DE01"):
        gateway.transfer.facts["bank_account"] = account
        paid()
    gateway.transfer.facts["bank_account"] = "DE02"
    assert 'bank_account was "DE01" and is now "DE02".' in words(page_of(gateway.propose()))


@pytest.mark.parametrize(
    ("amount_minor", "currency", "expected"),
    [
        (2_999_999, "EUR", []),
        (3_000_000, "EUR", ["far_above_usual"]),
        (3_000_000, "JPY", ["first_currency"]),
    ],
)
def test_the_usual_amount_ignores_one_outlier(
    gateway, paid, page_of, amount_minor, currency, expected
):
    for earlier in (900_000, 1_000_000, 90_000_000):
        paid(earlier)
    assert warnings(page_of(gateway.propose("new", amount_minor, currency=currency))) == expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("awaiting_approval", ["look_alike_waiting"]),
        ("in_progress", ["look_alike_sending"]),
        ("unknown", ["look_alike_unknown"]),
        ("quarantined", ["look_alike_unknown"]),
        ("applied", ["look_alike_applied"]),
        ("withdrawn", []),
    ],
)
def test_a_look_alike_is_named_by_its_state(gateway, paid, page_of, status, expected):
    paid()
    Plan.objects.filter(id=gateway.propose("twin").id).update(status=status)
    page = page_of(gateway.propose())
    assert warnings(page) == expected
    assert ("bot/twin" in words(page)) is bool(expected)


def test_a_declined_plan_sent_again_is_no_new_entry_and_under_a_new_id_shows_why(
    gateway, approver, page_of
):
    first = gateway.propose()
    decisions.decline(first.id, gateway.approver, first.digest, reason="We have stock.")
    for _ in range(20):
        gateway.propose()
    assert "Nothing is waiting for you" in words(approver.get("/"))
    assert "Declined by approver: We have stock." in words(page_of(gateway.propose("again")))


def test_a_decline_follows_the_business_key_to_another_amount(gateway, page_of):
    gateway.transfer.business_key = ("payee",)
    first = gateway.propose()
    decisions.decline(first.id, gateway.approver, first.digest, reason="Disputed.")
    assert "Disputed." in words(page_of(gateway.propose("again", 900_000)))


def test_the_share_of_a_cap_is_shown_and_going_over_it_is_a_warning(gateway, paid, page_of):
    cap = 'name = "Daily"\nper = "agent"\ncurrency = "EUR"\ntotal_minor = 800_000\n'
    gateway.activate(f'{POLICY}[[cap]]\n{cap}window_seconds = 86400\nthen = "ask"')
    paid(490_000)
    page = page_of(gateway.propose("over", 480_000))
    assert warnings(page) == ["cap_exceeded", "never_approved", "split"]
    assert "with this plan, EUR 9,700.00 of EUR 8,000.00" in words(page)


def test_an_amended_plan_is_also_warned_of_a_cap(gateway, paid, page_of):
    cap = 'name = "Daily"\nper = "all"\ncurrency = "EUR"\ntotal_minor = 800_000\n'
    gateway.activate(f'{POLICY}[[cap]]\n{cap}window_seconds = 86400\nthen = "ask"')
    paid()
    old = gateway.propose(amount_minor=600_000)
    arguments = {"payee": "SUP-42", "amount_minor": 900_000}
    new = amendments.amend(old.id, gateway.approver, old.digest, arguments)
    assert warnings(page_of(new)) == ["amended", "cap_exceeded"]


@pytest.mark.parametrize("payee", ["sup-42", "SUP-42 ", "SUP-\u200b42"])
def test_respelling_the_payee_hides_no_look_alike(gateway, page_of, payee):
    Plan.objects.filter(id=gateway.propose("first", 1000).id).update(status="unknown")
    again = gateway.propose("again", 1000, payee=payee)
    assert again.status == "awaiting_approval"
    assert "look_alike_unknown" in warnings(page_of(again))


def test_a_warning_that_arose_while_the_page_was_open_must_be_seen(gateway, approver, page_of):
    def approve_from(page):
        return decide(approver, plan, warned=re.search(r'"warned".*?value="(.*?)"', page.text)[1])

    page = page_of(plan := gateway.propose())
    twin = Plan.objects.filter(id=gateway.propose("twin").id)
    twin.update(status="in_progress")
    refused = approve_from(page)
    assert (refused.status_code, gateway.status(plan)) == (409, "awaiting_approval")
    assert "New since you opened the page: A look-alike is being sent." in words(refused)
    twin.update(status="applied")
    assert (approve_from(refused).status_code, gateway.status(plan)) == (302, "approved")


def test_the_documented_fields_alone_approve_a_plan_that_has_warnings(gateway, approver, page_of):
    assert warnings(page_of(plan := gateway.propose()))
    assert decide(approver, plan, warned="").status_code == 409
    assert (decide(approver, plan).status_code, gateway.status(plan)) == (302, "approved")


def test_a_fact_that_has_gone_stale_is_named_with_both_values(gateway, page_of):
    plan = gateway.propose()
    gateway.transfer.facts["payee_name"], gateway.transfer.expected["payee"] = "Other", 2
    text = words(page_of(plan))
    assert 'payee_name was "Example Metals" and is now "Other". payee was 1 and is now 2.' in text


@pytest.mark.parametrize(
    ("error", "code"), [(ConnectionError(), "unchecked"), (InvalidInput("No such payee"), "stale")]
)
def test_a_destination_that_fails_or_refuses_is_a_warning(gateway, page_of, error, code):
    def read(arguments):
        raise error

    plan, gateway.transfer.read = gateway.propose(), read
    assert code in warnings(page_of(plan))


def test_a_destination_that_hangs_does_not_hold_up_the_page(
    gateway, approver, page_of, monkeypatch
):
    plan, answer, read = gateway.propose(), threading.Event(), gateway.transfer.read
    gateway.transfer.read = lambda arguments: answer.wait() and read(arguments)
    monkeypatch.setattr(destination_check, "SHORT_WAIT_SECONDS", 0)
    try:
        page = page_of(plan)
    finally:
        answer.set()
    assert "could not be checked" in words(page)
    assert can_approve(page)
    later = plan.get_absolute_url() + "facts/"
    assert f'hx-get="{later}"' in page.text
    assert "facts still hold" in words(approver.get(later))
