import pytest
from playwright.sync_api import expect

from approvals.lifecycle import amendments
from tests.browser.conftest import DESKTOP, PHONE
from tests.fixtures.displays import lines_of

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def visit(gateway, page, sign_in, live_server):
    sign_in(gateway.approver)
    return lambda plan: page.goto(live_server.url + plan.get_absolute_url())


@pytest.mark.parametrize("scene", ["order", "edit", "migration"])
def test_each_view_fits_a_phone_and_fills_a_desktop(scenes, visit, page, check_page, scene):
    visit(getattr(scenes, scene)())
    check_page(page)
    assert page.locator(".values, .code").first.bounding_box()["width"] > 0.8 * DESKTOP["width"]


def test_no_figure_is_cut_off_on_a_phone(scenes, gateway, visit, page):
    old = scenes.order([("A", "Turbine", 1, 987_654_321_000)])
    arguments = old.document.arguments | {"lines": lines_of([("A", "Turbine", 1, 123_456_789_000)])}
    page.set_viewport_size(PHONE)
    visit(amendments.amend(old.id, gateway.approver, old.digest, arguments))
    cut_off = page.locator("#amendment td, #fields td").evaluate_all(
        "cells => cells.filter(each => each.scrollWidth > each.clientWidth).map(e => e.innerText)"
    )
    assert cut_off == []


def test_a_phones_first_screen_has_the_amount_the_warnings_and_the_way_on(scenes, visit, page):
    page.set_viewport_size(PHONE)
    visit(scenes.order(amount_minor=3_000_000))
    titles = page.locator("[data-warning] strong").all()
    link = page.get_by_role("link", name="Go to the decision")
    assert len(titles) == 2
    for each in (page.locator(".figure"), *titles, link):
        expect(each).to_be_in_viewport(ratio=1)
    link.click()
    expect(page.get_by_role("button", name="Approve EUR 30,000.00")).to_be_in_viewport()


def test_long_and_deep_values_stay_within_a_phone(scenes, visit, page, check_page):
    deep = {"word": "x" * 300}
    for _ in range(12):
        deep = {"level": [deep, 1]}
    wide = [dict.fromkeys("abcdefghijklmnop", "some text") for _ in range(2)]
    visit(scenes.propose("tool", deep=deep, wide=wide, text=f"{'y' * 300}\n\u202e"))
    check_page(page)
    assert page.locator("#fields q", has_text="xxx").bounding_box()["width"] > 0
