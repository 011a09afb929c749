"""Chromium for the tests in this folder, each of which is marked `browser`."""

import asyncio
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from django.db import connections
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from tests.requirements import require

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}
PATIENCE_MILLISECONDS = 30_000  # Only a failing test waits this long, and CI machines are busy.

STICKING_OUT = """() => {
    const { scrollWidth, clientWidth } = document.documentElement;
    if (scrollWidth <= clientWidth) return null;
    return [...document.body.querySelectorAll("*")]
        .filter((element) => element.getBoundingClientRect().right > clientWidth)
        .slice(0, 5).map((element) => element.outerHTML.slice(0, 120));
}"""
SERIOUS_FINDINGS = """async (options) => {
    const { violations } = await axe.run({ ...options, resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}"""


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.browser)
    # The everyday run has time for the README's walk alone.
    if item.path.name != "test_walk.py":
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def _chromium():
    """One browser for the whole run, and the event loop that drives it.

    Playwright leaves that loop marked as running in this thread, where it would make Django refuse
    queries and `asyncio.run` refuse to start. So the mark is lifted, and `browser` puts it back
    for the length of a test.
    """
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    require(executable, "Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=executable,
            args=[
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
            ],
        )
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield chromium, loop
        asyncio._set_running_loop(loop)
        chromium.close()


@pytest.fixture
def browser(_chromium, monkeypatch):
    chromium, loop = _chromium
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    asyncio._set_running_loop(loop)
    try:
        yield chromium
        for context in chromium.contexts:
            context.close()
    finally:
        connections.close_all()  # Under a running loop Django opens a second set.
        asyncio._set_running_loop(None)


@pytest.fixture
def console_errors():
    """What the pages have logged. A test that expects an error checks this list and clears it."""
    return []


@pytest.fixture
def new_page(browser, console_errors):
    """Open a page with cookies of its own. Takes Playwright's context options."""

    def record(message):
        if message.type == "error":
            console_errors.append(f"{message.text} ({message.location['url']})")

    def open_page(**options):
        defaults = {"viewport": DESKTOP, "locale": "en-GB", "timezone_id": "UTC"}
        page = browser.new_context(**defaults | options).new_page()
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("console", record)
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        return page

    yield open_page
    assert console_errors == [], "The browser's console shows errors"


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def sign_in(live_server, page):
    """Sign a user in to `live_server`, on `page` unless another is given."""

    def sign_in(user, page=page):
        client = Client()
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        name = settings.SESSION_COOKIE_NAME
        cookie = {"name": name, "value": client.cookies[name].value, "url": live_server.url}
        page.context.add_cookies([cookie])

    return sign_in


@pytest.fixture
def check_page():
    """Assert no sideways scroll and no serious axe finding: phone and desktop, light and dark."""

    def check_page(page):
        original_size = page.viewport_size
        page.wait_for_load_state()
        page.evaluate(Axe().axe_script)
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            sticking_out = page.evaluate(STICKING_OUT)
            assert sticking_out is None, f"Sideways scroll at {size['width']} px: {sticking_out}"
            # The schemes differ only in colour, so the second needs only the rules about colour.
            colour_rules = {"runOnly": ["color-contrast", "link-in-text-block"]}
            for scheme, options in (("light", {}), ("dark", colour_rules)):
                page.emulate_media(color_scheme=scheme)
                findings = page.evaluate(SERIOUS_FINDINGS, options)
                assert not findings, f"At {size['width']} px, {scheme}: {findings}"
        page.emulate_media(color_scheme="light")
        page.set_viewport_size(original_size)

    return check_page
