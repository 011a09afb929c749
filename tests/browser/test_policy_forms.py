import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from approvals.authority import policies
from approvals.lifecycle import propose
from effects.web.roles import Role
from tests.browser.policy_forms import build_matrix, fill, follow, press
from tests.fixtures.orders import MATRIX, add_staff, order

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def admin(transactional_db, gateway, live_server, page, sign_in):
    add_staff(gateway)
    sign_in(admin := gateway.person("admin", Role.ADMIN))
    page.goto(f"{live_server.url}/policy/")
    return admin


def test_an_admin_builds_and_tries_an_approval_matrix_with_no_toml(
    gateway, admin, page, check_page
):
    build_matrix(page, "Costed order", look=check_page)
    expect(page.get_by_text("may not do what you mean")).to_have_count(0)
    check_page(page)
    press(page, "Activate")
    expect(page.get_by_text("Revision 2 is active.")).to_be_visible()

    for number, (arguments, stages) in enumerate(
        [
            (order(500_000, "sales"), 0),
            (order(2_000_000, "sales"), 1),
            (order(2_000_001, "sales"), 2),
            (order(1, "sales", currency="USD"), 2),
        ]
    ):
        plan, _ = propose.propose(gateway.agent, str(number), "costed_order", arguments)
        assert (plan.quorum, plan.status) == (stages, "awaiting_approval" if stages else "approved")

    follow(page, "Try a plan")
    page.get_by_label("Action").select_option(label="Costed order")
    press(page, "Choose")
    fill(page, "Amount", "EUR 24,918.00")
    page.get_by_label("Cost Centre").first.fill("plant")
    press(page, "Try it")
    expect(page.locator("#result")).to_be_visible()
    page.reload()
    for words in ("owner-plant: ben", "cfo: cleo", "board may decide too: dev"):
        expect(page.locator("#result")).to_contain_text(words)
    check_page(page)


def test_a_draft_outlasts_reload_back_a_second_tab_and_its_session(gateway, admin, page, sign_in):
    gateway.activate(MATRIX)
    follow(page, "Edit the policy")
    tab = page.context.new_page()
    tab.goto(page.url)
    follow(tab, "Edit Small orders")
    press(page, "Move Finance up")
    follow(page, "Edit Finance")
    fill(page, "Name", "Treasury")
    press(page, "Save to the draft")
    expect(page.get_by_text("Treasury:")).to_be_visible()
    page.go_back()
    page.reload()
    expect(page.get_by_text("Treasury:")).to_be_visible()

    fill(tab, "Up to this amount", "6000")
    press(tab, "Save to the draft")
    expect(tab.get_by_text("EUR 6,000.00 or less")).to_be_visible()
    Session.objects.all().delete()
    sign_in(admin)
    follow(page, "Review the changes")
    press(page, "Activate")
    expect(page.get_by_text("Revision 3 is active.")).to_be_visible()
    small, larger = policies.policy_of(policies.active()).rules
    assert (small.up_to_minor, larger.stages[0].name) == (600_000, "Treasury")
    assert larger.stages[0].remind_seconds == 90
