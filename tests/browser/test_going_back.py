"""Reloading, the Back button, and coming back from the sign-in page."""

import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from approvals.administration import people
from approvals.lifecycle import decide
from approvals.models import Approval
from approvals.web import inbox
from approvals.web.plan import destination_check
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("patient")]

PASSWORD = "a passphrase for this test"
TYPED = "Half a thought"


@pytest.fixture
def visit(gateway, page, sign_in, live_server):
    people.set_membership(gateway.approver, roles=list(Role), groups=[], actor="test")
    gateway.approver.set_password(PASSWORD)
    gateway.approver.save()

    def visit(path="/", page=page):
        sign_in(gateway.approver, page=page)
        page.goto(live_server.url + path)
        return page

    return visit


@pytest.fixture
def refusals(console_errors):
    """Chromium logs the status of a page that refuses."""
    yield
    console_errors[:] = [each for each in console_errors if not re.search("409|422", each)]


def press(page, name):
    page.get_by_role("button", name=name).click()


def heading(page):
    return page.get_by_role("heading", level=1)


def sign_in_again(page):
    expect(page.locator("#messages")).to_contain_text("recorded")
    page.get_by_label("Username").fill("approver")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


@pytest.mark.parametrize("scripts", [True, False])
def test_a_batch_can_be_reloaded_and_returned_to(gateway, paid, new_page, visit, scripts):
    paid()
    gateway.propose("a")
    page = visit(page=new_page(java_script_enabled=scripts))
    page.get_by_role("checkbox").check()
    press(page, "Review and approve")
    expect(heading(page)).to_have_text("Approve 1 plan?")
    page.reload()
    press(page, "Approve 1 plan")
    expect(page.locator("#outcomes")).to_contain_text("1 Approved")
    gateway.work()
    if not scripts:
        page.reload()
    expect(page.locator("#outcomes")).to_contain_text("1 Applied")
    page.locator("#included a").click()
    expect(page.locator("#status")).to_contain_text("Applied")
    for move in (page.go_back, page.reload):
        move()
        expect(heading(page)).to_have_text("You approved 1 plan")
    page.go_back()
    expect(heading(page)).to_have_text(re.compile("You approved 1 plan|Inbox"))
    assert gateway.transfer.sends == 1


@pytest.mark.parametrize("scripts", [True, False])
def test_an_amendment_can_be_reloaded_and_returned_to(letter, new_page, visit, scripts, refusals):
    page = visit(
        letter(body="Hello").get_absolute_url() + "amend/", new_page(java_script_enabled=scripts)
    )
    page.get_by_label("Copies").fill("2")
    press(page, "See the difference")
    expect(page.get_by_role("button", name="Make the new plan")).to_be_visible()
    assert page.reload().request.method == "GET"
    press(page, "Make the new plan")
    expect(page.locator("#amendment")).to_be_visible()
    page.go_back()
    expect(page.locator("[data-status]")).to_have_text("Superseded")


def test_a_refusal_can_be_reloaded_and_returned_to(gateway, visit, refusals):
    page = visit((plan := gateway.propose()).get_absolute_url())
    page.get_by_label("Reason").fill(TYPED)
    gateway.transfer.facts["payee_name"] = "Other Metals"
    press(page, "Approve")
    expect(page.locator("#problem")).to_contain_text("A fact has changed")
    expect(page.get_by_label("Reason")).to_have_value(TYPED)
    press(page, "Approve")
    expect(page.locator("#status")).to_contain_text("Approved")
    page.go_back()
    expect(page.locator("#status")).to_contain_text("Approved")
    expect(page.locator("#problem")).to_have_count(0)
    assert Approval.objects.get(plan=plan).reason == TYPED


def test_a_change_that_is_shown_late_needs_one_click(gateway, visit, monkeypatch):
    plan, check = gateway.propose(), destination_check.check
    gateway.transfer.facts["payee_name"] = "Other Metals"
    answers = [{plan.id: destination_check.SLOW}]
    monkeypatch.setattr(
        destination_check, "check", lambda *it: answers.pop() if answers else check(*it)
    )
    page = visit(plan.get_absolute_url())
    expect(page.locator("#facts")).to_contain_text("Other Metals")
    press(page, "Approve")
    expect(page.locator("#status")).to_contain_text("Approved")


