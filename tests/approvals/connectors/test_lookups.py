"""Facts, probes and reads of an HTTP provider."""

import pytest

from approvals.connectors import catalogue
from approvals.errors import DestinationUnavailable
from approvals.lifecycle import readings
from effects.errors import InvalidInput
from effects.models import Operation
from effects.testing.loopback import Reply, Silence
from tests.approvals.connectors.samples import ARGUMENTS, KEYED, REFUND, TOKEN

pytestmark = pytest.mark.django_db(transaction=True)

FACTS = """
[actions.refund.facts]
url = "${PAY_URL}/orders/{refund_id}"
values = { name = "body.name", iban = "body.iban", etag = "headers.ETag" }
recheck = ["iban"]
"""
CANCEL = """
[actions.cancel]
sets_state = true
schema = { type = "object", required = ["id"], properties.id.type = "string" }
send = { url = "${PAY_URL}/orders/{id}", method = "DELETE", format = "none" }
probe = { url = "${PAY_URL}/orders/{id}", found_when = 'status == 404 || body.state == "gone"' }
"""
BY_KEY = """
[actions.refund.probe]
url = "${PAY_URL}/receipts/{key}"
found_when = 'body.state == "done"'
refused_when = 'body.state == "void"'
"""
SEARCH = """
[reads.orders]
url = "${PAY_URL}/shops/{shop}/orders?q={words}"
schema.type = "object"
schema.required = ["shop"]
schema.properties = { shop = {}, words = {}, tag = {}, limit = { type = "integer", default = 5 } }
"""


def order(name="Acme", iban="DE1", etag='W/"1"'):
    return Reply.of(200, {"name": name, "iban": iban}, ("ETag", etag))


@pytest.fixture
def later(gateway, fake_clock):
    def later(plan):
        for _ in range(3):
            fake_clock.advance(30)
            gateway.work()
        return gateway.status(plan)

    return later


def test_the_signed_fact_fills_a_header_and_another_may_change(refund, provider, run):
    action = refund(REFUND.replace("headers = {", 'headers = { If-Match = "{facts.etag}",') + FACTS)
    provider.replies = [order(), order(name="Acme Ltd", etag='W/"2"')]
    plan = run("refund", **ARGUMENTS)
    assert plan.document.facts == {"name": "Acme", "iban": "DE1", "etag": 'W/"1"'}
    assert [each.headers["If-Match"] for each in provider.requests] == [None, None, 'W/"1"']
    assert {each.headers["Authorization"] for each in provider.requests} == {f"Bearer {TOKEN}"}
    assert plan.status == "applied" and action.enforces_facts
    assert not refund(REFUND + FACTS).enforces_facts


@pytest.mark.parametrize("second", [order(iban="XX9"), Reply.of(404, {})])
def test_a_changed_fact_stops_the_send(refund, provider, run, second):
    refund(REFUND + FACTS)
    provider.replies = [order(), second]
    plan = run("refund", **ARGUMENTS)
    assert (plan.status, plan.reason, provider.writes) == ("not_applied", "stale", [])


@pytest.mark.parametrize("second", [Reply.of(500, {}), Reply.of(200, {}), Silence()])
def test_a_fact_that_cannot_be_read_delays_the_send(refund, provider, run, later, second):
    refund(REFUND + FACTS)
    provider.replies = [order(), second, order()]
    plan = run("refund", **ARGUMENTS)
    assert (plan.status, provider.writes) == ("in_progress", [])
    assert (later(plan), len(provider.writes)) == ("applied", 1)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply.of(404, {}), InvalidInput),
        (order(name="Blocked"), InvalidInput),
        (Reply.of(503, {}), DestinationUnavailable),
        (Reply.of(203, {"name": "Acme", "iban": "DE1"}, ("ETag", "1")), DestinationUnavailable),
        (order(iban="a\nb"), DestinationUnavailable),
    ],
)
def test_there_is_no_plan_without_usable_facts(refund, provider, run, reply, error):
    text = REFUND.replace("headers = {", 'headers = { X-Iban = "{facts.iban}",')
    refund(text + FACTS + "valid_when = 'body.name != \"Blocked\"'")
    provider.replies = [reply]
    with pytest.raises(error):
        run("refund", **ARGUMENTS)
    assert provider.writes == []


@pytest.mark.parametrize(
    ("found", "status"),
    [
        (Reply.of(404, {}), "applied"),
        (Reply.of(200, {"state": "gone"}), "applied"),
        (Reply.of(200, {"state": "open"}), "unknown"),
        (Reply.of(500, {"state": "gone"}), "unknown"),
    ],
)
def test_a_state_that_is_found_confirms_and_nothing_allows_a_resend(
    define, provider, run, later, found, status
):
    define(CANCEL, PAY_URL=provider.url)
    provider.replies = [Silence(), *[found] * 9]
    assert later(run("cancel", id="7")) == status
    [write] = provider.writes
    assert (write.target, write.body, write.headers["Content-Type"]) == ("/orders/7", b"", None)


