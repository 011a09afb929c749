"""docs/examples/stripe_payments against the answers that Stripe documents and localstripe lacks."""

import runpy
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import parse_qsl

import pytest

from approvals import actions
from approvals.lifecycle import propose
from effects.errors import InvalidInput
from effects.models import Operation
from effects.testing.loopback import Reply, Silence, serving
from tests.examples import EXAMPLES
from tests.requirements import require

pytestmark = pytest.mark.django_db(transaction=True)
needs_the_sdk = pytest.mark.real
either_refund = pytest.mark.parametrize(
    "action", [pytest.param("refund", marks=needs_the_sdk), "simple_refund"]
)
EXAMPLE = EXAMPLES / "stripe_payments"
PAYMENT = {"payment_intent": "pi_1", "amount_minor": 1000, "currency": "EUR"}
REFUND = PAYMENT | {"amount_minor": 300, "refund_id": "R-1"}
PAID = {"status": "succeeded", "amount_received": 1000}
AUTHORISED = {"status": "requires_capture", "amount_received": 0}


def error(status, code):
    return Reply.of(status, {"error": {"type": "invalid_request_error", "code": code}})


@dataclass
class Stripe:
    """One payment and its refunds. Like localstripe, it ignores idempotency keys."""

    intent: dict
    refunds: list = field(default_factory=list)
    captures: list = field(default_factory=list)
    refund_status: str = "succeeded"
    loses_replies: bool = False
    # Functions that see the next writes first. One that returns a reply stops the write.
    before_writes: list = field(default_factory=list)

    def answer(self, request):
        if request.method == "GET":
            listed = {"object": "list", "data": self.refunds, "has_more": False}
            return Reply.of(200, listed if request.path == "/v1/refunds" else self.intent)
        if self.before_writes and (reply := self.before_writes.pop(0)()):
            return reply
        form = dict(parse_qsl(request.body.decode()))
        reply = self.refund(form) if request.path == "/v1/refunds" else self.capture(form)
        return Silence() if self.loses_replies else reply

    def refund(self, form):
        refund = {"id": f"re_{len(self.refunds) + 1}", "object": "refund"}
        refund |= {"amount": int(form["amount"]), "currency": self.intent["currency"]}
        refund["metadata"] = {"counterfoil_key": form["metadata[counterfoil_key]"]}
        self.refunds.append(refund | {"status": self.refund_status})
        return Reply.of(200, self.refunds[-1])

    def capture(self, form):
        left = self.intent["amount"] - self.intent["amount_received"]
        amount = int(form.get("amount_to_capture", left))
        if self.intent["status"] != "requires_capture" or amount > left:
            return error(400, "payment_intent_unexpected_state")
        self.captures.append(amount)
        self.intent["amount_received"] += amount
        self.intent["status"] = "succeeded"
        return Reply.of(200, self.intent)


@pytest.fixture
def stripe(define, request):
    intent = {"id": "pi_1", "object": "payment_intent", "amount": 1000, "currency": "eur"}
    stripe = Stripe(intent | PAID)
    with serving(stripe.answer, lambda: None) as url:
        define((EXAMPLE / "actions.toml").read_text(), STRIPE_URL=url, STRIPE_KEY="sk_test_12345")
        if request.node.get_closest_marker("real"):
            require(find_spec("stripe"), "Needs `uv sync --group real`.")
            runpy.run_path(EXAMPLE / "payments" / "actions.py")
        yield stripe


@pytest.fixture
def later(gateway, fake_clock):
    """`later(plan)` lets the worker look again, and returns the plan's status."""

    def later(plan, seconds=60):
        fake_clock.advance(seconds)
        gateway.work()
        return gateway.status(plan)

    return later


@either_refund
@pytest.mark.parametrize(
    ("status", "outcome"),
    [("succeeded", "applied"), ("failed", "not_applied"), ("canceled", "not_applied")],
)
def test_a_finished_refund_is_what_its_status_says(stripe, run, action, status, outcome):
    stripe.refund_status = status
    assert run(action, **REFUND).status == outcome
    assert [refund["amount"] for refund in stripe.refunds] == [300]
    if outcome == "applied":
        assert Operation.objects.get().provider_operation_id == "re_1"


@either_refund
@pytest.mark.parametrize("loses_replies", [False, True])
@pytest.mark.parametrize("first", ["pending", "requires_action"])
def test_an_unfinished_refund_is_applied_only_once_it_has_succeeded(
    stripe, run, later, action, first, loses_replies
):
    stripe.refund_status, stripe.loses_replies = first, loses_replies
    plan = run(action, **REFUND)
    assert later(plan) == "unknown"
    stripe.refunds[0]["status"] = "succeeded"
    assert (later(plan), len(stripe.refunds)) == ("applied", 1)
    assert Operation.objects.get().provider_operation_id == "re_1"


