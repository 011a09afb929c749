"""Agents that repeat their calls, and an approver who uses the pages of plans and sequences."""

import random
import time
from dataclasses import dataclass

import httpx

from tests.chaos.fleet import AGENT, APPROVER
from tests.servers import DEADLINE_SECONDS

# Shorter than a freeze, so that a call is repeated while its first copy is still in a server.
PATIENCE_SECONDS = 4


@dataclass(frozen=True)
class Proposal:
    """Its amount is its own, so the ERP's books identify it without any help from keys."""

    id: str
    action: str
    arguments: dict
    decision: str | None = None

    resource, pages = "operations", "plans"  # As in their paths.

    @property
    def body(self):
        return {"action": self.action, "arguments": self.arguments}

    @property
    def effect(self):
        party = self.arguments.get("supplier_id") or self.arguments["invoice_id"]
        return (self.action, party, self.arguments["amount_minor"])


@dataclass(frozen=True)
class Purchase:
    """A sequence: an order with its cancellation as the undo, its payment, and a capture."""

    id: str
    ordered_minor: int
    paid_minor: int  # The ERP refuses to pay more than was ordered.
    decision: str

    resource = pages = "sequences"

    @property
    def body(self):
        number = {"order_number": {"$from": "order", "pointer": "/order_number"}}
        order = {"supplier_id": "SUP-42", "amount_minor": self.ordered_minor, "currency": "EUR"}
        payment = order | number | {"amount_minor": self.paid_minor}
        capture = {"invoice_id": self.id, "amount_minor": self.ordered_minor, "currency": "EUR"}
        undo = {"action": "order_cancellation", "arguments": number}
        steps = [
            {"id": "order", "action": "purchase_order", "arguments": order, "undo": undo},
            {"id": "pay", "action": "order_payment", "arguments": payment},
            {"id": "capture", "action": "payment_capture", "arguments": capture},
        ]
        return {"steps": steps}

    @property
    def effects(self):
        """By plan. The order that a payment or a cancellation names is known by its amount."""
        return {
            f"{self.id}@order": ("purchase_order", "SUP-42", self.ordered_minor),
            f"{self.id}@pay": ("order_payment", self.ordered_minor, self.paid_minor),
            f"{self.id}@capture": ("payment_capture", self.id, self.ordered_minor),
            f"{self.id}@order.undo": ("order_cancellation", self.ordered_minor, None),
        }


@dataclass(frozen=True)
class Call:
    url: str
    began: float
    ended: float
    status: int | None


def proposals(count, dice):
    for number in range(count):
        if number % 10 == 0:
            decision = "decline" if number % 50 == 40 else "approve"
            excess_minor = int(number % 30 == 10)
            yield Purchase(f"seq-{number}", 1 + number, 1 + number + excess_minor, decision)
            continue
        decision = dice.choices([None, "approve", "decline"], [80, 17, 3])[0]
        money = {"amount_minor": (600_000 if decision else 1) + number, "currency": "EUR"}
        if dice.random() < 0.5:
            action, party = "payment_capture", {"invoice_id": f"op-{number}"}
        else:
            blocked = dice.random() < 0.1
            action, party = "purchase_order", {"supplier_id": "SUP-66" if blocked else "SUP-42"}
        yield Proposal(f"op-{number}", action, party | money, decision)


class Crowd:
    def __init__(self, fleet):
        self.fleet = fleet
        self.calls = []
        self.waiting = []  # The servers that have a call in hand, once for each call.
        self.errors = []
        options = {"timeout": PATIENCE_SECONDS, "trust_env": False}
        self.agent = httpx.Client(headers={"Authorization": f"Bearer {fleet.token}"}, **options)
        self.browser = httpx.Client(**options)

    def close(self):
        self.agent.close()
        self.browser.close()

    def sign_in(self):
        page = f"{self.fleet.webs[0].url}/accounts/login/"
        self.browser.get(page, timeout=DEADLINE_SECONDS)
        form = self._form(username=APPROVER, password=self.fleet.password)
        assert self.browser.post(page, data=form, timeout=DEADLINE_SECONDS).status_code == 302

    def pursue(self, proposal):
        """Propose until it is accepted, then decide until the decision has been taken."""
        answer = self._insist("PUT", proposal, json=proposal.body).raise_for_status().json()
        deadline = time.monotonic() + DEADLINE_SECONDS
        while answer and answer["status"] == "awaiting_approval" and time.monotonic() < deadline:
            # A look-alike of an operation in doubt goes to a person, whatever its amount.
            decision = proposal.decision or "approve"
            form = self._form(digest=answer["digest"], decision=decision, reason="Checked.")
            page = f"/{proposal.pages}/{AGENT}/{proposal.id}/"
            self._call(self.browser, "POST", page, data=form)
            answer = self.read(proposal)

    def read(self, proposal):
        response = self._insist("GET", proposal)
        return None if response.status_code == 404 else response.raise_for_status().json()

    def _form(self, **fields):
        return {"csrfmiddlewaretoken": self.browser.cookies["csrftoken"], **fields}

    def _insist(self, method, proposal, **options):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline:
            response = self._call(
                self.agent, method, f"/api/v1/{proposal.resource}/{proposal.id}", **options
            )
            if response is not None:
                if response.status_code < 500:
                    return response
                problem = response.headers.get("Content-Type") == "application/problem+json"
                if not (problem and response.status_code == 503):
                    self.errors.append(f"{proposal.id} got {response.status_code} from the API")
            time.sleep(0.3)
        raise TimeoutError(f"No gateway answered for {proposal.id}.")

    def _call(self, client, method, path, **options):
        url, began, response = random.choice(self.fleet.webs).url, time.time(), None
        self.waiting.append(url)
        try:
            response = client.request(method, url + path, **options)
        except httpx.ConnectError:
            return None  # No server ever had it.
        except httpx.TransportError:
            pass
        finally:
            self.waiting.remove(url)
        self.calls.append(Call(url, began, time.time(), response and response.status_code))
        return response