@pytest.mark.parametrize(("state", "status"), [("done", "applied"), ("void", "not_applied")])
def test_a_receipt_under_the_key_settles_either_way(refund, provider, run, later, state, status):
    refund(REFUND + KEYED + BY_KEY)
    provider.replies = [Silence(), Reply.of(200, {"state": state})]
    assert (later(run("refund", **ARGUMENTS)), len(provider.writes)) == (status, 1)
    assert provider.requests[1].path == f"/receipts/{Operation.objects.get().provider_key}"


def test_the_key_may_travel_in_the_body(refund, provider, run, later):
    body = 'body = { id = "{key}", amount = "{amount_minor}" }\n'
    refund(REFUND + body + "[actions.refund.idempotency]\nlifetime_seconds = 600")
    provider.replies = [Silence()]
    assert later(run("refund", **ARGUMENTS)) == "applied"
    assert [each.json["id"] for each in provider.writes] == [
        Operation.objects.get().provider_key
    ] * 2


@pytest.mark.parametrize(
    ("arguments", "target"),
    [
        ({"shop": "a/b"}, "/shops/a%2Fb/orders?limit=5"),
        ({"shop": 1, "words": "x&y", "limit": 2.0}, "/shops/1/orders?q=x%26y&limit=2"),
        ({"shop": 1, "tag": ["b", True]}, "/shops/1/orders?limit=5&tag=b&tag=true"),
    ],
)
def test_a_read_puts_each_argument_in_the_url(define, provider, gateway, arguments, target):
    define(SEARCH, PAY_URL=provider.url)
    assert readings.query(gateway.agent, "orders", arguments) == {"id": "re_1"}
    assert [(each.method, each.target) for each in provider.requests] == [("GET", target)]


@pytest.mark.parametrize("tag", [[], None, {"a": 1}, [["a"]], ["abcdefgh"] * 500])
def test_a_read_refuses_what_a_url_cannot_say(define, provider, gateway, tag):
    define(SEARCH, PAY_URL=provider.url)
    with pytest.raises(InvalidInput, match=r"arguments\.tag"):
        readings.query(gateway.agent, "orders", {"shop": 1, "tag": tag})
    assert provider.requests == []


def test_a_read_whose_reply_is_too_long_says_so(define, provider, gateway):
    define(SEARCH, PAY_URL=provider.url)
    provider.replies = [Reply(200, b" " * 2**21, ())]
    with pytest.raises(InvalidInput, match=r"longer than .* Ask for less"):
        readings.query(gateway.agent, "orders", {"shop": 1})


@pytest.mark.parametrize("name", ["tenant", "Tenant", "tenant[]"])
def test_a_read_cannot_be_given_a_parameter_that_its_url_fixes(define, provider, gateway, name):
    text = SEARCH.replace("?q=", "?tenant=acme&q=") + "schema.additionalProperties = true"
    define(text, PAY_URL=provider.url)
    with pytest.raises(InvalidInput, match="is already in the URL"):
        readings.query(gateway.agent, "orders", {"shop": 1, name: "other"})


@pytest.mark.parametrize(
    ("status", "error"),
    [(404, InvalidInput), *((status, DestinationUnavailable) for status in (203, 302, 401, 500))],
)
def test_a_read_that_fails_gives_no_result(define, provider, gateway, status, error):
    define(SEARCH, PAY_URL=provider.url)
    provider.replies = [Reply.of(status, {})]
    with pytest.raises(error):
        readings.query(gateway.agent, "orders", {"shop": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REFUND + FACTS.replace('["iban"]', '["ibna"]'), 'facts.recheck: unknown fact "ibna"'),
        (REFUND + FACTS.replace("body.name", "name"), "facts.values.name: is not valid CEL"),
        (
            REFUND + FACTS.replace("{refund_id}", "{key}"),
            "facts.url: is read before there is a key",
        ),
        (REFUND + FACTS.replace("url =", "tool ="), "facts.tool: is for the tools of an upstream"),
        (REFUND.replace("/refunds", "/{facts.id}"), 'send.url: unknown fact "id"'),
        (REFUND + BY_KEY, "probe.refused_when: needs idempotency"),
        (REFUND + KEYED + BY_KEY.replace("{key}", "last"), "probe.found_when: must use {key}"),
        (REFUND + BY_KEY.replace('body.state == "done"', "true"), "found_when: must look at"),
        (REFUND + BY_KEY + "match = {}", "probe: needs either match or found_when"),
        (REFUND.replace("title", "sets_state = true\ntitle"), "sets_state: cannot go with money"),
        (CANCEL.partition("probe =")[0], "actions.cancel.sets_state: needs a probe"),
        (SEARCH.replace("{words}", "{key}"), "reads.orders.url: is in a read"),
    ],
)
def test_a_mistake_stops_the_start(define, text, message):
    with pytest.raises(catalogue.DefinitionError) as raised:
        define(text)
    assert message in str(raised.value)
