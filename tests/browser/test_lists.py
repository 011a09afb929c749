import pytest
from playwright.sync_api import expect

from approvals.search import bitmaps, indexing, paging, terms
from approvals.web import inbox
from effects import seam
from effects.web.roles import Role

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_reader_pages_through_all_plans_and_carries_a_slow_search_on(
    gateway, fake_clock, page, sign_in, live_server, check_page, monkeypatch
):
    monkeypatch.setattr(inbox, "PAGE_SIZE", 3)
    monkeypatch.setattr(bitmaps, "SEGMENT_SIZE", 8)
    monkeypatch.setattr(paging, "MAX_CHECKED", 5)
    monkeypatch.setattr(terms, "containing", lambda text: terms.AllOf())  # Rules nothing out.
    for number in range(8):
        gateway.propose(f"order-{number}")
        fake_clock.advance(indexing.MIN_AGE.total_seconds())
    indexing.next_step(seam.now())()
    sign_in(gateway.person("reader", Role.APPROVER, Role.AUDITOR))
    first = page.locator("tbody tr").first

    page.goto(f"{live_server.url}/?tab=all")
    page.get_by_role("link", name="Older").click()
    expect(first).to_contain_text("order-4")
    gateway.propose("meanwhile")
    page.reload()
    expect(first).to_contain_text("order-4")
    page.get_by_role("link", name="Newer").click()
    expect(first).to_contain_text("order-7")
    page.go_back()
    expect(first).to_contain_text("order-4")

    for address in ("/?tab=all&q=order-0", "/audit/?operation=order-0"):
        page.goto(live_server.url + address)
        expect(page.locator("#stopped")).to_contain_text("Older ones may match too")
        check_page(page)
        page.get_by_role("link", name="Keep searching").click()
        expect(first).to_contain_text("order-0")
