import pytest

from approvals.administration import agents
from approvals.lifecycle import admit, amendments, decide
from approvals.models import Permit, Plan, PolicyRevision
from effects import canonical, events, registry, triggers
from effects.errors import NotSent, Refused
from effects.ledger import pauses
from effects.models import Incident, Operation
from effects.web.roles import Role
from tests.approving import approvals_lasting
from tests.fixtures.gateway import POLICY
from tests.racing import race

pytestmark = pytest.mark.django_db(transaction=True)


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
    decide.revoke(plan.id, gateway.approver)
    assert admit.admit(plan.id).code == "approval_revoked"
    assert not Operation.objects.exists()
    gateway.approve(plan)
    gateway.work()
    assert gateway.transfer.sends == 1
    with pytest.raises(Refused, match="Too late"):
        decide.revoke(plan.id, gateway.approver)


def test_a_plan_that_loses_its_delegation_is_denied(gateway):
    plan = gateway.propose()
    agents.revoke("bot", actor="test")
    gateway.work()
    assert gateway.status(plan) == "denied"


def test_an_amended_plan_needs_another_persons_approval(gateway):
    plan = gateway.propose()
    arguments = {"payee": "SUP-42", "amount_minor": 100}
    successor = amendments.amend(plan.id, gateway.approver, plan.digest, arguments)
    assert (gateway.status(plan), successor.status) == ("superseded", "awaiting_approval")
    with pytest.raises(Refused, match="You amended"):
        gateway.approve(successor)
    gateway.approve(successor, gateway.person("second", Role.APPROVER))
    gateway.work()
    assert [p.arguments["amount_minor"] for p in gateway.transfer.effects.values()] == [100]


@pytest.mark.parametrize("admitted", [False, True])
def test_changed_bytes_are_never_sent_and_raise_an_incident(gateway, fake_clock, admitted):
    plan = gateway.propose(amount_minor=100)
    if admitted:
        gateway.transfer.faults = [NotSent()]
        gateway.work()
    with triggers.lifted():
        Plan.objects.update(canonical=plan.canonical.replace("SUP-42", "SUP-66"))
    fake_clock.advance(2)
    gateway.work()
    assert gateway.status(plan) == ("not_applied" if admitted else "denied")
    assert (gateway.transfer.effects, Incident.objects.get().kind) == ({}, "plan_altered")


def test_bytes_changed_together_with_their_digest_match_no_approval(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    forged = plan.canonical.replace("Example Metals", "Other Metals")
    with triggers.lifted():
        Plan.objects.update(canonical=forged, digest=canonical.digest(forged))
    assert admit.admit(plan.id).code == "approval_mismatch"


def test_a_changed_amount_column_does_not_get_round_policy(gateway):
    plan = gateway.propose()
    with triggers.lifted():
        Plan.objects.update(amount_minor=1)
    assert admit.admit(plan.id).code == "plan_altered"


def test_an_error_in_the_stored_policy_never_allows(gateway):
    plan = gateway.propose()
    with triggers.lifted():
        PolicyRevision.objects.update(text=POLICY.replace("ask", "allow"))
    assert admit.admit(plan.id).code == "policy_invalid"


def test_admission_refuses_at_the_very_moment_of_expiry(gateway, fake_clock):
    plan = gateway.propose()
    with approvals_lasting(60):
        gateway.approve(plan)
    fake_clock.advance(60)
    assert admit.admit(plan.id).code == "approval_expired"
    gateway.approve(plan)
    gateway.work()
    assert gateway.transfer.sends == 1


def test_a_stricter_policy_sends_an_approved_plan_back_to_wait(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    gateway.activate(POLICY + "quorum = 2\n")
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("awaiting_approval", 0)


def test_a_new_delegation_does_not_revive_an_old_permit(gateway, fake_clock):
    gateway.transfer.faults = [TimeoutError()]
    plan = gateway.propose(amount_minor=100)
    gateway.work()
    agents.delegate("bot", agents.Grant(), actor="test")
    fake_clock.advance(2)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("unknown", 1)


def test_a_pause_holds_approved_plans_until_it_ends(gateway):
    plan = gateway.propose(amount_minor=100)
    pauses.pause("transfer", actor="test")
    gateway.work()
    assert (gateway.status(plan), admit.admit(plan.id).code) == ("approved", "paused")
    pauses.resume("transfer", actor="test")
    gateway.work()
    assert gateway.transfer.sends == 1


def test_a_plan_never_runs_under_another_version(gateway, fake_clock):
    plan = gateway.propose(amount_minor=100)
    registry.registrations["transfer", "2"] = registry.registrations.pop(("transfer", "1"))
    gateway.work()
    assert gateway.status(plan) == "approved"
    fake_clock.advance(86_400)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("expired", 0)


def test_eight_admissions_at_once_send_once(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    admissions = race(*[lambda: admit.admit(plan.id)] * 8)
    for each in admissions:
        each.send()
    assert sorted(each.code for each in admissions) == ["admitted"] + ["replayed"] * 7
    assert gateway.transfer.sends == 1
