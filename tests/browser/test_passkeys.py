"""Passkeys in Chromium, with its virtual authenticator."""

import pytest
from playwright.sync_api import Error, expect

from approvals.administration import enrolments, people
from approvals.lifecycle import decide
from approvals.models import Approval
from effects.testing import loopback
from tests.fixtures.gateway import POLICY
from tests.fixtures.passkeys import SIGNED_POLICY
from tests.servers import PRODUCTION

pytestmark = pytest.mark.django_db(transaction=True)

PASSWORD = "a long test password"
GET = """async (options) => JSON.stringify(await navigator.credentials.get(
    { publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options) }))"""

# An extension cannot make a real credential, so it gives a plain object the real one's prototype.
PASSWORD_MANAGER = """for (const method of ["create", "get"]) {
    const real = navigator.credentials[method].bind(navigator.credentials);
    const imitate = (original, own = {}) => {
        for (const key in original) {
            if (typeof original[key] !== "function") own[key] ??= original[key];
        }
        return Object.setPrototypeOf(own, Object.getPrototypeOf(original));
    };
    navigator.credentials[method] = async (options) => {
        const made = await real(options);
        return imitate(made, { response: imitate(made.response) });
    };
}"""


class Key:
    """A virtual authenticator, plugged into one page."""

    def __init__(self, page):
        self.page, self.session = page, page.context.new_cdp_session(page)
        self.session.send("WebAuthn.enable")
        self.plug_in()

    def plug_in(self):
        yes = ("hasResidentKey", "hasUserVerification", "isUserVerified")
        options = {"protocol": "ctap2", "transport": "internal", **dict.fromkeys(yes, True)}
        self.which = self.session.send("WebAuthn.addVirtualAuthenticator", {"options": options})

    def send(self, command, **parameters):
        return self.session.send(f"WebAuthn.{command}", self.which | parameters)


def press(page, name):
    page.get_by_role("button", name=name).click()


def create(page, name):
    press(page, "Create the passkey")
    expect(page.get_by_role("rowheader", name=name)).to_be_visible()


@pytest.fixture
def site(live_server, settings, gateway, patient):
    settings.COUNTERFOIL_URL = live_server.url
    gateway.activate(SIGNED_POLICY)
    return live_server.url


@pytest.fixture
def key(site, gateway, page, sign_in):
    """The approver has enrolled it on their page."""
    people.set_password(gateway.approver, PASSWORD, actor="test")
    sign_in(gateway.approver)
    key = Key(page)
    page.goto(f"{site}/accounts/passkeys/")
    page.get_by_label("Name for the passkey").fill("Laptop")
    page.get_by_label("Your password").fill(PASSWORD)
    press(page, "Continue")
    create(page, "Laptop")
    return key


def test_enrol_sign_applied(gateway, key, page, check_page):
    check_page(page)
    plan = gateway.propose()
    page.goto(plan.url)
    check_page(page)
    press(page, "Sign and approve")
    expect(page.get_by_text("approver approved it, and signed with a passkey.")).to_be_visible()
    gateway.work()
    assert (gateway.status(plan), len(gateway.transfer.effects)) == ("applied", 1)


@pytest.fixture
def password_manager(page):
    page.add_init_script(PASSWORD_MANAGER)


def test_a_password_managers_passkey_enrols_and_signs(password_manager, gateway, key, page):
    plan = gateway.propose()
    page.goto(plan.url)
    options = decide.ask_to_sign("approve", {plan.id: plan.digest}, gateway.approver)
    with pytest.raises(Error, match="Illegal invocation"):
        page.evaluate(GET, options)
    press(page, "Sign and approve")
    expect(page.get_by_text("approver approved it, and signed with a passkey.")).to_be_visible()


def test_a_batch_is_one_gesture(site, gateway, key, page, paid):
    paid()
    for number in range(3):
        gateway.propose(f"plan-{number}", 1_100_000 + number)
    before = key.send("getCredentials")["credentials"][0]["signCount"]
    page.goto(site)
    page.locator("#select-all").click()
    press(page, "Review and approve")
    press(page, "Sign and approve 3 plans")
    expect(page.get_by_role("heading", name="You approved 3 plans")).to_be_visible()
    gateway.work()
    assert len(gateway.transfer.effects) == 3
    assert key.send("getCredentials")["credentials"][0]["signCount"] == before + 1


