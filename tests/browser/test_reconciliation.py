import pytest
from playwright.sync_api import expect

from effects.web.roles import Role
from tests.approvals.web.reconciliation.month import Month

pytestmark = pytest.mark.django_db(transaction=True)


def test_an_operator_closes_a_period(
    gateway, page, sign_in, live_server, check_page, console_errors
):
    month = Month(gateway)
    sign_in(gateway.person("operator", Role.OPERATOR))
    page.goto(f"{live_server.url}/reconciliation/")
    check_page(page)
    page.get_by_label("Action").select_option("transfer")
    for label in ("First day", "Last day"):
        page.get_by_label(label).fill(month.day.isoformat())
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("#progress")).to_contain_text("Waiting for a worker")
    gateway.work()
    expect(page.locator("#totals")).to_contain_text("EUR 102.50")
    check_page(page)

    page.get_by_role("button", name="Accept the match").first.click()
    page.locator("[data-kind=applied_after_all]").get_by_text("Record a correction").click()
    check_page(page)
    page.get_by_label("It was applied").check()
    page.get_by_label("Reason").fill("The bank paid it.")
    page.get_by_label("Evidence").fill("Statement line 4")
    page.get_by_role("button", name="Record the correction").click()

    page.get_by_label("Explanation of the ticked findings").fill("Both are known.")
    page.get_by_role("button", name="Explain the ticked findings").click()
    expect(page.get_by_role("alert").first).to_contain_text("Tick the findings")
    assert "422" in console_errors.pop()
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button", name="Explain the ticked findings").click()
    page.get_by_role("button", name="Sign the period off").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Signed off")
    check_page(page)
