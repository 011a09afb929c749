"""The playground's tour, against the real `serve` and its worker."""

import json
import re

from playwright.sync_api import expect


def open_playground(page, server):
    password = re.search(r"^ +approver +(\S+)", server.output, re.MULTILINE)[1]
    page.goto(f"{server.url}/playground/")
    page.fill("[name=username]", "approver")
    page.fill("[name=password]", password)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Playground")).to_be_visible()


def approve_the_newest(page):
    page.get_by_role("link", name=re.compile("Read the (plan|sequence) and decide")).first.click()
    page.click("button[name=decision][value=approve]")
    expect(page.locator("button[name=decision][value=approve]")).to_have_count(0)
    page.get_by_role("link", name="Playground").click()


def test_a_visitor_takes_the_tour_and_sees_both_sides_agree(demo_server, page, check_page):
    open_playground(page, demo_server)
    newest = page.locator("#board article").first
    ledger, erp = newest.locator(".ledger-side"), newest.locator(".erp-side")

    page.get_by_role("button", name="Order EUR 8,400.00").click()
    expect(erp).to_contain_text("No request has arrived.")
    approve_the_newest(page)
    expect(ledger.locator("[data-status=applied]")).to_be_visible()
    expect(erp).to_contain_text("Booked PO-000001: EUR 8,400.00.")

    page.get_by_role("button", name="Order, and lose the reply").click()
    expect(newest).to_contain_text("no need to send it again")
    expect(ledger).to_contain_text("The outcome is unknown.")
    expect(erp).to_contain_text("1 order")

    page.get_by_role("button", name="Order, then change the account").click()
    approve_the_newest(page)
    expect(ledger.locator("[data-status=not_applied]")).to_be_visible()
    expect(erp).to_contain_text("Its bank account changed from IE00")

    page.set_viewport_size({"width": 360, "height": 600})
    page.get_by_role("button", name="Capture, and lose the reply").click()
    expect(newest.get_by_role("link", name="Capture EUR 750.00")).to_be_in_viewport()
    expect(ledger.locator("[data-status=quarantined]")).to_be_visible()
    expect(erp).to_contain_text("1 capture")

    page.get_by_role("button", name="Capture by hand, then reconcile").click()
    expect(ledger).to_contain_text("Reconciliation found CAP-000002")
    expect(ledger.locator("[data-status=awaiting_approval]")).to_be_visible()
    expect(erp).to_contain_text("Booked CAP-000002 by hand")
    expect(newest).to_contain_text("waits for a person")
    check_page(page)

    page.get_by_role("button", name="Put the ERP back to normal").click()
    expect(page.get_by_text("less than usual")).to_have_count(0)
    assert len(json.loads(demo_server.run("erp", "orders", "--json").stdout)) == 2
    assert len(json.loads(demo_server.run("erp", "captures", "--json").stdout)) == 2

    page.get_by_role("button", name="Order and pay EUR 30,000.00").click()
    approve_the_newest(page)
    expect(ledger.locator("[data-status=undone]")).to_be_visible()
    expect(erp).to_contain_text("PO-000003 is cancelled.")
    check_page(page)
