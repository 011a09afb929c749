"""A provider behind OAuth2 that takes decimal amounts and reports failures inside a 200."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest

from approvals.connectors import catalogue
from approvals.lifecycle import readings
from effects import events
from effects.models import Operation
from effects.testing import FaultProxy, loopback
from effects.testing.loopback import Reply

pytestmark = pytest.mark.django_db(transaction=True)

SECRET = "s3cret/with+signs"
PAYOUTS = """
[auth.pay]
token_url = "${PAY_URL}/token"
client_id = "counterfoil"
client_secret = "${PAY_SECRET}"
scope = "payouts"

[actions.payout]
money = { amount = "amount_minor", currency = "currency" }
schema.type = "object"
schema.required = ["amount_minor", "currency"]
schema.properties = { amount_minor.type = "integer", currency.type = "string" }

[actions.payout.send]
url = "${PAY_URL}/payouts"
auth = "pay"
body = { value = "{amount_minor:major}", currency = "{currency}", request_id = "{key:uuid}" }
applied_when = 'status == 200 && body.status == "succeeded"'
refused_when = 'status == 200 && body.status == "failed"'
retry_when = 'status == 429'
reference = "body.id"

[actions.payout.probe]
url = "${PAY_URL}/payouts?request_id={key:uuid}"
items = "/data"
found_when = 'item.request_id == key_uuid && item.status == "succeeded"'

[reads.payouts]
url = "${PAY_URL}/payouts"
auth = "pay"
schema = { type = "object" }
"""


class Bank:
    """Each token lasts for three requests, whatever it says. It declines 13.00."""

    def __init__(self):
        self.tokens, self.payouts, self.sign_in, self.busy = {}, [], "encoded", {"7.00"}

    def answer(self, request):
        if request.path == "/token":
            return self.token(request)
        token = request.headers["Authorization"].removeprefix("Bearer ")
        self.tokens[token] -= 1
        if self.tokens[token] < 0:
            return Reply.of(401, {"error": f"{token} has expired"})
        if request.method == "GET":
            return Reply.of(200, {"data": self.payouts})
        value = request.json["value"]
        if value in self.busy:
            self.busy.remove(value)
            return Reply.of(429, {})
        if value == "13.00":
            return Reply.of(200, {"status": "failed"})
        self.payouts.append(request.json | {"status": "succeeded", "id": f"po_{value}"})
        return Reply.of(200, self.payouts[-1])

    def token(self, request):
        form, header = dict(parse_qsl(request.body.decode())), request.headers["Authorization"]
        signed_in = {
            "encoded": header == basic("s3cret%2Fwith%2Bsigns"),
            "raw": header == basic(SECRET),
            "form": header is None and form.get("client_secret") == SECRET,
        }.get(self.sign_in)
        if not (
            signed_in and (form["grant_type"], form["scope"]) == ("client_credentials", "payouts")
        ):
            return Reply.of(401, {"error": "invalid_client"})
        self.tokens[token := f"quokka-{len(self.tokens)}"] = 3
        return Reply.of(200, {"access_token": token, "expires_in": "3600"})


def basic(secret):
    return "Basic " + b64encode(f"counterfoil:{secret}".encode()).decode()


@pytest.fixture
def bank(define):
    bank = Bank()
    with loopback.serving(bank.answer, lambda: None) as url, FaultProxy(url) as bank.proxy:
        bank.actions = define(PAYOUTS, PAY_URL=bank.proxy.url, PAY_SECRET=SECRET)
        yield bank


def test_nothing_is_doubled_misreported_or_left_to_a_person(bank, run, gateway, fake_clock):
    bank.proxy.inject("after-commit-before-ack", when=lambda request: b'"3.00"' in request.body)
    amounts = [100, 200, 300, 700, 1099, 1300, 5, 123_456_789]
    plans = {n: run("payout", f"p{n}", amount_minor=n, currency="EUR") for n in amounts}
    for _ in range(6):
        fake_clock.advance(30)
        gateway.work()
    assert {n: gateway.status(plan) for n, plan in plans.items()} == {
        n: "not_applied" if n == 1300 else "applied" for n in amounts
    }
    values = ["0.05", "1.00", "10.99", "1234567.89", "2.00", "3.00", "7.00"]
    assert sorted(payout["value"] for payout in bank.payouts) == values
    references = Operation.objects.values_list("provider_operation_id", flat=True)
    assert sorted(filter(None, references)) == [f"po_{value}" for value in values]
    assert len(bank.tokens) > 2
    history = str([vars(event) for plan in plans.values() for event in events.history(plan.stream)])
    assert "has expired" in history and "quokka" not in history


def test_a_token_that_cannot_be_had_is_not_a_send(bank, run, gateway, fake_clock):
    bank.sign_in = None
    plan = run("payout", amount_minor=100, currency="EUR")
    assert plan.status == "in_progress" and "invalid_client" in Operation.objects.get().error
    assert {request.path for request in bank.proxy.requests} == {"/token"}
    bank.sign_in = "encoded"
    bank.proxy.inject("after-commit-before-ack", when=lambda request: request.path == "/token")
    for _ in range(3):
        fake_clock.advance(30)
        gateway.work()
    assert (gateway.status(plan), len(bank.payouts)) == ("applied", 1)


@pytest.mark.parametrize("way", ["encoded", "form", "raw"])
def test_a_read_signs_in_as_the_provider_wants_and_outlives_its_token(bank, gateway, way):
    bank.sign_in = way
    assert [readings.query(gateway.agent, "payouts", {}) for _ in range(4)] == [{"data": []}] * 4
    assert len(bank.tokens) == 2


def test_threads_share_one_token(bank):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(bank.actions["payouts"].query, [{}] * 3))
    assert len(bank.tokens) == 1


def test_the_secret_can_be_rotated_and_must_be_set(bank, define):
    version = bank.actions["payout"].version
    assert define(PAYOUTS, PAY_SECRET="")["payout"].version == version
    with pytest.raises(catalogue.DefinitionError, match=r"auth\.pay\.client_secret: .* is not set"):
        catalogue.prepare()
    assert define(PAYOUTS.replace('"payouts"', '"all"'))["payout"].version != version
