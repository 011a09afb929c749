import pytest
from playwright.sync_api import expect

from effects.web.roles import Role
from tests.approvals.notifications.test_dead_ends import ASK, BY_PAYEE
from tests.approvals.web.test_overview import CAP, LARGEST
from tests.fixtures.gateway import POLICY

pytestmark = pytest.mark.django_db(transaction=True)


def test_the_overview_reads_well_empty_and_full(
    gateway, webhook, page, sign_in, live_server, check_page
):
    sign_in(gateway.person("admin", Role.ADMIN, Role.OPERATOR, Role.APPROVER))
    page.goto(f"{live_server.url}/overview/")
    expect(page.get_by_role("link", name="give an agent its token")).to_be_visible()
    check_page(page)

    webhook.status = 503
    gateway.activate(POLICY + CAP.format(per="payee"))
    gateway.propose("waits", LARGEST)
    gateway.propose("applied", 400_000, payee="<b>" + "W" * 200)
    gateway.work()
    page.reload()
    page.get_by_text("Show as a table").click()

    expect(page.get_by_role("img", name="1 plan that ended")).to_be_visible()
    expect(page.locator("#outcomes tbody tr").first.locator("td")).to_have_text(list("1000"))
    expect(page.get_by_role("meter", name="<b>WWW")).to_have_attribute("value", "40")
    expect(page.locator("#notifications")).to_contain_text("The receiver answered 503")
    check_page(page)


def test_an_admin_sees_the_plans_that_nobody_can_finish(
    gateway, page, sign_in, live_server, check_page
):
    gateway.activate(ASK + BY_PAYEE)
    for number, payee in enumerate(["<b>" + "W" * 100, *"aabcdef"]):
        gateway.propose(f"order-{number}", payee=payee)
    sign_in(gateway.person("admin", Role.ADMIN))
    page.goto(f"{live_server.url}/overview/")

    expect(page.locator("#dead-ends li")).to_have_count(6)
    expect(page.locator("#dead-ends")).to_contain_text("owner-<b>WWW")
    check_page(page)
    page.get_by_role("link", name="bot/order-1").click()
    expect(page.locator("main")).to_contain_text("nobody can finish it")
