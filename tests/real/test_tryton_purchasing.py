"""docs/examples/tryton_purchasing against Tryton, a real ERP."""

import pytest

from approvals.agents import Client
from effects.testing import FaultProxy
from effects.testing.proxy import NOT_FORWARDED
from tests.examples import PASSWORD, approve, reconcile, set_up
from tests.fixtures.tryton import creates_an_order
from tests.servers import PRODUCTION, wait_until

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def proxy(tryton):
    with FaultProxy(tryton.url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def site(installed, proxy):
    account = {"TRYTON_USER": "admin", "TRYTON_PASSWORD": PASSWORD}
    url = f"{proxy.url}/erp/rpc/"
    with installed(PRODUCTION, COUNTERFOIL_APPS="purchasing", TRYTON_URL=url, **account) as site:
        yield site


@pytest.fixture(scope="module")
def agent(site):
    token = set_up(site, "tryton_purchasing")
    with Client(site.start("--no-worker").url, token) as agent:
        yield agent


@pytest.fixture
def supplier(tryton, agent, proxy):
    """A new supplier, with an order that is approved and not yet sent."""
    proxy.clear()
    proxy.struck.clear()
    supplier, code = tryton.add_supplier()
    order = {"description": "Steel", "amount_minor": 1_250_000, "currency": "EUR"}
    approve(agent.propose(str(supplier), "purchase_order", {"supplier_code": code, **order}))
    assert agent.get(str(supplier)).status == "approved"
    return supplier


@pytest.fixture
def outcome(site, agent, supplier):
    def worked():
        site.run("worker", "--once")
        return (answer := agent.get(str(supplier))).at_rest and answer

    return lambda: wait_until(worked)


def test_an_approved_order_whose_reply_is_lost_exists_once(tryton, proxy, supplier, outcome):
    proxy.inject("after-commit-before-ack", when=creates_an_order)
    answer = outcome()
    assert (answer.status, proxy.struck) == ("applied", ["after-commit-before-ack"])
    [order] = tryton.orders(supplier)
    assert answer.result == {"provider_operation_id": order["id"]}
    assert float(order["total_amount"]["decimal"]) == 12_500


@pytest.mark.parametrize("changes", [[False], [False, True]], ids=["inactive", "active-again"])
def test_a_supplier_deactivated_after_approval_gets_no_order(tryton, supplier, outcome, changes):
    for active in changes:
        tryton.set_active(supplier, active)
    answer = outcome()
    assert (answer.status, answer.reason, tryton.orders(supplier)) == ("not_applied", "stale", [])


def test_the_stated_gap_is_real_a_deactivation_after_the_check_comes_too_late(
    tryton, proxy, supplier, outcome
):
    def deactivate_on_the_way(request):
        if creates_an_order(request):
            tryton.set_active(supplier, False)
        return False

    proxy.inject("before-commit", when=deactivate_on_the_way)
    assert outcome().status == "applied"
    assert len(tryton.orders(supplier)) == 1
    [party] = tryton.call("party.party.read", [supplier], ["active"])
    assert not party["active"]


def lists_orders(request):
    return request.json["method"] == "model.purchase.purchase.search_read"


def test_an_order_entered_in_tryton_is_found_and_a_broken_list_finds_nothing_missing(
    tryton, site, proxy, supplier, outcome, monkeypatch
):
    # Tryton labels a long reply as gzip even if it has not compressed it, so let it compress.
    monkeypatch.setattr("effects.testing.proxy.NOT_FORWARDED", NOT_FORWARDED - {"accept-encoding"})
    [party] = tryton.call("party.party.read", [supplier], ["addresses"])
    [euro] = tryton.call("currency.currency.search", [], 0, None, None)
    order = {"party": supplier, "invoice_address": party["addresses"][0], "currency": euro}
    price = {"__class__": "Decimal", "decimal": "19.99"}
    lines = [["create", [{"description": "Bolts", "quantity": 2, "unit_price": price}]]]
    # They fill the first page, so the gateway's own order is on the second.
    by_hand = tryton.call("purchase.purchase.create", [order | {"lines": lines}] + [order] * 99)
    assert outcome().status == "applied"

    proxy.inject("outage", when=lambda r: lists_orders(r) and r.json["params"][0][-1][2] > 0)
    broken = reconcile(site, "purchase_order")
    proxy.clear()
    whole = reconcile(site, "purchase_order")

    assert (broken["complete"], broken["records"], whole["complete"]) == (False, 100, True)
    assert {each["kind"] for each in broken["findings"]} <= {"only_at_destination"}
    assert {(each["kind"], each["record_id"]) for each in whole["findings"]} == {
        ("only_at_destination", str(each)) for each in by_hand
    }
    ours = tryton.call("purchase.purchase.search", [["reference", "!=", None]], 0, None, None)
    assert whole["matched"] == len(ours) > 0
    [totals] = whole["totals"]
    assert totals["destination"] - totals["ledger"] == 3998
