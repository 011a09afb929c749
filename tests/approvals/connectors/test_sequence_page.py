"""The request of a defined action, shown before and after a value is passed to it."""

import pytest

from approvals.sequences.propose import Step, Write
from tests.approvals.connectors.conftest import ALLOW_ALL
from tests.approvals.web.reading import words
from tests.fixtures.sequences import NUMBER, order

SHIP = """
[actions.ship]
from_results = ["number"]
headline = "Ship {number}"
schema = { type = "object", required = ["number"], properties = { number = { type = "string" } } }
send = { url = "${SHOP}/orders/{number}/ship" }
"""


@pytest.mark.django_db(transaction=True)
def test_the_request_names_a_reference_and_then_its_value(
    shop, gateway, define, provider, approver
):
    define(SHIP.replace("${SHOP}", provider.url))
    gateway.activate(ALLOW_ALL)
    url = shop.propose(order(), Step("ship", Write("ship", {"number": NUMBER}))).get_absolute_url()
    assert '/orders/[number from step "order"]/ship' in words(approver.get(url))
    gateway.work()
    assert [request.path for request in provider.writes] == ["/orders/PO-1/ship"]
    assert "/orders/PO-1/ship" in words(approver.get(url))
