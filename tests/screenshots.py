"""The approver's screenshots, from a fresh demo: `uv run python -m tests.screenshots [FOLDER]`."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import httpx
from playwright.sync_api import sync_playwright

from tests.servers import DEMO, Installation

IMAGES = Path(__file__).parent.parent / "docs" / "images"
PLANS = "/plans/purchasing-agent"
# The approver passes these first, so that their suppliers have a past.
PAST = [
    ("bearings", "SUP-90", 588_000),
    ("steel-july", "SUP-42", 1_180_000),
    ("steel-august", "SUP-42", 1_324_000),
    ("steel-september", "SUP-42", 962_000),
    ("steel-october", "SUP-42", 1_415_500),
]
WAITING = [
    ("sheet-steel", "SUP-42", 1_250_000, "Sheet steel for the March run, as quoted."),
    ("fasteners", "SUP-90", 612_050, "Fasteners for the second quarter."),
    ("steel-tubes", "SUP-42", 10_400_000, "Steel tubes, quoted at EUR 10,400.00."),
]


def put(demo, path, body):
    token = re.search(r"Bearer ([^']+)", demo.output)[1]
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as agent:
        agent.put(f"{demo.url}/api/v1/{path}", json=body, timeout=30).raise_for_status()


def propose(demo, operation_id, supplier_id, amount_minor, note=""):
    arguments = {"supplier_id": supplier_id, "amount_minor": amount_minor, "currency": "EUR"}
    body = {"action": "purchase_order", "arguments": arguments, "note": note}
    put(demo, f"operations/{operation_id}", body)


def propose_sequence(demo):
    money = {"supplier_id": "SUP-90", "amount_minor": 734_000, "currency": "EUR"}
    number = {"order_number": {"$from": "order", "pointer": "/order_number"}}
    undo = {"action": "order_cancellation", "arguments": number}
    steps = [
        {"id": "order", "action": "purchase_order", "arguments": money, "undo": undo},
        {"id": "pay", "action": "order_payment", "arguments": money | number},
    ]
    put(demo, "sequences/pumps", {"steps": steps, "note": "Pumps, to be paid in advance."})


def walk(demo, page, shoot):
    page.goto(demo.url)
    page.get_by_label("Username").fill("approver")
    page.get_by_label("Password").fill(re.search(r" approver +(\S+)", demo.output)[1])
    page.get_by_role("button", name="Sign in").click()
    for order in PAST:
        propose(demo, *order)
        page.goto(f"{demo.url}{PLANS}/{order[0]}/")
        page.get_by_role("button", name="Approve").click()
        page.locator("#status [data-status=applied]").wait_for()
    for order in WAITING:
        propose(demo, *order)

    page.goto(demo.url)
    page.get_by_role("button", name="Select all").click()
    shoot("inbox", "#selection")
    page.get_by_role("button", name="Review and approve").click()
    shoot("batch", ".decision")

    page.goto(f"{demo.url}{PLANS}/steel-tubes/")
    shoot("warnings", ".slip")

    page.goto(f"{demo.url}{PLANS}/workstations/")
    page.wait_for_function("() => document.querySelector('#attachments img').naturalWidth")
    shoot("plan", "#attachments")
    page.get_by_role("link", name="Amend").click()
    shoot("amend", "main form")

    page.goto(f"{demo.url}{PLANS}/server-room/")
    shoot("chain", "#fields")

    propose_sequence(demo)
    page.goto(f"{demo.url}/sequences/purchasing-agent/pumps/")
    shoot("sequence", "#plan-undo-0")


def main(folder=IMAGES):
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome")
        executable = next(filter(None, map(shutil.which, names)), None)
        browser = playwright.chromium.launch(
            executable_path=executable, args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 1200, "height": 1400}, locale="en-GB")

        def shoot(name, last):
            """From the top of the page to just below the element `last`."""
            box = page.locator(last).bounding_box()
            bottom = page.evaluate("scrollY") + box["y"] + box["height"] + 16
            clip = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": bottom}
            page.mouse.move(0, 0)
            page.screenshot(path=Path(folder, f"{name}.png"), clip=clip, full_page=True)

        demo = Installation(DEMO, Path(home))
        try:
            walk(demo.start(), page, shoot)
        finally:
            demo.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
