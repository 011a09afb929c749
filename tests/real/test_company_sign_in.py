"""Company sign-in in Chromium, at oidc-provider-mock, which is built on Authlib."""

import json
import re
from urllib.parse import quote, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.conftest import _chromium, browser, console_errors, new_page  # noqa: F401
from tests.fixtures.company import GROUPS
from tests.real.test_deployment import listening
from tests.servers import PRODUCTION, SCRIPTS, free_port

pytestmark = [pytest.mark.real, pytest.mark.browser]

FINANCE = {"realm_access": {"roles": ["Finance", "offline_access"]}}


@pytest.fixture(scope="module")
def provider():
    port = free_port()
    strict = ["--require-registration=true", "--require-nonce=true"]
    command = [SCRIPTS / "oidc-provider-mock", "--host=127.0.0.1", f"--port={port}", *strict]
    with (
        listening(command, port),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        yield client


@pytest.fixture
def start_site(provider, install):
    def start_site(method, **variables):
        site = install(PRODUCTION)
        callback = f"{site.url}/accounts/company/callback/"
        asked = {"redirect_uris": [callback], "token_endpoint_auth_method": method}
        client = provider.post("/oauth2/clients", json=asked).raise_for_status().json()
        variables = {
            "ISSUER": str(provider.base_url),
            "CLIENT_ID": client["client_id"],
            "CLIENT_SECRET": client["client_secret"],
            "GROUPS": GROUPS,
            "GROUPS_CLAIM": "realm_access.roles",
        } | variables
        site.environment |= {f"COUNTERFOIL_OIDC_{key}": value for key, value in variables.items()}
        return site.start("--no-worker")

    return start_site


@pytest.fixture
def sign_in(provider, new_page, console_errors):  # noqa: F811
    def sign_in(site, subject, claims, button="Authorize"):
        provider.put(f"/users/{quote(subject)}", json=claims).raise_for_status()
        page = new_page()
        # The provider's page links to a style sheet on the internet.
        page.context.route(
            lambda url: urlsplit(url).hostname not in ("localhost", "127.0.0.1"),
            lambda route: route.fulfill(content_type="text/css", body=""),
        )
        page.goto(site.url)
        page.get_by_role("link", name="Use your company account").click()
        page.get_by_placeholder("sub").fill(subject)
        page.get_by_role("button", name=button, exact=True).click()
        page.wait_for_url(f"{site.url}/**")
        return page

    yield sign_in
    console_errors[:] = [each for each in console_errors if not re.search("403|favicon", each)]


def people_of(site):
    rows = json.loads(site.call("person", "list", "--json").stdout)
    return {row["name"]: (row["roles"], row["groups"], row["email"]) for row in rows}


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_people_sign_in_and_get_their_roles(start_site, sign_in, method):
    site, address = start_site(method), "sean.o'brien@example.com"
    for subject, email, name in (("1001", address, address), ("auth0|123", "none", "auth0|123")):
        page = sign_in(site, subject, FINANCE | {"email": email})
        expect(page.get_by_role("banner")).to_contain_text(name)
    assert people_of(site) == {
        address: (["approver"], ["finance"], address),
        "auth0|123": (["approver"], ["finance"], ""),
    }

    page = sign_in(site, "auth0|123", {}, "Deny")
    expect(page.get_by_text("It was cancelled")).to_be_visible()
    assert people_of(site)["auth0|123"][0] == ["approver"]
    page = sign_in(site, "auth0|123", {})
    expect(page.get_by_text("in no group that has access")).to_be_visible()
    assert people_of(site)["auth0|123"][0] == []


def test_a_wrong_client_secret_is_named_and_not_logged(start_site, sign_in):
    site = start_site("client_secret_basic", CLIENT_SECRET="an-outdated-secret")
    page = sign_in(site, "1001", FINANCE)
    expect(page.get_by_text("does not accept this site's client ID and secret")).to_be_visible()
    assert people_of(site) == {}
    assert "client ID and secret" in site.output
    assert "an-outdated-secret" not in site.output
