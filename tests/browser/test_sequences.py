"""A sequence in Chromium: one passkey gesture, and then its progress."""

import pytest
from playwright.sync_api import expect

from approvals.models import Approval
from effects.errors import EffectRejected
from tests.browser.test_passkeys import key, press, site  # noqa: F401 - fixtures
from tests.fixtures.sequences import mail, order, pay

pytestmark = pytest.mark.django_db(transaction=True)

SIGN_ALL = '[[rule]]\nname = "Everything"\nthen = "ask"\npasskey = true\n'


def test_one_gesture_signs_every_plan(shop, gateway, site, key, page, check_page):  # noqa: F811
    gateway.activate(SIGN_ALL)
    shop.faults["pay"] = EffectRejected("No funds.")
    shop.propose(order(), pay(6_000_00), mail())
    page.goto(site)
    page.get_by_role("link", name="Order: quote Q-1").click()
    page.get_by_label("Reason").fill("As quoted")
    page.get_by_label("Your question").fill("Is it urgent?")
    press(page, "Ask the agent")
    expect(page.locator("#conversation")).to_contain_text("Is it urgent?")
    check_page(page)

    [before] = key.send("getCredentials")["credentials"]
    press(page, "Sign and approve the sequence")
    expect(page.locator("#status")).to_contain_text("Approved")
    [after] = key.send("getCredentials")["credentials"]
    assert after["signCount"] == before["signCount"] + 1
    assert Approval.objects.filter(reason="As quoted", signature__isnull=False).count() == 4

    gateway.work()
    expect(page.locator("#status")).to_contain_text("Undone")
    expect(page.locator("#fields-undo-0")).to_contain_text("PO-1")
    expect(page.get_by_role("button", name="Decline")).to_have_count(0)
    assert shop.done == ["order", "cancel"]
    check_page(page)
