from playwright.sync_api import expect

from tests.approvals.web.plan.staged import add_cast
from tests.browser.conftest import PHONE


def test_two_people_follow_a_chain_as_it_moves(
    gateway, live_server, page, new_page, sign_in, check_page
):
    cast, phone = add_cast(gateway), new_page(viewport=PHONE)
    gateway.approve(plan := gateway.propose(note="Urgent, pay EUR 10.00."), cast.ana)
    for person, window in ((cast.ben, page), (cast.cleo, phone)):
        sign_in(person, window)
        window.goto(live_server.url + plan.get_absolute_url())
    expect(phone.locator("#why-not")).to_contain_text("It is not your turn.")

    page.get_by_role("button", name="Approve").click()
    expect(phone.locator("#chain [aria-current]")).to_contain_text("Finance")
    for selector in (".figure", ".to-decision", "#checks [data-warning] >> nth=0"):
        expect(phone.locator(selector)).to_be_in_viewport()
    check_page(phone)

    phone.get_by_role("button", name="Approve").click()
    expect(page.locator("#chain")).to_contain_text("cleo has approved")
    page.get_by_role("button", name="Take my approval back").click()
    expect(phone.locator("#chain")).to_contain_text("the later approval by cleo is void")
