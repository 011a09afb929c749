import pytest
from playwright.sync_api import expect

from effects.desk import resolving
from effects.ledger import incidents
from tests.effects.desk.scenes import FOUND, Scene, guarded_scene, status, wait_for_batches, work
from tests.effects.web.people import person

pytestmark = pytest.mark.django_db(transaction=True)


def fill_in(page, choice):
    page.get_by_label(choice).check()
    page.get_by_label("Reason").fill("Looked at the provider's statement.")
    page.get_by_label("Evidence reference").fill("TICKET-7")


def test_an_operator_confirms_a_quarantined_write(page, sign_in, live_server, check_page):
    scene = Scene()
    name = scene.lose("buyer/../" + "W" * 100, committed=True).id
    incidents.raise_incident("buyer/plan", "bytes_changed", "The bytes differ.")
    sign_in(person("operator"))
    page.goto(f"{live_server.url}/desk/")
    page.get_by_role("button", name="Pause sending").click()
    expect(page.locator("#pause-banner")).to_contain_text("All sending is paused")
    check_page(page)

    page.get_by_role("link", name=name).click()
    fill_in(page, "confirm it")
    page.get_by_label("Result as JSON").fill('{"payment": "pay-1"}')
    check_page(page)
    page.get_by_role("button", name="Record my decision").click()

    expect(page.get_by_role("heading", name="It was applied.")).to_be_visible()
    assert (scene.execute(name).output, scene.provider.count()) == ({"payment": "pay-1"}, 1)


def test_the_page_keeps_up_and_keeps_what_is_being_typed(page, sign_in, live_server):
    Scene(lookup="prompt").lose(committed=False)
    sign_in(person("operator"))
    page.goto(f"{live_server.url}/desk/operations/one")
    page.get_by_label("Reason").fill("Half a thought")

    resolving.check("one", actor="colleague")
    expect(page.get_by_text("colleague probed the provider")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Half a thought")
    resolving.confirm("one", FOUND)
    expect(page.get_by_role("heading", name="Settle it")).to_be_hidden()
    expect(page.locator("#came-first")).to_contain_text("operator confirmed it: applied.")


def test_a_retry_without_javascript(new_page, sign_in, live_server, fake_clock):
    scene = Scene()
    scene.claim()
    fake_clock.advance(31)
    page = new_page(java_script_enabled=False)
    sign_in(person("operator"), page=page)
    page.goto(f"{live_server.url}/desk/operations/one")
    fill_in(page, "authorise a retry")
    page.get_by_label("every earlier sender has stopped").check()
    page.get_by_role("button", name="Record my decision").click()

    expect(page.get_by_role("heading", name="It is waiting to be sent.")).to_be_visible()
    work()
    assert (status(), scene.provider.count()) == ("confirmed", 1)


def test_an_operator_retries_a_group_and_back_repeats_nothing(
    page, sign_in, live_server, check_page
):
    scene = guarded_scene()
    scene.fail("unavailable", "eu-1", "eu-2", "us-" + "W" * 100)
    scene.fail("after-commit-before-ack", "applied")
    sign_in(person("operator"))
    page.goto(f"{live_server.url}/desk/")
    check_page(page)
    page.get_by_role("link", name="The provider answered 503").click()
    page.get_by_label("Select all 3").check()
    page.get_by_role("button", name="Retry…").click()
    page.get_by_label("Reason").fill("The provider's log has none of them.")
    page.get_by_label("Evidence reference").fill("TICKET-7")
    check_page(page)
    page.get_by_role("button", name="Retry these 3").click()
    expect(page.get_by_text("Finished. None was refused.")).to_be_visible()
    wait_for_batches()
    work()

    page.reload()
    expect(page.locator('[data-status="confirmed"]')).to_have_count(3)
    check_page(page)
    page.go_back()
    expect(page.get_by_text("None of those is in doubt now.")).to_be_visible()
    assert (status("applied"), scene.provider.count()) == ("quarantined", 4)


def test_ticks_outlast_the_desks_refresh(page, sign_in, live_server):
    scene = Scene()
    scene.fail("before-commit", "b", "c")
    sign_in(person("operator"))
    page.clock.install()
    page.goto(f"{live_server.url}/desk/")
    page.get_by_label("Select c", exact=True).check()
    resolving.confirm("b", FOUND)
    scene.fail("before-commit", "d")
    page.clock.fast_forward(15_000)
    expect(page.get_by_label("Select d", exact=True)).not_to_be_checked()

    page.get_by_role("button", name="Reject…").click()
    expect(page.locator("tbody th a")).to_have_text(["c"])
