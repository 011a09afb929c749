import pytest

from effects import EffectContract
from effects.testing import check_contract

pytestmark = pytest.mark.real


def test_the_proxy_loses_a_reply_of_localstripe(localstripe, fault_proxy):
    import stripe

    proxy = fault_proxy(localstripe.url)
    proxy.inject("after-commit-before-ack", path="/v1/payment_intents")
    with pytest.raises(stripe.APIConnectionError):
        localstripe.client(proxy.url).payment_intents.create({"amount": 4711, "currency": "eur"})
    intents = localstripe.client(proxy.url).payment_intents.list({"limit": 1000})
    assert [intent.amount for intent in intents.data].count(4711) == 1


def test_the_contract_check_catches_localstripe_ignoring_keys(localstripe, fault_proxy):
    proxy = fault_proxy(localstripe.url)
    proxied, direct = localstripe.client(proxy.url), localstripe.client()

    def create(arguments, *, idempotency_key):
        return {
            "id": proxied.payment_intents.create(arguments, {"idempotency_key": idempotency_key}).id
        }

    def count(arguments):
        intents = direct.payment_intents.list({"limit": 1000}).to_dict()["data"]
        return sum(intent["metadata"] == arguments["metadata"] for intent in intents)

    report = check_contract(
        EffectContract("intent", provider_idempotency_guaranteed=True),
        create,
        provider=proxy,
        arguments=lambda reference: {
            "amount": 100,
            "currency": "eur",
            "metadata": {"order": reference},
        },
        count=count,
        patience_seconds=0.1,
    )
    assert report.broken == ["key_honoured"]
    assert {"one_send", "refusal", "stable_key"} <= set(report.held)