def test_signatures_for_anything_else_are_refused(gateway, key, page, console_errors):
    plan, twin, other = gateway.propose(), gateway.propose("twin"), gateway.propose("x", 9_000_000)

    def sign(signed, at=plan.url):
        page.goto(at)
        options = decide.ask_to_sign("approve", {signed.id: signed.digest}, gateway.approver)
        return page.evaluate(GET, options)

    def submit(assertion, answer):
        page.goto(plan.url)
        page.locator("[name=assertion]").evaluate("(field, text) => field.value = text", assertion)
        press(page, "Sign and approve")
        expect(page.get_by_text(answer)).to_be_visible()

    submit(sign(other), "made for something else")
    submit(sign(twin), "made for something else")

    blank = loopback.Reply(200, b"<!doctype html>", (("Content-Type", "text/html"),))
    with loopback.serving(lambda request: blank, lambda: None) as elsewhere:
        assertion = sign(plan, at=elsewhere.replace("127.0.0.1", "localhost"))
    submit(assertion, "made at another address")

    key.send("setResponseOverrideBits", isBadUV=True)
    submit(sign(plan), "did not verify its owner")
    key.send("setResponseOverrideBits", isBadUV=False)
    assert not Approval.objects.exists()

    assertion = sign(plan)
    submit(assertion, "Your approval is recorded")
    decide.revoke(plan.id, gateway.approver)
    submit(assertion, "has been used")

    gateway.work()
    assert gateway.transfer.sends == 0
    assert all("409" in error for error in console_errors)
    console_errors.clear()


def test_a_replaced_passkey_signs_no_more(site, gateway, key, page, console_errors, check_page):
    plan = gateway.propose()
    options = decide.ask_to_sign("approve", {plan.id: plan.digest}, gateway.approver)
    by_the_old = page.evaluate(GET, options)
    page.get_by_label("Name for the passkey").fill("Spare")
    press(page, "Confirm with a passkey")
    press(page, "Create the passkey")
    expect(page.get_by_text("already holds one of your passkeys")).to_be_visible()
    key.send("removeVirtualAuthenticator")
    key.plug_in()
    create(page, "Spare")

    page.get_by_role("link", name="Rename Spare").click()
    page.get_by_label("Name for the passkey").fill("<b>Phone</b>")
    press(page, "Rename")
    page.get_by_role("link", name="Remove Laptop").click()
    check_page(page)
    press(page, "Remove")
    expect(page.get_by_role("rowheader")).to_have_text(["<b>Phone</b>"])

    page.goto(plan.url)
    page.locator("[name=assertion]").evaluate("(field, text) => field.value = text", by_the_old)
    press(page, "Sign and approve")
    expect(page.get_by_text("has been removed")).to_be_visible()
    assert not Approval.objects.exists()
    console_errors.clear()


def test_a_failed_gesture_keeps_the_reason_and_can_be_tried_again(gateway, key, page):
    page.goto(gateway.propose().url)
    page.get_by_label("Reason").fill("As agreed")
    key.send("setUserVerified", isUserVerified=False)
    press(page, "Sign and approve")
    expect(page.get_by_text("Nothing was changed")).to_be_visible()
    key.send("setUserVerified", isUserVerified=True)
    press(page, "Sign and approve")
    expect(page.get_by_text("Your approval is recorded")).to_be_visible()
    assert Approval.objects.get().reason == "As agreed"


def test_signing_is_a_choice_where_no_rule_demands_it(gateway, key, page):
    gateway.activate(POLICY)
    for name, signed in (("plain", False), ("signed", True)):
        plan = gateway.propose(name)
        page.goto(plan.url)
        page.get_by_label("Sign with my passkey").set_checked(signed)
        press(page, "Approve")
        expect(page.get_by_text("Your approval is recorded")).to_be_visible()
        assert bool(plan.approvals.get().signature) is signed


def test_a_decline_needs_no_passkey(gateway, key, page):
    enrolments.reset(gateway.approver, actor="test")
    page.goto(gateway.propose().url)
    page.get_by_label("Reason").fill("Not ours")
    press(page, "Decline")
    expect(page.get_by_text("You declined this plan")).to_be_visible()


def test_the_stand_alone_site_signs_in_at_the_company_and_enrols(install, identity_provider, page):
    site = install(PRODUCTION, **identity_provider.environment).start("--no-worker")
    Key(page)
    page.goto(f"{site.url}/accounts/passkeys/")
    page.get_by_role("link", name="Use your company account").click()
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Name for the passkey").fill("Laptop")
    press(page, "Continue")
    create(page, "Laptop")
    assert "finance" in site.run("person", "list").stdout
    site.run("audit", "verify")
