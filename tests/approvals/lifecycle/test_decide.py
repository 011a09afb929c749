from datetime import timedelta
from functools import partial

import pytest

from approvals.administration import people
from approvals.errors import Duplicate
from approvals.lifecycle import admit, amendments, decide, propose
from approvals.models import Approval, Plan, StandIn
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role
from tests.racing import race, refusals

pytestmark = pytest.mark.django_db(transaction=True)


def asking(**terms):
    lines = "".join(f"{key} = {value!r}\n" for key, value in terms.items())
    return f'[[rule]]\nname = "Everything"\nthen = "ask"\n{lines}'


def refusal_of(call, *args, **kwargs):
    with pytest.raises(Refused) as refusal:
        call(*args, **kwargs)
    return refusal.value


def amend(plan, person, **changes):
    return amendments.amend(plan.id, person, plan.digest, {**plan.document.arguments, **changes})


def test_a_stale_digest_approves_nothing(gateway):
    plan = gateway.propose()
    refusal = refusal_of(decide.approve, plan.id, gateway.approver, "0" * 64)
    assert (refusal.code, Approval.objects.count()) == ("digest_mismatch", 0)


def test_the_subject_cannot_decide_even_as_approver_and_superuser(gateway):
    subject = gateway.subject
    subject.is_superuser = True
    subject.save()
    people.set_membership(subject, roles=[Role.APPROVER], groups=[], actor="test")
    plan = gateway.propose()
    assert {
        refusal_of(gateway.approve, plan, subject).code,
        refusal_of(decide.decline, plan.id, subject, plan.digest, reason="No").code,
        refusal_of(amend, plan, subject, amount_minor=1).code,
    } == {"own_plan"}


def test_a_role_lost_before_approving_or_before_admission_leaves_the_plan_waiting(gateway):
    plan = gateway.propose()
    gateway.approve(plan)
    people.set_membership(gateway.approver, roles=[], groups=[], actor="test")
    gateway.work()
    assert refusal_of(gateway.approve, plan).code == "not_an_approver"
    assert (gateway.status(plan), gateway.transfer.sends) == ("awaiting_approval", 0)


def test_a_quorum_needs_different_people_of_the_group(gateway):
    gateway.activate(asking(group="finance", quorum=2))
    first, second = (gateway.person(name, Role.APPROVER, groups=["finance"]) for name in "ab")
    plan = gateway.propose()
    assert refusal_of(gateway.approve, plan).code == "not_in_group"
    gateway.approve(plan, first)
    assert refusal_of(gateway.approve, plan, first).code == "already_approved"
    assert admit.admit(plan.id).code == "approval_missing"
    gateway.approve(plan, second)
    gateway.work()
    assert gateway.transfer.sends == 1


def test_an_approval_can_be_taken_back_during_its_hold(gateway, fake_clock):
    gateway.activate(asking(hold_seconds=60))
    kept, regretted = gateway.propose("kept"), gateway.propose("regretted", amount_minor=9)
    gateway.approve(kept)
    gateway.approve(regretted)
    gateway.activate(asking())  # A shorter hold does not shorten one that was promised.
    fake_clock.advance(59)
    gateway.work()
    assert gateway.transfer.sends == 0
    for _ in range(2):
        assert decide.revoke(regretted.id, gateway.approver).status == "awaiting_approval"
    fake_clock.advance(1)
    gateway.work()
    assert list(gateway.transfer.effects.values()) == [kept.document]


def test_a_late_decision_is_refused_with_the_reason(gateway, fake_clock):
    expiring, withdrawn = gateway.propose("expiring"), gateway.propose("withdrawn")
    propose.withdraw(gateway.agent, "withdrawn")
    fake_clock.advance(86_400)
    assert refusal_of(gateway.approve, expiring).code == "expired"
    assert refusal_of(gateway.approve, withdrawn).code == "withdrawn"
    assert gateway.status(expiring) == "expired"


def test_a_declined_plan_gives_its_reason_each_time(gateway):
    plan = gateway.propose()
    with pytest.raises(InvalidInput, match="reason"):
        decide.decline(plan.id, gateway.approver, plan.digest, reason=" ")
    decide.decline(plan.id, gateway.approver, plan.digest, reason="Over budget")
    assert {gateway.propose().detail for _ in range(20)} == {"Declined by approver: Over budget"}
    assert Plan.objects.count() == 1


