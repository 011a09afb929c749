from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from approvals.administration import agents, people, stand_ins
from approvals.authority import policies
from approvals.models import StandIn
from effects import seam
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY

pytestmark = pytest.mark.django_db(transaction=True)

STRICTER = (
    POLICY.replace("500_000", "2_000_000")
    + """group = "finance"
quorum = 2
hold_seconds = 60

[[rule]]
name = "Blocked payees"
arguments = { payee = ["SUP-13", "SUP-66"] }
action = "transfer"
then = "deny"

[[cap]]
name = "Daily total"
per = "agent"
currency = "EUR"
total_minor = 5_000_000
window_seconds = 86_400
then = "ask"
"""
)


@pytest.fixture
def visit(transactional_db, gateway, live_server, page, sign_in):
    sign_in(gateway.person("admin", Role.ADMIN))
    return lambda path: page.goto(live_server.url + path)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).click()


def test_policy_is_mended_reviewed_activated_and_read(
    gateway, visit, page, check_page, console_errors
):
    gateway.propose("waiting")
    gateway.propose("large", 9_000_000)
    visit("/policy/")
    follow(page, "Edit as text")
    page.get_by_label("Policy", exact=True).fill(STRICTER.replace("quorum", "qourum"))
    press(page, "Check")
    expect(page.get_by_role("alert").first).to_contain_text("Did you mean quorum?")
    assert len(console_errors) == 1 and "422" in console_errors.pop()
    check_page(page)

    upload = {"name": "policy.toml", "mimeType": "text/plain", "buffer": STRICTER.encode("utf-16")}
    page.get_by_label("Or upload a file").set_input_files(upload)
    press(page, "Check")
    expect(page.get_by_text("1 waiting plan will need no approval")).to_be_visible()
    check_page(page)

    press(page, "Activate")
    expect(page.get_by_text("Revision 2 is active.")).to_be_visible()
    assert policies.active().text == STRICTER
    check_page(page)
    follow(page, "History")
    check_page(page)
    follow(page, "Revision 2")
    expect(page.locator("del")).to_have_text("up_to_minor = 500_000")
    check_page(page)


def test_agent_is_added_limited_and_given_one_new_token(
    gateway, visit, page, check_page, console_errors
):
    gateway.propose()
    agents.add("x" * 64, gateway.subject, actor="test")
    visit("/agents/_add/")
    page.get_by_label("Name").fill("purchasing")
    page.get_by_label("Acts for").select_option(label="buyer")
    page.get_by_label("Transfer", exact=True).check()
    page.get_by_label("Limit").fill("eur 12 500,00")
    check_page(page)
    press(page, "Add and show the token")
    assert agents.authenticate(page.locator("#secret").inner_text()).name == "purchasing"
    check_page(page)

    follow(page, "I have copied it")
    follow(page, "Replace the token")
    press(page, "Replace the token")
    token = page.locator("#secret").inner_text()
    page.reload()
    expect(page.get_by_role("alert").first).to_contain_text("token replaced by admin")
    assert len(console_errors) == 1 and "409" in console_errors.pop()
    assert agents.authenticate(token).name == "purchasing"
    check_page(page)

    for path in ("", "purchasing/", "bot/delegate/", "bot/suspend/", "bot/revoke/"):
        visit(f"/agents/{path}")
        check_page(page)


def test_person_is_added_and_changed(gateway, visit, page, check_page):
    now = seam.now()
    deputy = gateway.person("deputy", Role.AUDITOR, groups=["finance"])
    stand_in = stand_ins.add(deputy, gateway.approver, now, now + timedelta(days=7), actor="test")
    visit("/people/add/")
    page.get_by_label("Username").fill("controller")
    page.get_by_label("E-mail address").fill("controller@example.com")
    page.get_by_label("Approver:").check()
    page.get_by_label("finance").check()
    check_page(page)
    press(page, "Add and show the password")
    password = page.locator("#secret").inner_text()
    assert people.find("controller").check_password(password)
    check_page(page)

    for path in (
        "",
        f"{gateway.approver.pk}/",
        f"{gateway.subject.pk}/deactivate/",
        f"{gateway.subject.pk}/reactivate/",
        f"{gateway.subject.pk}/password/",
        f"stand-ins/{stand_in.id}/cancel/",
    ):
        visit(f"/people/{path}")
        check_page(page)


@pytest.mark.parametrize(("javascript", "hours_ahead"), [(True, 5.5), (False, 0)])
def test_days_are_in_the_zone_that_the_form_shows(
    gateway, live_server, new_page, sign_in, check_page, javascript, hours_ahead
):
    page = new_page(timezone_id="Asia/Kolkata", java_script_enabled=javascript)
    sign_in(gateway.person("admin", Role.ADMIN), page)
    year = seam.now().year + 2
    page.goto(f"{live_server.url}/people/stand-ins/add/?for={gateway.approver.pk}")
    page.get_by_label("Stand-in", exact=True).select_option(label="admin")
    page.get_by_label("First day").fill(f"{year}-03-01")
    page.get_by_label("Last day").fill(f"{year}-03-01")
    if javascript:
        check_page(page)
    press(page, "Name the stand-in")

    expect(page.get_by_text("The stand-in is named.")).to_be_visible()
    start = datetime(year, 3, 1, tzinfo=UTC) - timedelta(hours=hours_ahead)
    stand_in = StandIn.objects.get()
    assert (stand_in.starts_at, stand_in.ends_at) == (start, start + timedelta(days=1))
