import pytest
from playwright.sync_api import expect

from approvals.lifecycle import propose
from approvals.models import Approval, Plan
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("patient")]

REASON = "Half a thought"


@pytest.fixture
def visit(gateway, page, sign_in, live_server):
    def visit(path="/", page=page):
        sign_in(gateway.approver, page=page)
        page.goto(live_server.url + path)

    return visit


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_the_page_moves_to_applied_by_itself(gateway, page, visit, check_page):
    visit(gateway.propose(note="For the new line.").get_absolute_url())
    check_page(page)
    press(page, "Approve EUR 12,500.00")
    expect(page.locator("#status")).to_contain_text("Approved")
    gateway.work()
    expect(page.locator("#status")).to_contain_text("Applied")
    expect(page.locator("#result")).to_contain_text("T-1")
    expect(page.locator("#checks")).to_be_hidden()
    expect(page.locator("#poll")).to_have_count(0)
    check_page(page)
    assert len(gateway.transfer.effects) == 1


def test_the_longest_text_is_all_readable_on_a_phone(gateway, letter, page, visit, check_page):
    nested = "the last detail"
    for _ in range(25):
        nested = {"k" * 60: nested}
    letter(body="W" * 20_000, extra=nested)
    plan = gateway.propose("i" * 128, 2**63 - 1, note="W" * 3997 + "END", payee="W" * 255)
    for path in ("/", "/plans/bot/letter/", plan.get_absolute_url()):
        visit(path)
        check_page(page)
    page.set_viewport_size({"width": 360, "height": 740})
    note = page.locator("#note blockquote")
    assert note.inner_text().endswith("END")
    assert note.evaluate("it => it.scrollWidth <= it.clientWidth")


def test_a_half_typed_reason_outlives_every_change(gateway, page, visit):
    gateway.activate(POLICY + "quorum = 2")
    visit((plan := gateway.propose()).get_absolute_url())
    reason = page.get_by_label("Reason")
    reason.fill(REASON)
    gateway.approve(plan, gateway.person("other", Role.APPROVER))
    expect(page.locator("#chain")).to_contain_text("other has approved")
    expect(reason).to_be_focused()
    propose.withdraw(gateway.agent, "one")
    expect(page.locator("#status")).to_contain_text("Withdrawn")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(reason).to_be_visible()
    expect(reason).to_have_value(REASON)


def test_an_expired_sign_in_leads_back_to_the_plan_and_the_reason(gateway, page, visit):
    gateway.approver.set_password("a passphrase for this test")
    gateway.approver.save()
    visit(gateway.propose().get_absolute_url())
    page.get_by_label("Reason").fill(REASON)
    page.context.clear_cookies()
    page.get_by_label("Username").fill("approver")
    page.get_by_label("Password").fill("a passphrase for this test")
    press(page, "Sign in")
    expect(page.get_by_label("Reason")).to_have_value(REASON)


def test_the_hold_counts_down_and_the_approval_is_taken_back(gateway, page, visit):
    gateway.activate(POLICY + "hold_seconds = 500")
    visit((plan := gateway.propose()).get_absolute_url())
    press(page, "Approve")
    countdown = page.locator(".take-back time")
    expect(countdown).not_to_have_text(countdown.inner_text())
    press(page, "Take my approval back")
    expect(page.locator("#status")).to_contain_text("Awaiting approval")
    assert gateway.status(plan) == "awaiting_approval"


def test_the_inbox_keeps_selection_focus_and_text_and_works_by_keyboard(
    gateway, paid, page, visit, check_page
):
    paid()
    for number in range(3):
        gateway.propose(f"plan-{number}", 600_000 + number)
    visit()
    check_page(page)
    page.get_by_label("Search").fill("half a wor")
    boxes = page.get_by_role("checkbox")
    boxes.first.focus()
    for key in ("Space", "ArrowDown", "Space"):
        page.keyboard.press(key)
    gateway.propose("arrival", 700_000)
    expect(boxes).to_have_count(4)
    expect(page.locator("#lists .count")).to_have_text(["4", "4"])
    expect(page.locator("[id^=count-]")).to_have_count(2)
    expect(boxes.nth(1)).to_be_focused()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
    expect(page.get_by_label("Search")).to_have_value("half a wor")

    page.keyboard.press("Enter")
    expect(page.locator("#totals")).to_contain_text("EUR 12,000.01")
    check_page(page)
    page.get_by_role("button", name="Approve 2 plans").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("You approved 2 plans")
    assert {each.plan_id for each in Approval.objects.all()} == {"bot/plan-0", "bot/plan-1"}


def test_amending_in_a_browser_leaves_other_text_exactly_as_it_was(letter, page, visit, check_page):
    plan = letter(body="\n one\r\ntwo\rthree ", subject="\t\u202e \x85")
    visit(plan.get_absolute_url() + "amend/")
    check_page(page)
    page.get_by_label("Copies").fill("2")
    press(page, "See the difference")
    expect(page.locator(".decision ins")).to_have_count(1)
    check_page(page)
    press(page, "Make the new plan")
    expect(page.locator("#amendment")).to_be_visible()
    arguments = Plan.objects.get(predecessor=plan).document.arguments
    assert arguments == {**plan.document.arguments, "copies": 2}


def test_deciding_needs_no_javascript(gateway, paid, new_page, visit):
    paid()
    first, second = gateway.propose("a"), gateway.propose("b", 600_000)
    visit(page=(page := new_page(java_script_enabled=False)))
    page.get_by_role("checkbox").first.check()
    press(page, "Review and approve")
    press(page, "Approve 1 plan")
    page.get_by_role("link", name="Back to the inbox").click()
    page.get_by_role("link", name="EUR 6,000.00").click()
    page.get_by_label("Reason").fill("Not needed.")
    press(page, "Decline")
    expect(page.locator("#status")).to_contain_text("Declined")
    assert (gateway.status(first), gateway.status(second)) == ("approved", "declined")


def test_a_warning_that_arises_behind_an_open_page_stops_the_first_click(
    gateway, page, visit, console_errors
):
    visit((plan := gateway.propose()).get_absolute_url())
    gateway.propose("twin")
    press(page, "Approve EUR 12,500.00")
    expect(page.locator("#problem")).to_contain_text("A look-alike is waiting")
    assert all("409" in each for each in console_errors)
    console_errors.clear()
    approve = page.get_by_role("button", name="Approve EUR 12,500.00")
    page.wait_for_load_state()
    assert approve.evaluate(
        "it => !it.dispatchEvent("
        "new MouseEvent('click', {detail: 2, bubbles: true, cancelable: true}))"
    ), "The second click of a double click does nothing"
    approve.click()
    expect(page.locator("#status")).to_contain_text("Approved")
    assert gateway.status(plan) == "approved"
