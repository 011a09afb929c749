"""Changes that wait for a quorum of admins."""

from functools import partial

import pytest

from approvals import actions, history
from approvals.administration import actors, agents, agreement, enrolments, people, stand_ins
from approvals.administration import change_kinds as kinds
from approvals.authority import policies, readers, turns
from approvals.lifecycle import admit, amendments, decide, propose, readings, restore, revisions
from approvals.models import Plan, PolicyRevision
from approvals.plans import ADMINISTRATION
from approvals.policy.parsing import PolicyError
from effects import seam
from effects.errors import CounterfoilError, InvalidInput, Refused
from effects.ledger import pauses
from effects.web.roles import Role
from tests import racing
from tests.quorum import a_week, agree, quorum_of

pytestmark = pytest.mark.django_db(transaction=True)

ALLOW = '[[rule]]\nname = "All"\nthen = "allow"\n'


def promotion(name="buyer", groups=("cfo",)):
    return kinds.ChangePerson(person=name, roles=[Role.APPROVER], groups=list(groups), email="")


def groups_of(name):
    return people.entry(people.find(name)).groups


def test_a_policy_releases_a_waiting_order_only_once_a_second_admin_agrees(gateway, admins):
    order = gateway.propose()
    plan = agreement.submit(kinds.ActivatePolicy(text=ALLOW), admins.ana)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.effects) == ("awaiting_approval", {})
    assert list(turns.waiting_for(admins.ben, {}, seam.now())) == [plan]
    assert not turns.waiting_for(admins.ana, {}, seam.now())

    assert agree(plan, admins.ben).status == "applied"
    event = history.of_policy().first()
    assert (event.actor, event.data["plan"]) == ("ana", plan.id)
    assert event.data["agreed_by"] == ["ana", "ben"]
    gateway.work()
    assert (gateway.status(order), len(gateway.transfer.effects)) == ("applied", 1)


def test_only_another_admin_in_person_counts_or_reads_it(gateway, admins):
    both = gateway.person("both", Role.ADMIN, Role.APPROVER)
    stand_ins.add(gateway.subject, both, *a_week(), actor="test")
    plan = agreement.submit(promotion(), admins.ana)
    for person in (admins.ana, gateway.approver, gateway.subject):
        with pytest.raises(CounterfoilError):
            agree(plan, person)
    assert groups_of("buyer") == []
    everyone = (admins.ben, gateway.approver, gateway.subject)
    assert [readers.may_read(each, plan, seam.now()) for each in everyone] == [True, False, False]


def test_nothing_that_grants_is_done_by_one_admin_even_a_superuser(gateway, admins):
    root = gateway.person("root")
    type(root).objects.filter(pk=root.pk).update(is_superuser=True)
    people.set_active(gateway.person("left"), False, actor="test")
    for change in (
        partial(people.add, "new"),
        partial(people.set_membership, admins.ben, roles=[], groups=[], email="a@example.com"),
        partial(people.set_password, admins.ben, "a-password-that-i-know"),
        partial(people.set_active, people.find("left"), True),
        partial(enrolments.reset, admins.ben),
        partial(stand_ins.add, gateway.subject, gateway.approver, *a_week()),
        partial(agents.add, "new", gateway.subject),
        partial(agents.rotate, "bot"),
        partial(agents.delegate, "bot", agents.Grant()),
        kinds.ActivatePolicy(text=ALLOW).apply,
    ):
        with pytest.raises(actors.NeedsAgreement):
            change(actor=root)


def test_stopping_acts_at_once_until_too_few_admins_would_remain(gateway, admins):
    named = stand_ins.add(gateway.subject, gateway.approver, *a_week(), actor="test")
    assert stand_ins.cancel(named, actor=admins.ana)
    agents.revoke_delegation("bot", actor=admins.ana)
    assert agents.revoke("bot", actor=admins.ana)
    people.set_active(admins.cy, False, actor=admins.ana)
    with pytest.raises(actors.NeedsAgreement):
        people.set_active(admins.ben, False, actor=admins.ana)
    assert (people.find("cy").is_active, people.find("ben").is_active) == (False, True)


@pytest.mark.parametrize(
    "change",
    [promotion(), kinds.ActivatePolicy(text=ALLOW), kinds.ReplaceToken(agent="bot")],
    ids=lambda change: change.change,
)
def test_a_change_that_has_gone_stale_is_not_applied_and_says_why(gateway, admins, change):
    plan = agreement.submit(change, admins.ana)
    people.set_membership(gateway.subject, roles=[], groups=["sales"], actor="hal")
    revisions.activate(quorum_of(2), author="hal")
    token = agents.rotate("bot", actor="hal")
    plan = agree(plan, admins.ben)
    assert (plan.status, plan.reason) == ("not_applied", "stale")
    assert "by hal" in plan.detail
    assert (groups_of("buyer"), policies.active().author) == (["sales"], "hal")
    assert agents.authenticate(token)


def test_a_change_that_is_refused_half_way_leaves_no_event(gateway, admins):
    grant = vars(agents.Grant([]))
    plan = agreement.submit(kinds.AddAgent(agent="new", subject="buyer", **grant), admins.ana)
    people.set_active(gateway.subject, False, actor=admins.ben)
    plan = agree(plan, admins.ben)
    assert (plan.status, plan.detail) == ("not_applied", "buyer is deactivated.")
    assert not history.of_agent("new")


