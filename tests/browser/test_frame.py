import asyncio

import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from tests.effects.web.people import PASSWORD, person

pytestmark = pytest.mark.urls("tests.effects.web.urls")


@pytest.fixture
def sample(page, sign_in, live_server):
    sign_in(person("approver"))
    page.goto(f"{live_server.url}/sample/")
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_frame_and_the_account_pages_are_accessible(sample, check_page):
    check_page(sample)
    sample.locator(".menu summary").click()
    sample.get_by_role("link", name="Change password").click()
    expect(sample.get_by_role("heading")).to_have_text("Change password")
    check_page(sample)
    sample.locator(".menu summary").click()
    press(sample, "Sign out")
    expect(sample.get_by_role("heading")).to_have_text("Sign in")
    check_page(sample)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [(f"<p>{'W' * 60}</p>", "Sideways scroll at 360"), ("<button></button>", "button-name")],
)
def test_check_page_notices_a_bad_page(page, check_page, body, complaint):
    page.set_content(f'<!doctype html><html lang="en"><title>Bad</title>{body}')
    with pytest.raises(AssertionError, match=complaint):
        check_page(page)


@pytest.mark.parametrize(("scripts", "shown"), [(True, "12:04 GMT+9"), (False, "03:04 UTC")])
def test_times_show_in_the_readers_zone(new_page, sign_in, live_server, scripts, shown):
    page = new_page(timezone_id="Asia/Tokyo", locale="de-DE", java_script_enabled=scripts)
    sign_in(person(), page)
    page.goto(f"{live_server.url}/sample/")
    expect(page.locator("#moment")).to_have_text(f"2 Jan 2030, {shown}")


def test_a_countdown_runs_out_whatever_the_browsers_clock_says(page, sign_in, live_server):
    page.clock.install(time="2001-01-01T00:00:00Z")
    sign_in(person())
    page.goto(f"{live_server.url}/sample/")
    page.clock.fast_forward("01:00:00")
    expect(page.locator("#deadline")).to_have_text("1 h 30 min left")
    page.clock.fast_forward("02:00:00")
    expect(page.locator("#deadline")).to_have_text("no time left")


def test_an_expired_sign_in_leads_to_the_full_page_and_back(sample, live_server):
    sample.context.clear_cookies(name="sessionid")
    press(sample, "Save")
    sample.get_by_label("Username").fill("approver")
    sample.get_by_label("Password").fill(PASSWORD)
    press(sample, "Sign in")
    expect(sample).to_have_url(f"{live_server.url}/sample/")


def test_a_refused_write_stays_on_show_while_reads_succeed(sample, console_errors):
    sample.context.clear_cookies(name="csrftoken")
    press(sample, "Save")
    notice = sample.locator("#request-failure")
    expect(notice).to_contain_text("That form is out of date")
    press(sample, "Refresh")
    expect(sample.locator("#answer")).to_have_text("Answered GET")
    expect(notice).to_be_visible()
    press(sample, "Dismiss")
    expect(notice).to_be_hidden()
    assert any("403" in error for error in console_errors)
    console_errors.clear()


def test_an_unreachable_server_is_announced_until_it_answers(sample, console_errors):
    sample.context.set_offline(True)
    press(sample, "Refresh")
    notice = sample.locator("#request-failure")
    expect(notice).to_contain_text("The server cannot be reached")
    sample.context.set_offline(False)
    press(sample, "Save")
    expect(sample.locator("#answer")).to_have_text("Answered POST")
    expect(notice).to_be_hidden()
    console_errors.clear()


@pytest.mark.django_db(transaction=True)
def test_an_idle_browser_hinders_neither_the_orm_nor_asyncio(_chromium):
    assert not User.objects.exists()
    assert asyncio.run(asyncio.sleep(0, "ran")) == "ran"
