"""A controller's approval matrix, from its forms to the one order that walks it."""

import pytest
from playwright.sync_api import expect

from approvals import actions
from approvals.administration import people
from approvals.agents import Client
from effects.web.roles import Role
from tests.browser.policy_forms import build_matrix, fill, follow, press
from tests.fixtures.orders import add_staff, order

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("patient")]

APPROVE = "Approve EUR 24,918.00"


def test_two_admins_set_up_a_matrix_and_an_order_walks_it(
    gateway, live_server, new_page, sign_in, check_page
):
    add_staff(gateway)
    for name in ("first", "second"):
        gateway.person(name, Role.ADMIN)

    def window_of(name, path):
        sign_in(people.find(name), page := new_page())
        page.goto(live_server.url + path)
        return page

    def open_from_inbox(name, title):
        page = window_of(name, "/")
        page.get_by_role("main").get_by_role("link", name=title).click()
        return page

    first = window_of("first", "/policy/")
    follow(first, "Edit the policy")
    follow(first, "Change how many must agree")
    fill(first, "Admins who must agree", "2")
    press(first, "Save to the draft")
    follow(first, "Review the changes")
    press(first, "Activate")
    build_matrix(first, "Costed order")
    press(first, "Ask the other admins")
    expect(first.locator("#chain")).to_contain_text("second")
    expect(forecast := first.get_by_role("heading", name="Plans that are waiting")).to_be_visible()

    with Client(live_server.url, gateway.token) as agent:
        assert agent.propose("early", "costed_order", order(100, "sales")).reason == "no_rule"
        second = open_from_inbox("second", "Activate a new revision")
        expect(second.locator("#change")).to_contain_text('fallback_group = "board"')
        press(second, "Approve")
        expect(second.locator("#status")).to_contain_text("Applied")
        expect(first.locator("#status")).to_contain_text("Applied")
        expect(forecast).to_be_hidden()
        expect(first.get_by_role("heading", name="Changes since revision")).to_be_visible()

        waiting = agent.propose("one", "costed_order", order(2_491_800, "sales", "plant"))
        assert "It is the turn of ana or ben." in waiting.detail
        cfo = window_of("cleo", "/plans/bot/one/")
        expect(cfo.locator("#why-not")).to_contain_text("It is not your turn.")
        press(open_from_inbox("ana", "Costed order"), APPROVE)

        owner = open_from_inbox("ben", "Costed order")
        fill(owner, "Your question", "Is this in the budget?")
        press(owner, "Ask the agent")
        [question] = agent.wait("one", until_question=True).open_questions
        assert question.text == "Is this in the budget?"
        agent.reply("one", "Yes, under maintenance.")
        expect(owner.locator("#conversation")).to_contain_text("Yes, under maintenance.")
        check_page(owner)
        press(owner, APPROVE)

        expect(cfo.locator("#chain [aria-current]")).to_contain_text("Finance")
        gateway.work()
        provider = actions.named("costed_order")
        assert len(provider.effects) == 0
        press(cfo, APPROVE)
        expect(cfo.locator("#chain")).to_contain_text("cleo has approved")
        gateway.work()
        assert (agent.get("one").status, len(provider.effects)) == ("applied", 1)