@either_refund
def test_a_refund_that_is_pending_for_days_still_settles_itself(stripe, run, later, action):
    stripe.refund_status = "pending"
    plan = run(action, **REFUND)
    assert later(plan, 3600) == "quarantined"
    stripe.refunds[0]["status"] = "succeeded"
    assert (later(plan, 3 * 86_400), len(stripe.refunds)) == ("applied", 1)


@either_refund
@pytest.mark.parametrize("last", ["failed", "canceled"])
def test_a_pending_refund_that_fails_is_never_applied_or_sent_again(
    stripe, run, later, action, last
):
    stripe.refund_status = "pending"
    plan = run(action, **REFUND)
    stripe.refunds[0]["status"] = last
    later(plan)
    outcome = {"refund": "not_applied", "simple_refund": "quarantined"}[action]
    assert (later(plan, 3600), len(stripe.refunds)) == (outcome, 1)


@either_refund
@pytest.mark.parametrize(
    ("reply", "outcome", "refunds"),
    [
        (error(429, "rate_limit"), "applied", 1),
        (error(429, "lock_timeout"), "applied", 1),
        (error(400, "charge_already_refunded"), "not_applied", 0),
        (error(500, None), "unknown", 0),
    ],
)
def test_only_a_request_that_stripe_put_off_is_sent_again(
    stripe, run, later, action, reply, outcome, refunds
):
    stripe.before_writes = [lambda: reply]
    assert (later(run(action, **REFUND)), len(stripe.refunds)) == (outcome, refunds)


@pytest.mark.parametrize(
    "action",
    [pytest.param(name, marks=needs_the_sdk) for name in ("capture", "refund")] + ["simple_refund"],
)
@pytest.mark.parametrize(
    ("currency", "at_stripe", "iso_minor", "shown"),
    [
        ("MGA", 5000, 500_000, "MGA 5,000.00"),
        ("ISK", 5000, 50, "ISK 50"),
        ("UGX", 5000, 50, "UGX 50"),
        ("JPY", 5000, 5000, "JPY 5,000"),
        ("HUF", 5000, 5000, "HUF 50.00"),
        ("KWD", 5000, 5000, "KWD 5.000"),
    ],
)
def test_the_amount_that_is_shown_is_the_amount_that_moves(
    stripe, run, action, currency, at_stripe, iso_minor, shown
):
    stripe.intent |= {"currency": currency.lower(), "amount": at_stripe}
    stripe.intent |= AUTHORISED if action == "capture" else {"amount_received": at_stripe}
    amount = at_stripe if action == "simple_refund" else iso_minor
    arguments = PAYMENT if action == "capture" else REFUND
    plan = run(action, **arguments | {"amount_minor": amount, "currency": currency})
    assert (plan.status, plan.amount_minor) == ("applied", iso_minor)
    assert f"of {shown} for" in actions.summary(plan.document)
    assert stripe.captures + [refund["amount"] for refund in stripe.refunds] == [at_stripe]


@pytest.mark.parametrize(
    ("action", "currency"),
    [pytest.param("refund", "MGA", marks=needs_the_sdk), ("simple_refund", "ISK")],
)
def test_a_fraction_that_stripe_cannot_move_is_refused(stripe, run, action, currency):
    stripe.intent["currency"] = currency.lower()
    with pytest.raises(InvalidInput, match=r"amount_minor: must .* a multiple of"):
        run(action, **REFUND | {"amount_minor": 250, "currency": currency})
    assert stripe.refunds == []


@either_refund
def test_a_refund_cannot_be_proposed_in_another_currency_than_the_payments(stripe, run, action):
    stripe.intent["currency"] = "kwd"
    with pytest.raises(InvalidInput, match="currency"):
        run(action, **REFUND)
    assert stripe.refunds == []


@needs_the_sdk
@pytest.mark.parametrize("status", ["succeeded", "requires_capture"], ids=["final", "multicapture"])
@pytest.mark.parametrize(
    ("moment", "outcome"),
    [("while it waits", "not_applied"), ("at once", "not_applied"), ("unanswered", "quarantined")],
)
def test_someone_elses_partial_capture_is_not_confirmed_as_ours(
    stripe, run, gateway, later, status, moment, outcome
):
    def capture_a_part():
        stripe.intent |= {"status": status, "amount_received": 400}

    stripe.intent |= AUTHORISED
    plan, _ = propose.propose(gateway.agent, "one", "capture", PAYMENT)
    if moment == "while it waits":
        capture_a_part()
    else:
        stripe.before_writes, stripe.loses_replies = [capture_a_part], moment == "unanswered"
    gateway.work()
    later(plan)
    assert (later(plan, 3600), stripe.captures) == (outcome, [])


@needs_the_sdk
def test_a_capture_that_stripe_refuses_is_not_applied_though_the_payment_is_captured(
    stripe, run, later
):
    stripe.intent |= AUTHORISED
    stripe.before_writes = [lambda: stripe.intent.update(PAID)]
    assert (later(run("capture", **PAYMENT)), stripe.captures) == ("not_applied", [])
