import pytest

pytestmark = pytest.mark.real


def test_the_proxy_loses_a_reply_of_localstripe(localstripe, fault_proxy):
    import stripe

    proxy = fault_proxy(localstripe.url)
    proxy.inject("after-commit-before-ack", path="/v1/payment_intents")
    with pytest.raises(stripe.APIConnectionError):
        localstripe.client(proxy.url).payment_intents.create({"amount": 4711, "currency": "eur"})
    intents = localstripe.client(proxy.url).payment_intents.list({"limit": 1000})
    assert [intent.amount for intent in intents.data].count(4711) == 1
