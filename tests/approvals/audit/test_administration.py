from datetime import timedelta

import pytest

from approvals.administration import agents, agreement, people
from approvals.administration import change_kinds as kinds
from approvals.audit import verification
from approvals.models import Approval, Permit, PolicyRevision
from effects import canonical, events, seam
from effects.web.roles import Role
from tests.approvals.audit.scenes import (
    export,
    first_problem,
    problems,
    rewrite,
    setting,
    tampering,
    verify_bundle,
)
from tests.quorum import agree, quorum_of

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def make(fake_clock, admins):
    def make(change):
        fake_clock.advance(1)
        plan = agreement.submit(change, admins.ana)
        fake_clock.advance(1)
        plan = agree(plan, admins.ben)
        fake_clock.advance(1)
        assert plan.status == "applied"
        return plan

    return make


@pytest.fixture
def promotion(make):
    plan = make(kinds.ChangePerson(person="buyer", roles=[Role.APPROVER], groups=["a"], email=""))
    assert first_problem() is None
    return plan


def test_every_kind_of_change_is_proved_offline(make, admins):
    now = seam.now()
    grant = {"actions": ["transfer"], "limit_minor": 5, "limit_currency": "EUR"}
    grant["expires_at"] = now + timedelta(days=1)
    week = {"starts_at": now, "ends_at": now + timedelta(days=7)}
    changes = [
        kinds.AddPerson(person="di", roles=[], groups=[" cfo "], email=" di@example.com"),
        kinds.DeactivatePerson(person="di"),
        kinds.ReactivatePerson(person="di"),
        kinds.NameStandIn(person="approver", stand_in="di", **week),
        kinds.AddAgent(agent="aide", subject="di", **grant),
        kinds.Delegate(agent="bot", **grant),
        kinds.ReplaceToken(agent="bot"),
        kinds.ActivatePolicy(text=quorum_of(2).replace("\n", "\r\n")),
        kinds.ChangePerson(person="ben", roles=[], groups=[], email="b@example.com"),
    ]
    for change in changes:
        make(change)
    agents.collect_token("aide", admins.ana)

    report = verify_bundle(export())
    assert problems(report) == []
    assert any(each.startswith("For 9 agreed changes") for each in report.proved)


def test_a_change_that_needed_no_agreement_is_not_proved(promotion):
    def unproved(**scope):
        return verify_bundle(export(**scope)).counts["change without agreement"]

    before = unproved()
    people.set_active(people.find("approver"), False, actor="root")
    people.set_active(people.find("approver"), True, actor="root")
    assert unproved() == unproved(operation=promotion.id) == before + 1
    assert any("That admins agreed" in each for each in verification.of_database().not_proved)


@pytest.mark.parametrize(
    ("left_out", "words"),
    [("ben", "needs 2 of the admins, and it had 1"), ("ana", "approval of the change's author")],
)
def test_an_admin_who_acted_alone_is_found(promotion, left_out, words):
    kept = [Approval.objects.exclude(person__username=left_out).get().id]
    with tampering():
        rewrite(promotion.stream, setting("admitted", approvals=kept))
        Permit.objects.update(approval_ids=kept)
        Approval.objects.exclude(id__in=kept).update(consumed_at=None)
    assert words in first_problem()


@pytest.mark.parametrize(
    ("person", "seat", "words"),
    [
        ("approver", "approver", "approver was not an admin"),
        ("approver", "ben", "stand-in, who cannot act for an admin"),
    ],
)
def test_only_an_admin_in_person_counts(promotion, person, seat, words):
    def change(bodies):
        for body in (each for each in bodies if each["actor"] == "ben"):
            body["actor"], body["data"]["on_behalf_of"] = person, seat

    with tampering():
        rewrite(promotion.stream, change)
        given = Approval.objects.filter(person__username="ben")
        given.update(person=people.find(person), seat=people.find(seat))
    assert words in first_problem()


def test_the_quorum_is_that_of_the_revision_in_force(promotion):
    digest = canonical.digest(quorum_of(3))
    with tampering():
        rewrite("policy", lambda bodies: bodies[-1]["data"].update(digest=digest))
        PolicyRevision.objects.filter(number=2).update(text=quorum_of(3), digest=digest)
    assert "needs 3 of the admins, and it had 2" in first_problem()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"roles": ["admin"]}, 'Its roles is ["admin"], but its plan says ["approver"]'),
        ({"person": "cy"}, 'Its person is "cy", but its plan says "buyer"'),
        ({"agreed_by": ["ana", "cy"]}, "Its agreed_by is"),
        ({"plan": "_administration/other"}, "no event shows its change"),
    ],
)
def test_a_change_that_differs_from_its_plan_is_found(promotion, data, words):
    with tampering():
        rewrite("people", setting("membership_changed", **data))
    assert words in first_problem()


def test_a_change_cannot_borrow_a_plan(promotion, admins):
    waiting = agreement.submit(kinds.ReplaceToken(agent="bot"), admins.ana)
    for plan_id, words in [
        ("_administration/other", "The plan that it names is missing."),
        (waiting.id, "The plan that it names made no change."),
        (promotion.id, "It is not the change that admins had agreed to."),
    ]:
        data = {"person": "cy", "plan": plan_id, "agreed_by": ["ana", "ben"]}
        with seam.commit("forge"):
            events.append("people", "person_reactivated", seam.now(), actor="ana", **data)
        assert first_problem().endswith(words)
        with tampering():
            rewrite("people", list.pop)


def test_a_change_made_during_a_verification_raises_no_false_alarm(gateway, make, monkeypatch):
    monkeypatch.setattr("approvals.audit.scopes.STREAMS_PER_SNAPSHOT", 1)
    first, _ = gateway.propose("a"), gateway.propose("b")

    def meanwhile(found):
        for record in found:
            yield record
            if record.get("name") == first.stream:
                make(kinds.ReplaceToken(agent="bot"))

    report = verification.of_database(progress=meanwhile)
    assert (problems(report), report.counts["agreed change"]) == ([], 0)
    assert verification.of_database().counts["agreed change"] == 1