@pytest.mark.parametrize("rival", ["approves", "is the same click"])
def test_of_two_decisions_at_once_the_loser_sees_who_decided_what(gateway, rival):
    plan, other = gateway.propose(), gateway.person("second", Role.APPROVER)
    rivals = {
        "approves": lambda: gateway.approve(plan, other),
        "is the same click": lambda: gateway.approve(plan),
    }
    [loser] = refusals(race(lambda: gateway.approve(plan), rivals[rival]))
    plan.refresh_from_db()
    assert plan.detail.startswith("Approved by")
    assert plan.detail in loser.message
    gateway.work()
    assert gateway.transfer.sends == Approval.objects.count() == 1


def test_a_decline_that_races_an_approval_wins_in_either_order(gateway):
    plan, other = gateway.propose(), gateway.person("second", Role.APPROVER)
    race(
        lambda: gateway.approve(plan),
        lambda: decide.decline(plan.id, other, plan.digest, reason="No"),
    )
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("declined", 0)


def test_a_decline_that_races_admission_reports_the_truth(gateway):
    other = gateway.person("second", Role.APPROVER)
    for number in range(10):
        plan, sends_before = gateway.propose(str(number)), gateway.transfer.sends
        gateway.approve(plan)
        decline = partial(decide.decline, plan.id, other, plan.digest, reason="No")
        too_late = bool(refusals(race(decline, gateway.work)))
        gateway.work()
        assert gateway.status(plan) == ("applied" if too_late else "declined")
        assert gateway.transfer.sends - sends_before == too_late


def test_a_revocation_that_races_admission_reports_the_truth(gateway):
    for number in range(10):
        plan, sends_before = gateway.propose(str(number)), gateway.transfer.sends
        gateway.approve(plan)
        results = race(
            lambda plan=plan: decide.revoke(plan.id, gateway.approver),
            lambda plan=plan: admit.admit(plan.id).send(),
        )
        too_late = [each.code for each in refusals(results)] == ["too_late"]
        assert gateway.transfer.sends - sends_before == too_late


def test_a_stand_in_decides_only_inside_the_dates(gateway, fake_clock):
    deputy, now = gateway.person("deputy"), fake_clock.now()
    StandIn.objects.create(
        person=deputy, absent=gateway.approver, starts_at=now, ends_at=now + timedelta(hours=1)
    )
    inside, outside = gateway.propose("inside"), gateway.propose("outside")
    approval = gateway.approve(inside, deputy)
    assert (approval.person, approval.seat) == (deputy, gateway.approver)
    gateway.work()
    fake_clock.advance(3600)
    assert refusal_of(gateway.approve, outside, deputy).code == "not_an_approver"
    assert gateway.transfer.sends == 1


def test_a_stand_in_and_the_absent_person_are_one_voice(gateway, fake_clock):
    gateway.activate(asking(quorum=2))
    deputy, now = gateway.person("deputy"), fake_clock.now()
    StandIn.objects.create(
        person=deputy, absent=gateway.approver, starts_at=now, ends_at=now + timedelta(hours=1)
    )
    plan = gateway.propose()
    gateway.approve(plan, deputy)
    assert refusal_of(gateway.approve, plan).code == "already_approved"
    assert gateway.status(plan) == "awaiting_approval"


def test_nobody_who_amended_a_predecessor_may_approve(gateway):
    second = gateway.person("second", Role.APPROVER)
    once = amend(gateway.propose(amount_minor=600_000), gateway.approver, amount_minor=6_000_000)
    twice = amend(once, second, amount_minor=7)
    assert (twice.status, twice.approvals.count()) == ("awaiting_approval", 0)
    assert {refusal_of(gateway.approve, twice, who).code for who in (gateway.approver, second)} == {
        "own_amendment"
    }
    assert not propose.OPERATION_ID.fullmatch(twice.operation_id)


def test_an_amendment_moves_the_business_key_or_changes_nothing(gateway):
    gateway.transfer.business_key = ("payee",)
    plan = gateway.propose()
    gateway.propose("other", payee="SUP-17")
    with pytest.raises(Duplicate):
        amend(plan, gateway.approver, payee="SUP-17")
    assert gateway.status(plan) == "awaiting_approval"
    successor = amend(plan, gateway.approver, amount_minor=900_000)
    with pytest.raises(Duplicate, match=successor.operation_id):
        gateway.propose("again")


def test_an_amendment_that_races_an_approval_leaves_one_live_plan(gateway):
    plan, second = gateway.propose(), gateway.person("second", Role.APPROVER)
    results = race(lambda: gateway.approve(plan), lambda: amend(plan, second, amount_minor=1))
    assert len(refusals(results)) == 1
    assert Plan.objects.filter(status__in=["approved", "awaiting_approval"]).count() == 1
