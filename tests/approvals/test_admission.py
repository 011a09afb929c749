import pytest

from approvals import admission, decisions
from approvals.directory import agents
from approvals.models import Permit
from effects import events
from effects.errors import Refused
from effects.models import Operation
from effects.roles import Role
from tests.fixtures.gateway import POLICY

pytestmark = pytest.mark.django_db(transaction=True)

CAP = """
[[cap]]
name = "Daily total"
per = "agent"
currency = "EUR"
total_minor = 1_000_000
window_seconds = 86_400
then = "ask"
"""


def test_an_approved_plan_is_sent_once_with_the_bytes_that_were_approved(gateway):
    plan = gateway.propose()
    gateway.work()
    assert gateway.transfer.sends == 0
    gateway.approve(plan)
    gateway.work()
    assert gateway.status(plan) == "applied"
    assert list(gateway.transfer.effects.values()) == [plan.document]
    assert [event.type for event in events.history(plan.stream)] == [
        "proposed",
        "awaiting_approval",
        "approval_given",
        "approved",
        "admitted",
        "prepared",
        "dispatched",
        "confirmed",
    ]


def test_a_lost_reply_is_unknown_and_then_applied(gateway, fake_clock):
    gateway.transfer.faults = ["lose the reply"]
    plan = gateway.propose(amount_minor=100)
    gateway.work()
    assert gateway.status(plan) == "unknown"
    assert gateway.propose("again", amount_minor=100).reason == "look_alike_unknown"
    fake_clock.advance(2)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("applied", 1)


def test_an_approval_survives_a_policy_change_and_the_permit_pins_the_new_revision(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    revision = gateway.activate(POLICY)
    gateway.work()
    assert (Permit.objects.get().revision, gateway.transfer.sends) == (revision, 1)


def test_the_same_policy_activated_again_allows_no_resend(gateway, fake_clock):
    gateway.transfer.faults = [TimeoutError()]
    plan = gateway.propose(amount_minor=100)
    gateway.work()
    gateway.activate(POLICY)
    fake_clock.advance(2)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("unknown", 1)


def test_a_revoked_approval_consumes_nothing_and_a_later_one_admits(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    decisions.revoke(plan.id, gateway.approver)
    assert admission.admit(plan.id).code == "approval_revoked"
    assert not Operation.objects.exists()
    gateway.approve(plan)
    gateway.work()
    assert gateway.transfer.sends == 1
    with pytest.raises(Refused, match="Too late"):
        decisions.revoke(plan.id, gateway.approver)


def test_a_plan_that_loses_its_delegation_is_denied(gateway):
    plan = gateway.propose()
    agents.revoke("bot", actor="test")
    gateway.work()
    assert gateway.status(plan) == "denied"


def test_splitting_an_order_does_not_get_round_a_cap(gateway):
    gateway.activate(POLICY + CAP)
    plans = [gateway.propose(str(n), amount_minor=490_000, payee=f"SUP-{n}") for n in range(5)]
    gateway.work()
    assert [gateway.status(plan) for plan in plans] == ["applied"] * 2 + ["awaiting_approval"] * 3


def test_an_amended_plan_needs_another_persons_approval(gateway):
    plan = gateway.propose()
    arguments = {"payee": "SUP-42", "amount_minor": 100}
    successor = decisions.amend(plan.id, gateway.approver, plan.digest, arguments)
    assert (gateway.status(plan), successor.status) == ("superseded", "awaiting_approval")
    with pytest.raises(Refused, match="You amended"):
        gateway.approve(successor)
    gateway.approve(successor, gateway.person("second", Role.APPROVER))
    gateway.work()
    assert [p.arguments["amount_minor"] for p in gateway.transfer.effects.values()] == [100]
