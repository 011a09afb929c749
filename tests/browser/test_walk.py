"""The README's walk, against the real `serve`, with effects counted at the ERP."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.newcomer import Newcomer
from tests.servers import wait_until


def test_an_approved_order_reaches_the_erp_once(demo_server, page):
    newcomer = Newcomer(demo_server, page)
    newcomer.propose_and_approve()
    newcomer.sees_the_one_order()
    assert newcomer.paste_the_curl_line()["replayed"]


@pytest.mark.extended
def test_a_lost_reply_shows_as_unknown_and_then_as_applied(install, page):
    # The test runs the worker, so that "unknown" lasts until the page has shown it.
    server = install().start("--no-worker")
    newcomer = Newcomer(server, page)
    server.call("erp", "fault", "after-commit-before-ack")
    newcomer.propose_and_approve()
    newcomer.sees("approved")
    server.call("worker", "--once")
    newcomer.sees("unknown")
    wait_until(lambda: server.call("worker", "--once") and newcomer.paste_the_curl_line()["final"])
    newcomer.sees_the_one_order()


@pytest.mark.slow
def test_a_kill_between_approval_and_send_costs_no_second_approval(install, page):
    server = install().start("--no-worker")
    newcomer = Newcomer(server, page)
    newcomer.propose_and_approve()
    newcomer.sees("approved")
    address = page.url
    page.goto("about:blank")
    server.kill()
    assert newcomer.at_the_erp("orders") == []

    server.start()
    page.goto(address)
    newcomer.sees_the_one_order()


@pytest.mark.slow
def test_an_operator_confirms_a_quarantined_capture_and_the_agent_hears(demo_server, page):
    newcomer = Newcomer(demo_server, page)
    demo_server.run("erp", "payments", "--keys", "ignored", "--lookup", "none")
    demo_server.run("erp", "fault", "after-commit-before-ack")
    url = f"{demo_server.url}/api/v1/operations/capture"
    arguments = {"invoice_id": "INV-1043", "amount_minor": 48_000, "currency": "EUR"}
    headers = {"Authorization": f"Bearer {newcomer.token}"}

    with httpx.Client(headers=headers, trust_env=False, timeout=60) as agent:

        def answer_once(condition):
            return wait_until(
                lambda: condition(answer := agent.get(f"{url}?wait=20").json()) and answer
            )

        agent.put(url, json={"action": "payment_capture", "arguments": arguments})
        answer_once(lambda answer: answer["status"] == "quarantined")
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(answer_once, lambda answer: answer["final"])
            newcomer.sign_in("operator", f"{demo_server.url}/desk/")
            expect(page.locator("main")).to_contain_text("EUR 480.00")
            page.locator("a[href$='/capture']").first.click()
            page.get_by_label("confirm it").check()
            page.get_by_label("Reason").fill("It is on the provider's statement.")
            page.get_by_label("Evidence reference").fill("TICKET-7")
            page.get_by_label("Result as JSON").fill('{"capture": "seen"}')
            page.get_by_role("button", name="Record my decision").click()
            answer = waiting.result()

    assert (answer["status"], answer["result"]) == ("applied", {"capture": "seen"})
    assert len(newcomer.at_the_erp("captures")) == 1
