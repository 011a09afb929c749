import pytest
from playwright.sync_api import expect

from effects.web.roles import Role
from tests.approvals.audit.scenes import make_history, problems, verify_bundle

pytestmark = pytest.mark.django_db(transaction=True)


def test_an_auditor_finds_a_plan_reads_its_story_and_takes_its_bundle(
    gateway, fake_clock, page, sign_in, live_server, check_page
):
    make_history(gateway, fake_clock)
    sign_in(gateway.person("auditor", Role.AUDITOR))
    page.goto(f"{live_server.url}/audit/evidence/")
    check_page(page)
    page.get_by_role("link", name="Search").click()
    check_page(page)
    page.get_by_label("Person").fill("deputy")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr")).to_have_count(1)

    page.get_by_role("link", name="large").click()
    expect(page.locator("#verdict")).to_contain_text("Its history is unbroken")
    check_page(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download its bundle").click()
    assert problems(verify_bundle(download.value.path().read_bytes())) == []
