import re

import pytest
from playwright.sync_api import expect

from approvals.administration import agents, agreement
from approvals.administration.change_kinds import ActivatePolicy
from tests.quorum import add_admins, quorum_of

pytestmark = pytest.mark.django_db(transaction=True)


def test_two_admins_add_an_agent_and_change_the_policy(
    gateway, live_server, new_page, sign_in, check_page
):
    admins, ana, ben = add_admins(gateway), new_page(), new_page()
    sign_in(admins.ana, ana)
    sign_in(admins.ben, ben)

    def agree_from(path, name):
        ben.goto(live_server.url + path)
        ben.locator("#waiting-changes").get_by_role("link", name=name).click()
        expect(ben.locator("#change")).to_be_visible()
        check_page(ben)
        ben.get_by_role("button", name="Approve", exact=True).click()
        expect(ben.locator("#status")).to_contain_text("Applied")

    ana.goto(f"{live_server.url}/agents/_add/")
    ana.get_by_label("Name").fill("payables")
    ana.get_by_label("Acts for").select_option(label="buyer")
    ana.get_by_label("Every action").check()
    ana.get_by_role("button", name="Ask the other admins").click()
    expect(ana.locator("#status")).to_contain_text(re.compile("waiting", re.IGNORECASE))
    agree_from("/agents/", "Add the agent payables")

    expect(ana.locator("#outcome")).to_contain_text("can see its token once")
    ana.goto(f"{live_server.url}/agents/")
    ana.get_by_role("link", name="Collect it").click()
    ana.get_by_role("button", name="Show the token").click()
    token = ana.locator("#secret").inner_text()
    assert agents.authenticate(token).name == "payables"

    order = gateway.propose()
    looser = quorum_of(2).replace("500_000", "2_000_000")
    agreement.submit(ActivatePolicy(text=looser), admins.ana)
    agree_from("/policy/", "Activate a new revision")
    gateway.work()
    assert gateway.status(order) == "applied"
