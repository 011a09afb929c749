"""Plans whose version of their action is no longer registered, and versions side by side."""

import pytest

import approvals
from approvals import actions
from approvals.errors import Duplicate
from approvals.lifecycle import decide, propose, stranded
from effects import registry
from effects.errors import OperationConflictError, Refused
from tests.approvals.web.plan.test_amend import confirm, submit
from tests.approvals.web.reading import can_approve, words
from tests.approvals.web.reading import decide as press
from tests.fixtures.gateway import Transfer

pytestmark = pytest.mark.django_db(transaction=True)


class NewTransfer(Transfer):
    version = "2"


def remove():
    del actions.registered["transfer"], registry.registrations["transfer", "1"]


def change():
    remove()
    return approvals.register(NewTransfer())


def answer(client, gateway, operation_id="one"):
    headers = {"Authorization": f"Bearer {gateway.token}"}
    return client.get(f"/api/v1/operations/{operation_id}", headers=headers).json()


@pytest.mark.parametrize(("strand", "cause"), [(change, "has changed"), (remove, "been removed")])
def test_a_stranded_plan_cannot_be_approved_or_signed(gateway, strand, cause):
    plan = gateway.propose()
    strand()
    with pytest.raises(Refused, match=cause):
        gateway.approve(plan)
    with pytest.raises(Refused, match=cause):
        decide.ask_to_sign("approve", {plan.id: plan.digest}, gateway.approver)
    assert not plan.approvals.exists()


def test_the_page_and_a_batch_say_why_and_a_decline_still_works(gateway, approver):
    plan = gateway.propose()
    change()
    page = approver.get(plan.get_absolute_url())
    assert not can_approve(page)
    assert "cannot be approved or sent unless version 1 is registered" in words(page)
    assert press(approver, plan).status_code == 409
    form = {"plan": f"{plan.id} {plan.digest}", "decision": "approve"}
    batch = approver.post("/plans/approve/", form)
    assert (batch.status_code, "transfer has changed" in words(batch)) == (409, True)
    press(approver, plan, "decline", reason="The action has changed.")
    assert gateway.status(plan) == "declined"


def test_a_page_that_was_open_loses_its_button(gateway, approver):
    url = gateway.propose().get_absolute_url()
    shown = approver.get(url).context
    change()
    update = approver.get(f"{url}live/", {"shown": shown["version"], "choices": shown["choices"]})
    assert ("transfer has changed" in words(update), can_approve(update)) == (True, False)


def test_amending_moves_a_stranded_plan_to_the_present_version(gateway, approver):
    plan = gateway.propose()
    change()
    confirm(approver, submit(approver, plan, "review", amount_minor="13000"))
    assert plan.successor.version == "2"


@pytest.mark.parametrize("amount_minor", [1, 1_250_000], ids=["allowed", "waiting"])
def test_its_agent_is_told_until_the_version_is_back(gateway, client, amount_minor):
    gateway.propose(amount_minor=amount_minor)
    before = answer(client, gateway)
    new = change()
    gateway.work()
    told = answer(client, gateway)
    assert (told["status"], told["reason"]) == (before["status"], "version_not_registered")
    assert "withdraw it" in told["next"]
    assert gateway.transfer.sends + new.sends == 0
    approvals.register(gateway.transfer)
    assert answer(client, gateway) == before


def test_the_warning_counts_only_unfinished_work(gateway):
    gateway.propose("done", 1)
    gateway.work()
    gateway.transfer.faults = [TimeoutError()]
    gateway.propose("unknown", 2)
    gateway.work()
    for name in ("first", "second", "withdrawn"):
        gateway.propose(name)
    propose.withdraw(gateway.agent, "withdrawn")
    assert stranded.warnings() == []
    change()
    gateway.propose("new")
    assert stranded.warnings() == [
        "The action transfer has changed, so 2 open plans cannot be approved or sent, and "
        "1 unsettled operation cannot be sent or looked up. Bring back version 1 to continue "
        "that work."
    ]


def test_an_earlier_version_finishes_its_plans_and_the_last_takes_new_ones(gateway):
    old = gateway.propose("old")
    new = approvals.register(NewTransfer())
    assert gateway.propose("old", currency="EUR").digest == old.digest
    with pytest.raises(OperationConflictError, match="amount_minor"):
        gateway.propose("old", 7)
    assert gateway.propose("new", 7).version == "2"
    gateway.approve(old)
    gateway.work()
    assert (gateway.transfer.sends, new.sends, stranded.warnings()) == (1, 1, [])


def test_a_repeat_of_a_stranded_plan_is_still_a_replay(gateway):
    plan = gateway.propose()
    change()
    assert gateway.propose(currency="EUR").digest == plan.digest


def test_proposing_a_stranded_plans_work_again_says_to_withdraw_it_first(gateway):
    gateway.transfer.business_key = ("payee",)
    gateway.propose()
    change().business_key = ("payee",)
    with pytest.raises(Duplicate, match="Withdraw it first, and then propose this again"):
        gateway.propose("again")
    propose.withdraw(gateway.agent, "one")
    assert gateway.propose("again").version == "2"