def test_ticks_and_the_search_outlive_other_pages(
    gateway, paid, visit, sign_in, live_server, monkeypatch, check_page
):
    monkeypatch.setattr(inbox, "PAGE_SIZE", 2)
    paid()
    for number in range(4):
        gateway.propose(f"steel-{number}", 900_000 + number)
    page = visit("/?q=steel")
    selected, ticked = page.locator("#selected"), page.get_by_role("checkbox", checked=True)
    page.get_by_role("checkbox").first.check()
    page.get_by_role("link", name="Next").click()
    page.get_by_role("button", name="Select all").click()
    for go_back in (page.go_back, page.get_by_role("link", name="Back to the inbox").click):
        page.locator("#list th a").first.click()
        go_back()
        expect(selected).to_have_text("3 selected, 1 not on this page")
        expect(ticked).to_have_count(2)
        expect(page.get_by_label("Search")).to_have_value("steel")
    page.locator("#list th a").first.click()
    press(page, "Approve")
    page.get_by_role("link", name="Back to the inbox").click()
    expect(selected).to_contain_text("2 selected")
    press(page, "Review and approve")
    press(page, "Approve 2 plans")
    check_page(page)
    page.get_by_role("link", name="Back to the inbox").click()
    expect(selected).to_contain_text("Tick plans")

    page.get_by_role("checkbox").check()
    sign_in(gateway.person("other", Role.APPROVER))
    page.goto(live_server.url)
    expect(page.get_by_role("checkbox")).to_have_count(1)
    expect(ticked).to_have_count(0)


def test_a_batch_outlives_its_session(gateway, paid, visit, check_page):
    paid()
    gateway.propose()
    page = visit()
    page.get_by_role("checkbox").check()
    press(page, "Review and approve")
    page.get_by_label("Reason").fill(TYPED)
    Session.objects.all().delete()
    press(page, "Approve 1 plan")
    sign_in_again(page)
    expect(page.locator("#unrecorded")).to_contain_text("That was not recorded")
    expect(page.get_by_label("Reason")).to_have_value(TYPED)
    page.get_by_text("What the form held").click()
    check_page(page)
    assert not Approval.objects.exists()
    press(page, "Approve 1 plan")
    expect(heading(page)).to_have_text("You approved 1 plan")


def test_a_policy_outlives_its_session_and_its_preview_can_be_reloaded(visit):
    page = visit("/policy/edit/")
    page.get_by_label("Policy", exact=True).fill(text := f"# {TYPED}\n{POLICY}")
    Session.objects.all().delete()
    press(page, "Check")
    sign_in_again(page)
    expect(page.get_by_label("Policy", exact=True)).to_have_value(text)
    press(page, "Send it again")
    expect(heading(page)).to_have_text("Review your changes")
    assert page.reload().request.method == "GET"
    expect(heading(page)).to_have_text("Review your changes")
    expect(page.get_by_label("Policy", exact=True)).to_have_value(text)


def test_taking_back_after_the_session_has_ended_is_not_dropped(gateway, new_page, visit):
    gateway.activate(POLICY + "hold_seconds = 500")
    gateway.approve(plan := gateway.propose())
    page = visit(plan.get_absolute_url(), new_page(java_script_enabled=False))
    Session.objects.all().delete()
    press(page, "Take my approval back")
    sign_in_again(page)
    assert gateway.status(plan) == "approved"
    press(page, "Send it again")
    expect(page.locator("#status")).to_contain_text("Awaiting approval")


def test_a_click_that_was_aimed_at_decline_does_not_approve(gateway, visit):
    gateway.activate(POLICY + "hold_seconds = 500")
    gateway.approve(plan := gateway.propose(), other := gateway.person("other", Role.APPROVER))
    page = visit(plan.get_absolute_url())
    page.evaluate(
        """() => new MutationObserver((_, observer) => {
            const button = document.querySelector("[value=approve]");
            if (!button) return;
            observer.disconnect();
            button.click();
        }).observe(document.getElementById("decision"), { childList: true })"""
    )
    decide.revoke(plan.id, other)
    expect(page.get_by_role("button", name="Approve EUR")).to_be_enabled()
    page.get_by_label("Reason").fill(TYPED)
    press(page, "Decline")
    expect(page.locator("#status")).to_contain_text("Declined")
    assert not Approval.objects.filter(person=gateway.approver).exists()
