import pytest
from playwright.sync_api import expect

from effects.errors import TryLater
from effects.ledger import pauses
from effects.web.roles import Role

pytestmark = pytest.mark.django_db(transaction=True)


def test_open_pages_follow_another_operator_and_keep_what_is_typed(
    gateway, page, new_page, sign_in, live_server, check_page
):
    gateway.transfer.faults = [TryLater("The provider is busy.", retry_after=600)]
    gateway.propose("first", 1)
    gateway.work()
    desk, plan = page, new_page()
    sign_in(gateway.person("operator", Role.OPERATOR))
    sign_in(gateway.approver, page=plan)
    desk.goto(f"{live_server.url}/desk/")
    plan.goto(live_server.url + gateway.propose().get_absolute_url())
    desk.get_by_label("Why").fill("Half a thought")
    plan.get_by_label("Reason").fill("Half a thought")

    pauses.pause("transfer", actor="colleague", reason="The provider reports an incident.")
    for each in (desk, plan):
        expect(each.locator("#pause-banner")).to_contain_text("1 operation waits to be sent.")
    expect(desk.locator("#sending")).to_contain_text("By colleague")
    expect(plan.locator("#decision")).to_contain_text("only once sending is resumed")
    check_page(desk)
    check_page(plan)

    pauses.resume("transfer", actor="colleague")
    for each in (desk, plan):
        expect(each.locator("#pause-banner")).to_be_hidden()
    expect(desk.get_by_label("Why")).to_have_value("Half a thought")
    desk.get_by_role("button", name="End the rest").click()
    expect(plan.locator("#decision")).to_contain_text("It is then sent with no further step.")
    expect(plan.get_by_label("Reason")).to_have_value("Half a thought")
