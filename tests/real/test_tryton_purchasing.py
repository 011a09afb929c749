"""docs/examples/tryton_purchasing against Tryton, a real ERP. Its set-up takes about a minute."""

import os
import socket
import subprocess

import httpx
import pytest

from approvals.agents import Client
from effects.testing import FaultProxy
from effects.testing.proxy import NOT_FORWARDED
from tests.examples import PASSWORD, approve, reconcile, set_up
from tests.requirements import require
from tests.servers import DEADLINE_SECONDS, PRODUCTION, SCRIPTS, free_port, wait_until

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


class Tryton:
    """Asked directly, never through the proxy or the example's own code."""

    def __init__(self, port):
        self.port, self.url, self.context = port, f"http://127.0.0.1:{port}", {}

    def listens(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def call(self, method, *parameters):
        body = {"id": 1, "method": f"model.{method}", "params": [*parameters, self.context]}
        options = {"auth": ("admin", PASSWORD), "timeout": DEADLINE_SECONDS, "trust_env": False}
        answer = httpx.post(f"{self.url}/erp/rpc/", json=body, **options).raise_for_status().json()
        assert "error" not in answer, answer
        return answer["result"]

    def create(self, model, **values):
        return self.call(f"{model}.create", [values])[0]

    def found_a_company(self):
        euro = self.create("currency.currency", name="Euro", code="EUR", symbol="€")
        party = self.create("party.party", name="Example Works")
        company = self.create("company.company", party=party, currency=euro)
        admin = self.call("res.user.search", [["login", "=", "admin"]], 0, None, None)
        self.call("res.user.write", admin, {"companies": [["add", [company]]], "company": company})
        self.context = {"company": company}

    def set_active(self, supplier, active):
        self.call("party.party.write", [supplier], {"active": active})

    def orders(self, supplier):
        domain, fields = [["party", "=", supplier]], ["total_amount"]
        return self.call("purchase.purchase.search_read", domain, 0, None, None, fields)


@pytest.fixture(scope="module")
def tryton(tmp_path_factory):
    require((SCRIPTS / "trytond").exists(), "Needs `uv sync --group real`.")
    folder, tryton = tmp_path_factory.mktemp("tryton"), Tryton(free_port())
    (folder / "erp.sqlite").touch()
    (folder / "password").write_text(PASSWORD)
    (folder / "trytond.conf").write_text(
        f"[web]\nlisten = 127.0.0.1:{tryton.port}\n[database]\nuri = sqlite://\npath = {folder}\n"
    )
    database = ["-c", folder / "trytond.conf", "-d", "erp"]
    modules = ["-u", "purchase", "--activate-dependencies", "--email", "admin@example.com"]
    environment = os.environ | {"TRYTONPASSFILE": str(folder / "password")}
    subprocess.run([SCRIPTS / "trytond-admin", *database, *modules], env=environment, check=True)
    with subprocess.Popen([SCRIPTS / "trytond", *database]) as server:
        try:
            wait_until(tryton.listens)
            tryton.found_a_company()
            yield tryton
        finally:
            server.kill()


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
    supplier = tryton.create("party.party", name="Example Metals", addresses=[["create", [{}]]])
    [party] = tryton.call("party.party.read", [supplier], ["code"])
    order = {"description": "Steel", "amount_minor": 1_250_000, "currency": "EUR"}
    approve(
        agent.propose(str(supplier), "purchase_order", {"supplier_code": party["code"], **order})
    )
    assert agent.get(str(supplier)).status == "approved"
    return supplier


@pytest.fixture
def outcome(site, agent, supplier):
    def worked():
        site.run("worker", "--once")
        return (answer := agent.get(str(supplier))).at_rest and answer

    return lambda: wait_until(worked)


def creates_an_order(request):
    return request.json["method"] == "model.purchase.purchase.create"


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