def test_what_could_not_be_made_is_refused_at_once_and_a_repeat_is_one_plan(admins):
    with pytest.raises(InvalidInput, match="colon"):
        agreement.submit(promotion(groups=["counterfoil:admin"]), admins.ana)
    with pytest.raises(PolicyError, match="has 3 active admins"):
        agreement.submit(kinds.ActivatePolicy(text=quorum_of(4)), admins.ana)
    assert not Plan.objects.exists()
    assert agreement.submit(promotion(), admins.ana) == agreement.submit(promotion(), admins.ana)


def test_lowering_the_quorum_needs_the_present_one(gateway, admins):
    gateway.activate(quorum_of(3))
    plan = agreement.submit(kinds.ActivatePolicy(text=quorum_of(1)), admins.ana)
    assert agree(plan, admins.ben).status == "awaiting_approval"
    assert agree(plan, admins.cy).status == "applied"
    assert agreement.submit(promotion(), admins.ana).status == "applied"


def test_an_admin_who_loses_the_role_no_longer_counts(gateway, admins):
    gateway.activate(quorum_of(3))
    dee = gateway.person("dee", Role.ADMIN)
    plan = agreement.submit(promotion(), admins.ana)
    agree(plan, admins.ben)
    people.set_membership(admins.ben, roles=[], groups=[], actor="test")
    assert agree(plan, admins.cy).status == "awaiting_approval"
    people.set_membership(admins.ana, roles=[], groups=[], actor="test")
    with pytest.raises(Refused, match="ana, who asked for it, is no longer an admin"):
        agree(plan, dee)
    assert groups_of("buyer") == []


@pytest.mark.parametrize("ending", ["withdrawn", "declined", "restored", "no_administration"])
def test_how_a_change_ends_unmade(gateway, admins, ending):
    plan = agreement.submit(promotion(), admins.ana)
    {
        "withdrawn": lambda: decide.revoke(plan.id, admins.ana),
        "declined": lambda: decide.decline(plan.id, admins.cy, plan.digest, reason="No."),
        "restored": lambda: restore.resume(
            seam.now(), senders_stopped=True, doubt_seconds=1, actor="test"
        ),
        "no_administration": lambda: gateway.activate(ALLOW),
    }[ending]()
    with pytest.raises(Refused, match="no longer waiting"):
        agree(plan, admins.ben)
    assert (Plan.objects.get().reason, groups_of("buyer")) == (ending, [])


def test_it_cannot_be_amended(admins):
    plan = agreement.submit(promotion(), admins.ana)
    with pytest.raises(Refused, match="cannot be amended"):
        amendments.amend(plan.id, admins.ben, plan.digest, promotion("ben").model_dump(mode="json"))


def test_no_agent_can_reach_the_action_or_have_its_name(gateway, admins):
    agreement.submit(promotion(), admins.ana)
    assert ADMINISTRATION not in actions.current()
    assert [each.name for each in agents.everyone()] == ["bot"]
    assert agents.authenticate("") is None
    for attempt in (
        lambda: propose.propose(gateway.agent, "x", ADMINISTRATION, promotion().model_dump()),
        lambda: readings.query(gateway.agent, ADMINISTRATION, {}),
        lambda: agents.delegate("bot", agents.Grant([ADMINISTRATION]), actor="test"),
        lambda: agents.add(ADMINISTRATION, gateway.subject, actor="test"),
    ):
        with pytest.raises(InvalidInput):
            attempt()


def agreed_but_not_admitted(monkeypatch, admins, *changes):
    plans = [agreement.submit(change, admins.ana) for change in changes]
    with monkeypatch.context() as patched:
        patched.setattr(admit, "admit", lambda plan_id: None)  # As if the process had died.
        assert {agree(plan, admins.ben).status for plan in plans} == {"approved"}
    return plans


def test_a_worker_makes_what_was_agreed_even_during_a_pause(gateway, admins, monkeypatch):
    pauses.pause(actor="test")
    plans = agreed_but_not_admitted(monkeypatch, admins, promotion(), promotion("approver"))
    gateway.work()
    assert [gateway.status(plan) for plan in plans] == ["applied", "applied"]


def test_changes_admitted_at_the_same_moment_are_made_one_by_one(gateway, admins, monkeypatch):
    rivals = [kinds.ActivatePolicy(text=f"{quorum_of(2)}# {n}\n") for n in (1, 2)]
    plans = agreed_but_not_admitted(monkeypatch, admins, *rivals, promotion(), promotion("cy"))
    before = PolicyRevision.objects.count()
    racing.together(*(partial(admit.admit, plan.id) for plan in plans))
    first, second, *others = map(gateway.status, plans)
    assert ({first, second}, others) == ({"applied", "not_applied"}, ["applied", "applied"])
    assert PolicyRevision.objects.count() == before + 1


def test_a_damaged_policy_does_not_lift_the_quorum(admins):
    PolicyRevision.objects.create(
        number=99, text=quorum_of(2), digest="wrong", author="", created_at=seam.now()
    )
    with pytest.raises(actors.NeedsAgreement):
        promotion().apply(admins.ana)
    with pytest.raises(Refused, match="on the host"):
        agreement.submit(promotion(), admins.ana)
