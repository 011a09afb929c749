"""docs/examples/order_pay_mail: one sequence across Tryton, localstripe and aiosmtpd."""

import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest
from aiosmtpd.controller import Controller

from approvals.agents import Client, SequenceAnswer
from effects.testing import FaultProxy
from tests.examples import EXAMPLES, PASSWORD, approve, set_up
from tests.fixtures.receivers import MailServer
from tests.fixtures.tryton import creates_an_order
from tests.servers import DEADLINE_SECONDS, PRODUCTION, free_port

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

LOST = "after-commit-before-ack"
DECLINED = "pm_card_chargeCustomerFail"


@dataclass
class Relay(MailServer):
    port: int = 0
    hangs_up: bool = False  # After it has taken a mail, and before it says so.

    async def handle_DATA(self, server, session, envelope):
        reply = await super().handle_DATA(server, session, envelope)
        if self.hangs_up:
            server.transport.abort()
        return reply


@pytest.fixture(scope="module")
def relay():
    relay = Relay(port=free_port())
    controller = Controller(
        relay, "127.0.0.1", relay.port, server_hostname="mail", ready_timeout=60
    )
    controller.start()
    yield relay
    controller.stop()


@pytest.fixture(scope="module")
def proxies(tryton, localstripe):
    with FaultProxy(tryton.url) as to_tryton, FaultProxy(localstripe.url) as to_stripe:
        yield {"tryton": to_tryton, "stripe": to_stripe}


@pytest.fixture(scope="module")
def site(installed, localstripe, proxies, relay):
    variables = {
        "COUNTERFOIL_APPS": "purchasing,payments,mailing",
        "TRYTON_URL": f"{proxies['tryton'].url}/erp/rpc/",
        "TRYTON_USER": "admin",
        "TRYTON_PASSWORD": PASSWORD,
        "STRIPE_URL": proxies["stripe"].url,
        "STRIPE_KEY": localstripe.api_key,
        "MAIL_HOST": "127.0.0.1",
        "MAIL_PORT": str(relay.port),
        "MAIL_FROM": "purchasing@example.com",
    }
    with installed(PRODUCTION, **variables) as site:
        for app in ("tryton_purchasing/purchasing", "stripe_payments/payments"):
            shutil.copytree(EXAMPLES / app, site.folder / app.partition("/")[2])
        site.token = set_up(site, "order_pay_mail")
        yield site.start()


@pytest.fixture
def purchase(site, tryton, localstripe, proxies, relay):
    for proxy in proxies.values():
        proxy.clear()
        proxy.struck.clear()
    relay.hangs_up, relay.letters, relay.refused = False, [], set()
    with Client(site.url, site.token) as agent:
        yield Purchase(site, agent, tryton, localstripe.client())


class Purchase:
    """A sequence for a new supplier. Its effects are read at the providers themselves."""

    def __init__(self, site, agent, tryton, stripe):
        self.site, self.agent, self.tryton, self.stripe = site, agent, tryton, stripe
        self.supplier, self.code = tryton.add_supplier()
        self.id = f"buy-{self.supplier}"
        self.earlier = {each.id for each in self._intents()}

    def run(self, card="pm_card_visa"):
        command = [sys.executable, "buy.py", self.id, self.code, card, "sales@example.com"]
        account = {"COUNTERFOIL_URL": self.site.url, "COUNTERFOIL_TOKEN": self.site.token}
        environment = self.site.environment | account
        printed = subprocess.check_output(command, cwd=self.site.folder, env=environment)
        approve(SequenceAnswer.model_validate_json(printed))
        return self.wait()

    def wait(self):
        return self.agent.wait_sequence(self.id, timeout_seconds=DEADLINE_SECONDS)

    @property
    def orders(self):
        return self.tryton.orders(self.supplier)

    @property
    def payments(self):
        return [each for each in self._intents() if each.id not in self.earlier]

    def _intents(self):
        return self.stripe.payment_intents.list({"limit": 100}).auto_paging_iter()


def assert_one_of_each(purchase, relay):
    [order], [payment], [letter] = purchase.orders, purchase.payments, relay.letters
    assert (order["state"], payment.status, payment.amount) == ("draft", "succeeded", 125_000)
    assert payment.metadata["order"] == str(order["id"])
    words = f"We have paid order {order['id']} with payment {payment.id}."
    assert (letter.recipients, letter.get_content().strip()) == (["sales@example.com"], words)


def is_a_write(request):
    return request.method == "POST"


@pytest.mark.parametrize(
    ("provider", "when"), [("tryton", creates_an_order), ("stripe", is_a_write)]
)
def test_a_lost_reply_is_looked_up_and_the_sequence_goes_on(
    purchase, proxies, relay, provider, when
):
    proxies[provider].inject(LOST, when=when)
    assert (purchase.run().status, proxies[provider].struck) == ("applied", [LOST])
    assert_one_of_each(purchase, relay)


def test_a_mail_whose_reply_is_lost_waits_for_an_operator_and_nothing_is_undone(purchase, relay):
    relay.hangs_up = True
    assert purchase.run().status == "quarantined"
    assert_one_of_each(purchase, relay)

    message_id = relay.letters[0]["Message-ID"].strip()
    why = ["--actor=approver", "--reason=In the relay's log", f"--evidence-reference={message_id}"]
    purchase.site.call("ledger", "confirm", f"bot/{purchase.id}@tell", *why)

    assert purchase.wait().status == "applied"
    assert_one_of_each(purchase, relay)


@pytest.mark.parametrize("lost", [False, True], ids=["replies", "lost-replies"])
def test_a_declined_payment_cancels_the_order_and_sends_no_mail(purchase, proxies, relay, lost):
    if lost:
        proxies["stripe"].inject(LOST, when=is_a_write)
        proxies["tryton"].inject(LOST, when=lambda r: r.json["method"].endswith(".cancel"))
    answer = purchase.run(DECLINED)
    assert [each.struck for each in proxies.values()] == [[LOST] * lost] * 2
    assert answer.status == "undone"
    assert [step.status for step in answer.steps] == ["applied", "not_applied", "withdrawn"]
    assert [order["state"] for order in purchase.orders] == ["cancelled"]
    assert [each.latest_charge.status for each in purchase.payments] == ["failed"]
    assert relay.letters == []


def test_an_order_that_was_confirmed_meanwhile_stands(purchase, proxies, tryton):
    def confirm_on_the_way(request):
        for button in ("quote", "confirm") if is_a_write(request) else ():
            tryton.call(f"purchase.purchase.{button}", [each["id"] for each in purchase.orders])
        return False

    proxies["stripe"].inject(LOST, when=confirm_on_the_way)
    answer = purchase.run(DECLINED)
    assert (answer.status, answer.steps[0].undo.status) == ("partly_applied", "not_applied")
    assert purchase.orders[0]["state"] != "cancelled"


def test_a_refused_mail_leaves_the_payment_standing_and_cancels_the_order(purchase, relay):
    relay.refused.add("sales@example.com")
    answer = purchase.run()
    assert (answer.status, relay.letters) == ("partly_applied", [])
    assert "550" in answer.steps[2].detail
    assert [each.status for each in purchase.payments] == ["succeeded"]
    assert [order["state"] for order in purchase.orders] == ["cancelled"]
