"""`from_results` and `changed_in_sequence` in actions.toml, over HTTP and on an MCP upstream."""

import pytest

from approvals.authority.sequences import Standing
from approvals.connectors import catalogue
from approvals.models import Sequence
from approvals.sequences.propose import Step, Write, propose_sequence
from effects.errors import CounterfoilError, InvalidInput
from effects.testing.loopback import Reply
from tests.approvals.connectors.conftest import ALLOW_ALL
from tests.approvals.connectors.samples import KEY, NOTES

pytestmark = pytest.mark.django_db(transaction=True)

FILE = """
[actions.order]
schema = { type = "object" }
send.url = "${SHOP}/orders"

[actions.pay]
from_results = ["order", "details"]
money = { amount = "amount", currency = "currency" }
payee = "supplier"
business_key = ["invoice"]
lines = { at = "/lines", price = "price" }
idempotency = { header = "Idempotency-Key", lifetime_seconds = 86400 }

[actions.pay.schema]
"$schema" = "http://json-schema.org/draft-04/schema#"
type = "object"
required = ["order", "amount"]
properties.order = { type = "string", pattern = "^PO" }
properties.amount = { type = "integer" }
properties.fee = { type = "integer", default = 0 }
properties.currency = { type = "string", default = "EUR" }
properties.supplier = { type = "string", default = "SUP-42" }
properties.invoice = { type = "string", default = "I-1" }
properties.site = { type = "string", default = "north" }
properties.lines.type = "array"
properties.lines.items = { type = "object", properties.price.type = "integer" }
properties.details.type = "object"
properties.details.properties = { line.type = "integer", kind = { default = "goods" } }

[actions.pay.send]
url = "${SHOP}/orders/{order}/payments"
body.amount = "{amount}"
body.fee = "{fee:major}"
body.meta = { details = "{details}", text = "For {order}" }
"""
PROBE = """
[actions.pay.probe]
url = "${SHOP}/orders/{order}/payments/{key}"
match = { "/key" = "{key}", "/order" = "{order}" }
"""
FACTS = """
[actions.pay.facts]
url = "${SHOP}/sites/{site}"
values = { balance = "body.balance", iban = "body.iban" }
changed_in_sequence = ["balance"]
"""
LISTED = 'from_results = ["order", "details"]'
NUMBER, LINE = ({"$from": "order", "pointer": each} for each in ("/number", "/line"))
ORDERED = Reply.of(200, {"number": "PO/1", "line": 7})


@pytest.fixture
def load(define, provider):
    return lambda text=FILE: define(text, SHOP=provider.url)


@pytest.fixture
def propose(gateway):
    gateway.activate(ALLOW_ALL)

    def propose(**arguments):
        steps = [
            Step("order", Write("order", {})),
            Step("pay", Write("pay", {"order": NUMBER, "amount": 500, **arguments})),
        ]
        return propose_sequence(gateway.agent, "buy", steps)[0]

    return propose


def standing():
    return Standing.of(Sequence.objects.get().members)


def test_what_is_judged_before_the_start_cannot_be_listed(load):
    refusals = {
        "amount": "is money",
        "currency": "is money",
        "fee": "is money",
        "supplier": "is the payee",
        "invoice": "business key",
        "lines": "is the lines",
        "site": "facts are read by site",
        "colour": "not among the arguments",
    }
    for name, why in refusals.items():
        with pytest.raises(CounterfoilError, match=f"actions.pay.from_results.*{why}"):
            load(FILE.replace(LISTED, f'from_results = ["{name}"]') + FACTS)
    with pytest.raises(CounterfoilError, match="facts are read by order"):
        load(FILE + FACTS + "valid_when = 'body.order == arguments.order'")
    with pytest.raises(CounterfoilError, match=r"facts\.changed_in_sequence"):
        load(FILE + FACTS.replace('["balance"]', '["colour"]'))


