"""A subject with no role decides their own agent's plans."""

import pytest

from approvals.administration import agents, people
from approvals.lifecycle import propose
from approvals.models import Agent, Plan
from tests.approvals.web.plan.staged import staged
from tests.approvals.web.reading import can_approve, decide, listed, part, words
from tests.fixtures.amending import Amending
from tests.fixtures.passkeys import enrol

pytestmark = pytest.mark.django_db(transaction=True)

CONFIRM = """
[[rule]]
name = "Own transfers"
action = "transfer"
currency = "EUR"
up_to_minor = 2_000_000
then = "confirm"
"""


@pytest.fixture
def buyer(gateway, client_of):
    gateway.activate(CONFIRM)
    return client_of(gateway.subject)


def test_the_subject_lands_in_an_inbox_and_confirms(gateway, buyer, approver, client):
    assert buyer.get("/").status_code == 302
    plan, _ = gateway.propose(), gateway.propose("two", 900_000)
    people.set_password(gateway.subject, password := people.new_password(), actor="test")
    assert client.post("/accounts/login/", {"username": "buyer", "password": password}).url == "/"
    assert listed(client.get("/")) == ["one", "two"]
    assert listed(approver.get("/")) == []
    assert not can_approve(approver.get(plan.get_absolute_url()))
    page = words(client.get(plan.get_absolute_url()))
    for text in ("Inbox", "Next waiting plan", "Confirm EUR", "You confirm these bytes"):
        assert text in page

    decide(client, plan, stage="Confirmation")
    gateway.work()
    page = client.get(plan.get_absolute_url())
    assert "Your confirmation is recorded." in words(page)
    assert part(page, "chain") == "Confirmation buyer has confirmed."
    assert "buyer confirmed it." in part(page, "timeline")
    assert len(gateway.transfer.effects) == 1


def test_the_subject_sees_nothing_of_other_people(gateway, buyer):
    agents.add("elsewhere", gateway.person("neighbour"), actor="test")
    arguments = {"payee": "SUP-42", "amount_minor": 77_700}
    other, _ = propose.propose(Agent.objects.get(name="elsewhere"), "x", "transfer", arguments)
    assert "777.00" not in buyer.get(gateway.propose().get_absolute_url()).text
    for tab in ("mine", "waiting", "all"):
        page = buyer.get("/", {"tab": tab})
        assert (listed(page), page.context["counts"]) == (["one"], {"mine": 1, "waiting": 1})
        assert "elsewhere" not in page.text
    assert "777.00" not in buyer.post("/plans/approve/", {"plan": f"{other.id} x"}).text


def test_the_subject_takes_it_back_and_declines(gateway, buyer):
    gateway.activate(CONFIRM + "hold_seconds = 600")
    decide(buyer, plan := gateway.propose())
    assert "You confirmed" in words(buyer.get("/?tab=decided"))
    assert "Take my confirmation back" in words(buyer.get(plan.get_absolute_url()))
    decide(buyer, plan, "take_back")
    assert listed(buyer.get("/")) == ["one"]
    decide(buyer, plan, "decline", reason="Not this one.")
    assert gateway.status(plan) == "declined"
    poll = buyer.get("/", headers={"HX-Request": "true", "X-No-Seat": "1"})
    assert "Nothing is waiting for you" in words(poll)


def test_an_amendment_by_the_subject_needs_an_approver_too(gateway, buyer, approver):
    form = Amending(buyer, gateway.propose())
    form.type("amount_minor", "9,000.00").save()
    plan = Plan.objects.get(predecessor=form.plan)
    assert "It then still needs 1 approval." in words(buyer.get(plan.get_absolute_url()))
    decide(buyer, plan, stage="Confirmation")
    assert listed(approver.get("/")) == [plan.operation_id]
    decide(approver, plan, stage="")
    assert gateway.status(plan) == "approved"


def test_a_plan_over_a_cap_goes_on_through_the_stages(gateway, cast, buyer, client_of):
    cap = '[[cap]]\nname = "Daily"\ncurrency = "EUR"\ntotal_minor = 100\nwindow_seconds = 86400\n'
    gateway.activate(f'{CONFIRM}{staged()}{cap}per = "agent"\nthen = "ask"')
    plan = gateway.propose()
    page = words(buyer.get(plan.get_absolute_url()))
    assert "Over a cap" in page
    assert 'It then passes to the stage "Owners".' in page
    for client in (buyer, *map(client_of, (cast.ana, cast.ben, cast.cleo))):
        assert gateway.status(plan) == "awaiting_approval"
        decide(client, plan)
    gateway.work()
    assert len(gateway.transfer.effects) == 1


def test_the_subject_signs_with_a_passkey(gateway, visitor):
    gateway.activate(CONFIRM + "passkey = true")
    plan, buyer = gateway.propose(), visitor(gateway.subject)
    url = plan.get_absolute_url()
    assert "Confirming this needs a passkey. Add a passkey" in words(buyer.get(url))
    assert buyer.get("/accounts/passkeys/").status_code == 200
    device = enrol(gateway.subject)
    assert "Sign and confirm" in words(buyer.get(url))
    options = buyer.post(f"{url}challenge/", {"decision": "approve", "digest": plan.digest}).json()
    decide(buyer, plan, assertion=device.get(options))
    assert gateway.status(plan) == "approved"


def test_the_results_of_a_batch_outlast_the_inbox(gateway, buyer, paid):
    paid()
    plan = gateway.propose()
    fields = {"plan": f"{plan.id} {plan.digest}", "decision": "approve"}
    url = buyer.post("/plans/approve/", fields).context["here"]
    gateway.work()
    assert "Now: 1 Applied" in words(buyer.get(url))


def test_a_batch_of_confirmations_speaks_of_no_approval(gateway, buyer, paid):
    paid()
    plan = gateway.propose()
    assert "Review and confirm" in words(buyer.get("/"))
    fields = {"plan": f"{plan.id} {plan.digest}"}
    before = words(buyer.post("/plans/approve/", fields))
    assert "Confirm 1 plan?" in before
    assert "approv" not in before.lower()
    after = words(buyer.post("/plans/approve/", fields | {"decision": "approve"}))
    assert "You confirmed 1 plan" in after
    assert "Confirmed by you" in after
