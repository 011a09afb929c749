import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from approvals.lifecycle import propose, questions

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("patient")]

PASSWORD = "a passphrase for this test"
TYPED = "Half a thought"


@pytest.fixture
def plan(gateway, page, sign_in, live_server):
    plan = gateway.propose()
    gateway.approver.set_password(PASSWORD)
    gateway.approver.save()
    sign_in(gateway.approver)
    page.goto(live_server.url + plan.get_absolute_url())
    return plan


def test_a_question_and_its_reply_arrive_without_losing_what_is_typed(
    gateway, plan, page, check_page
):
    question, reason = page.get_by_label("Your question"), page.get_by_label("Reason")
    conversation = page.locator("#conversation")
    reason.fill("Looks dear")
    question.fill("Why this supplier?")
    page.get_by_role("button", name="Ask the agent").dblclick()
    expect(conversation).to_contain_text("No reply yet")
    expect(question).to_have_value("")

    question.fill(TYPED)
    questions.reply(gateway.agent, "one", "They have stock.\n" + "W" * 300)
    expect(conversation).to_contain_text("They have stock.")
    expect(question).to_be_focused()
    expect(reason).to_have_value("Looks dear")
    check_page(page)

    propose.withdraw(gateway.agent, "one")
    expect(page.get_by_text("Your question was not recorded")).to_be_visible()
    expect(question).to_have_value(TYPED)
    page.reload()
    expect(conversation.locator(".exchange")).to_have_count(1)
    expect(question).to_be_hidden()


def test_a_plan_that_ends_without_questions_has_no_such_section(gateway, plan, page):
    expect(page.locator("#questions")).to_be_visible()
    propose.withdraw(gateway.agent, "one")
    expect(page.locator("#questions")).to_be_hidden()


@pytest.mark.parametrize("clicked", [False, True])
def test_a_question_outlives_the_session(gateway, plan, page, clicked):
    if clicked:  # So that the click, and no poll, finds that the session has ended.
        page.route("**/live/*", lambda route: route.fulfill(status=204))
    page.get_by_label("Your question").fill(TYPED)
    Session.objects.all().delete()
    if clicked:
        page.get_by_role("button", name="Ask the agent").click()
    page.get_by_label("Username").fill("approver")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()

    expect(page.locator("#asking textarea")).to_have_value(TYPED)
    assert questions.about(plan) == []