def test_only_a_weaker_recheck_changes_the_version(load):
    def versions(text):
        action = load(text)["pay"]
        return action.version, action.first_version

    assert versions(FILE) == versions(FILE.replace(LISTED, ""))
    assert versions(FILE + FACTS)[0] != versions(FILE + FACTS.replace('["balance"]', "[]"))[0]


def test_a_value_goes_into_the_url_and_the_body_beside_the_defaults(
    load, propose, provider, gateway
):
    load()
    provider.replies = [ORDERED]
    propose(details={"line": LINE})
    gateway.work()

    assert standing().status == "applied", standing().plans[1].detail
    sent = provider.writes[1]
    assert sent.target == "/orders/PO%2F1/payments"
    assert sent.json["meta"] == {"details": {"line": 7, "kind": "goods"}, "text": "For PO/1"}
    assert propose(details={"line": LINE}).status == "applied"  # A replay.


def test_a_page_shows_the_request_before_it_has_its_values(load, propose, gateway, client):
    load(FILE + PROBE)
    step = propose(details={"$from": "order", "pointer": "/details"}).members[1]
    client.force_login(gateway.approver)

    assert "/payments" in client.get(step.get_absolute_url()).text
    assert "goods" not in step.summary  # No default gets into the reference.


def test_a_value_that_the_schema_refuses_is_never_sent(load, propose, provider, gateway):
    load()
    provider.replies = [Reply.of(200, {"number": "../admin"})]
    propose()
    gateway.work()

    assert (standing().plans[1].reason, len(provider.writes)) == ("unfit_value", 1)


def test_probes_and_resends_get_the_same_value(load, propose, provider, gateway, fake_clock):
    load(FILE + PROBE)
    provider.replies = [ORDERED, Reply.of(500, {}), Reply.of(404, {})]
    propose()
    for _ in range(3):
        gateway.work()
        fake_clock.advance(60)

    assert standing().status == "applied"
    first, probe, again = provider.requests[1:]
    key = first.headers["idempotency-key"]
    assert probe.target == f"/orders/PO%2F1/payments/{key}"
    assert (again.target, again.body) == (first.target, first.body)


@pytest.mark.parametrize(("iban", "reason"), [("DE1", None), ("DE2", "stale")])
def test_only_the_named_facts_may_change(load, propose, provider, gateway, iban, reason):
    load(FILE + FACTS)
    before, after = {"balance": 1, "iban": "DE1"}, {"balance": 2, "iban": iban}
    provider.replies = [Reply.of(200, before), ORDERED, Reply.of(200, after)]
    propose()
    gateway.work()

    assert (standing().plans[1].reason, len(provider.writes)) == (reason, 1 if reason else 2)


def test_the_other_arguments_are_checked_at_once(load, propose):
    load()
    with pytest.raises(InvalidInput, match=r"steps\.1\.arguments\.site"):
        propose(site=1)


def test_a_tool_takes_a_value_from_a_tool(connect, gateway, lines):
    plain = connect()["notes_append"].version
    assert connect(NOTES + 'tools.append.from_results = ["text"]')["notes_append"].version == plain
    gateway.activate(ALLOW_ALL)
    said = {"$from": "first", "pointer": "/content/0/text"}
    texts = {"first": "Hello", "echo": said}
    steps = [Step(name, Write("notes_append", {"text": text})) for name, text in texts.items()]

    propose_sequence(gateway.agent, "notes", steps)
    gateway.work()

    assert (standing().status, lines("notes")) == ("applied", ["Hello", "Hello"])


def test_a_tool_is_left_out_if_a_result_would_give_what_is_judged(define):
    listed = NOTES + 'tools.append.from_results = ["text"]\n'
    facts = 'tools.append.facts = { tool = "environment", values.pid = "body.pid"%s }'
    for keys, why in {
        'tools.append.payee = "text"': "text is the payee",
        facts % ', arguments.about = "{text}"': "facts are read by text",
    }.items():
        assert "notes_append" not in define(listed + keys, NOTES_KEY=KEY)
        assert why in str(catalogue.prepare())
