"""Credentials and named fields stay out of all that is recorded or shown."""

from base64 import b64encode

import pytest

from approvals.plans import PlanDocument
from effects import events, redaction
from effects.models import Operation
from effects.testing.loopback import Reply, Silence
from tests.approvals.connectors.samples import ARGUMENTS, NOTES, PROBE, REFUND

pytestmark = pytest.mark.django_db(transaction=True)

HIDING = REFUND.replace("title =", 'hide = ["/cards/*/number"]\ntitle =')
BODY = {
    "refund_id": "R-1",
    "amount": 1,
    "next_page_token": "page-two",
    "url": "https://pay.example.com/3ds/quokka-1",
    "raw": '{"api_key": "quokka-3"}',
    "intent": {"client_secret": "quokka-1"},
    "cards": [{"number": "quokka-2", "kind": "visa"}],
}


def recorded(plan):
    history = [vars(event) for event in events.history(plan.stream)]
    return str([history, vars(plan), vars(Operation.objects.get())])


@pytest.mark.parametrize(
    "replies",
    [*([Reply.of(status, BODY)] for status in (200, 402, 500)), [Silence(), Reply.of(200, BODY)]],
)
def test_a_replys_secrets_are_not_recorded(refund, provider, run, gateway, fake_clock, replies):
    refund(HIDING + PROBE)
    provider.replies = list(replies)
    plan = run("refund", **ARGUMENTS)
    fake_clock.advance(10)
    gateway.work()
    assert "visa" in recorded(plan) and "quokka" not in recorded(plan)


def test_a_fact_keeps_no_credential(refund, provider, run):
    refund(REFUND + '[actions.refund.facts]\nurl = "${PAY_URL}/a"\nvalues.a = "body.intent"')
    provider.replies = [Reply.of(200, BODY)] * 2
    assert run("refund", **ARGUMENTS).document.facts == {"a": {"client_secret": "[secret]"}}


def test_an_id_that_is_called_a_token_reaches_the_agent(refund, provider, run):
    refund()
    provider.replies = [Reply.of(200, BODY)]
    run("refund", **ARGUMENTS)
    assert "page-two" in Operation.objects.get().output


def test_a_tools_text_is_masked_like_its_body(connect, run):
    connect(NOTES + 'tools.append.hide = ["/pin"]')
    run("notes_append", text='{"pin": "quokka-1", "apiKey": "quokka-2", "id": "n-7"}')
    output = Operation.objects.get().output
    assert "n-7" in output and "quokka" not in output


@pytest.mark.parametrize(
    "text",
    [
        REFUND.replace("${PAY_TOKEN}", "quokka-1"),
        REFUND.replace("Bearer ${PAY_TOKEN}", "Basic " + b64encode(b"shop:quokka-1").decode()),
        REFUND.replace("headers = {", 'headers = { X-Api-Key = "quokka-1",'),
        REFUND.replace("headers = {", 'headers = { X-Auth-Key = "quokka-1",'),
        REFUND.replace("Bearer ${PAY_TOKEN}", "Token token=quokka-1"),
        REFUND.replace("/refunds", "/refunds?key=quokka-1"),
        REFUND.replace("/refunds", "/refunds?access_token=quokka-1"),
        REFUND + 'body = { n = "{amount_minor}", auth.password = "quokka-1" }',
        *(
            f"{REFUND}[upstreams.a]\n{keys}"
            for keys in (
                'command = ["a", "--api-key", "quokka-1"]',
                'command = ["a", "--token=quokka-1"]',
                'command = ["a", "postgres://shop:quokka-1@localhost/shop"]',
                'command = ["a"]\nenv.GITHUB_TOKEN = "quokka-1"',
            )
        ),
    ],
)
def test_a_credential_written_in_the_file_is_masked_and_other_text_is_not(refund, text):
    refund(
        text.replace(
            "headers = {", 'headers = { X-Author = "accounts", Signature = "Yours, accounts",'
        )
    )
    assert redaction.masked("quokka-1 accounts") == "[secret] accounts"


def test_the_request_that_is_shown_has_no_credential_however_short(refund):
    text = REFUND.replace("${PAY_URL}/refunds", "https://u:pw@pay.example.com/r?k=${PAY_TOKEN}")
    plan = PlanDocument("refund", "1", {"amount_minor": 1, "refund_id": "Zoë"}, {}, {})
    assert refund(text, PAY_TOKEN="abc").request_text(plan, "cf-1").splitlines() == [
        "POST https://[secret]@pay.example.com/r?k=[secret]",
        "authorization: Bearer [secret]",
        "content-type: application/json",
        "",
        '{"amount_minor":1,"refund_id":"Zoë"}',
    ]
