"""docs/examples/stripe_payments against localstripe, which ignores idempotency keys."""

import time

import pytest

from approvals.agents import Client, GatewayError
from effects.testing import FaultProxy
from tests.examples import approve, carry_out, reconcile, set_up
from tests.servers import DEADLINE_SECONDS, PRODUCTION, wait_until

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def proxy(localstripe):
    with FaultProxy(localstripe.url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def site(installed, localstripe, proxy):
    variables = {"STRIPE_URL": proxy.url, "STRIPE_KEY": localstripe.api_key}
    with installed(PRODUCTION, COUNTERFOIL_APPS="payments", **variables) as site:
        yield site


@pytest.fixture(scope="module")
def agent(site):
    token = set_up(site, "stripe_payments")
    with Client(site.start().url, token) as agent:
        yield agent


@pytest.fixture
def stripe(localstripe):
    return localstripe.client()


@pytest.fixture
def payment(stripe, proxy):
    """An authorised payment, as the arguments that capture it."""
    proxy.requests.clear()
    proxy.struck.clear()
    card = {"payment_method": "pm_card_visa", "capture_method": "manual"}
    intent = stripe.payment_intents.create({"amount": 1000, "currency": "eur", **card})
    stripe.payment_intents.confirm(intent.id)
    return {"payment_intent": intent.id, "amount_minor": 1000, "currency": "EUR"}


def writes(proxy):
    return [request for request in proxy.requests if request.method == "POST"]


def charge(stripe, payment):
    return stripe.payment_intents.retrieve(payment["payment_intent"]).latest_charge


def test_a_capture_whose_reply_is_lost_is_found_by_its_probe(agent, stripe, proxy, payment):
    proxy.inject("after-commit-before-ack")
    answer = carry_out(agent, "capture", "capture", **payment)
    assert (answer.status, proxy.struck) == ("applied", ["after-commit-before-ack"])
    assert answer.result["provider_operation_id"] == payment["payment_intent"]
    assert charge(stripe, payment).captured
    assert len(writes(proxy)) == 1


def test_a_payment_that_is_cancelled_while_it_waits_is_not_captured(agent, stripe, payment):
    answer = agent.propose("cancelled", "capture", payment)
    stripe.payment_intents.cancel(payment["payment_intent"])
    approve(answer)
    answer = agent.wait("cancelled", timeout_seconds=DEADLINE_SECONDS)
    assert (answer.status, answer.reason) == ("not_applied", "stale")
    assert not charge(stripe, payment).captured


def test_an_agent_cannot_understate_what_it_captures(agent, payment):
    with pytest.raises(GatewayError, match="amount_minor: must be 1000"):
        agent.propose("small", "capture", payment | {"amount_minor": 1})


@pytest.mark.parametrize("action", ["refund", "simple_refund"])
def test_a_refund_whose_reply_is_lost_is_told_from_an_earlier_one_and_made_once(
    agent, stripe, proxy, payment, action
):
    intent = {"payment_intent": payment["payment_intent"]}
    stripe.payment_intents.capture(payment["payment_intent"])
    earlier = stripe.refunds.create({**intent, "amount": 300})
    proxy.inject("after-commit-before-ack")

    answer = carry_out(agent, action, action, **payment | {"amount_minor": 300}, refund_id="R-1")

    assert (answer.status, proxy.struck) == ("applied", ["after-commit-before-ack"])
    [ours] = {refund.id for refund in stripe.refunds.list(intent)} - {earlier.id}
    assert ours in answer.result.values()
    assert charge(stripe, payment).amount_refunded == 600
    assert len(writes(proxy)) == 1


def test_ariary_are_converted_to_stripes_units(agent, stripe):
    card = {"payment_method": "pm_card_visa", "capture_method": "manual"}
    intent = stripe.payment_intents.create({"amount": 5000, "currency": "mga", **card})
    stripe.payment_intents.confirm(intent.id)
    payment = {"payment_intent": intent.id, "amount_minor": 500_000, "currency": "MGA"}
    answers = [
        carry_out(agent, "mga", "capture", **payment),
        carry_out(agent, "mga-1", "refund", **payment | {"amount_minor": 100_000}, refund_id="M"),
    ]
    assert [answer.status for answer in answers] == ["applied", "applied"]
    assert charge(stripe, payment).amount_refunded == 1000


@pytest.mark.parametrize("action", ["refund", "simple_refund"])
def test_a_refund_made_at_stripe_is_found_and_a_broken_list_finds_nothing_missing(
    site, agent, stripe, proxy, payment, action
):
    stripe.payment_intents.capture(payment["payment_intent"])
    refund = payment | {"amount_minor": 7, "refund_id": "R-2"}
    assert carry_out(agent, f"listed-{action}", action, **refund).status == "applied"
    [ours] = stripe.refunds.list({"payment_intent": payment["payment_intent"]})
    # The newest are listed first, so these push ours off the first page.
    wait_until(lambda: time.time() >= ours.created + 1)
    small = {"payment_intent": payment["payment_intent"], "amount": 1}
    by_hand = {stripe.refunds.create(small).id for _ in range(100)}

    proxy.inject("outage", when=lambda request: "starting_after" in request.target)
    broken = reconcile(site, action)
    proxy.clear()
    whole = reconcile(site, action)

    assert (broken["complete"], broken["records"], whole["complete"]) == (False, 100, True)
    for report in (broken, whole):
        assert {each["kind"] for each in report["findings"]} <= {"only_at_destination"}
    found = {each["record_id"] for each in whole["findings"]}
    assert by_hand <= found and ours.id not in found
    assert (broken["matched"], whole["matched"] > 0) == (0, True)
