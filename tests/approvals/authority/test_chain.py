from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import Group, User

from approvals.administration import people, stand_ins
from approvals.authority import approvers, chain, turns
from approvals.lifecycle import admit, amendments, decide
from approvals.models import Plan, Turn
from approvals.policy.rules import Route, Rule, Then
from approvals.policy.stages import Stage
from approvals.web.plan.state import current_state
from effects import events, seam
from effects.errors import Refused
from effects.web.roles import Role
from tests.approvals.audit.scenes import first_problem

pytestmark = pytest.mark.django_db(transaction=True)

UPGRADE = import_module("approvals.migrations.0009_turns_of_waiting_plans")
HOUR = 3600
POLICY = """
[[rule]]
name = "Orders"
then = "ask"

[[rule.stage]]
name = "Owners"
groups = 'arguments.payee.split("+")'

[[rule.stage]]
name = "Finance"
group = "cfo"
fallback_group = "board"
fallback_seconds = 3600
"""
CONFIRM = '[[rule]]\nname = "Own"\nthen = "confirm"\n'
GROUPS = {
    "it": ["it"],
    "it2": ["it"],
    "lab": ["lab"],
    "both": ["it", "lab", "cfo"],
    "cfo": ["cfo"],
    "board": ["board"],
}


class Company:
    def __init__(self, gateway):
        self.gateway = gateway
        self.people = {n: gateway.person(n, Role.APPROVER, groups=g) for n, g in GROUPS.items()}
        self.people |= {"buyer": gateway.subject, "approver": gateway.approver}
        gateway.activate(POLICY)

    def propose(self, payee="it+lab"):
        self.id = self.gateway.propose(payee=payee).id

    @property
    def plan(self):
        return Plan.objects.get(id=self.id)

    def approve(self, *names):
        for name in names:
            self.gateway.approve(self.plan, self.people[name])

    def refusal(self, name):
        with pytest.raises(Refused) as refused:
            self.approve(name)
        return refused.value.code

    def asked(self):
        """Name those whose inbox has the plan, which must be those whose page offers to approve."""
        now, everyone = seam.now(), self.people.items()
        listed = {n for n, p in everyone if turns.waiting_for(p, approvers.seats(p, now), now)}
        assert listed == {n for n, p in everyone if current_state(self.plan, p, now).may_approve}
        return listed

    def counted(self):
        state = current_state(self.plan, self.gateway.approver, seam.now())
        return [each.person.username for each in state.verdict.approvals]

    def effects(self):
        self.gateway.work()
        return len(self.gateway.transfer.effects)

    def regroup(self, name, *groups, roles=(Role.APPROVER,)):
        people.set_membership(self.people[name], roles=roles, groups=groups, actor="test")

    def stand_in(self, name, absent, start, end):
        period = (seam.now() + timedelta(hours=hours) for hours in (start, end))
        return stand_ins.add(self.people[name], self.people[absent], *period, actor="test")


@pytest.fixture
def company(fake_clock, gateway):
    return Company(gateway)


def test_stages_open_in_order_and_each_group_must_approve(company):
    company.propose()
    assert company.asked() == {"it", "it2", "lab", "both"}
    assert company.refusal("cfo") == "not_your_turn"
    assert company.refusal("approver") == "not_in_group"
    company.approve("it")
    assert company.asked() == {"lab", "both"}
    assert company.refusal("it2") == "not_your_turn"
    company.approve("lab")
    assert (company.asked(), company.effects()) == ({"cfo", "both"}, 0)
    company.approve("cfo")
    assert company.effects() == 1


def test_a_person_counts_in_every_group_of_one_stage_and_in_no_other_stage(company):
    company.propose()
    company.approve("both")
    assert company.asked() == {"cfo"}
    assert company.refusal("both") == "already_approved"
    given = events.history(company.plan.stream).get(type="approval_given").data
    assert (given["role"], given["stage"]) == ("approver", "Owners")
    assert given["groups"] == ["cfo", "it", "lab"]


def test_the_agent_is_told_who_has_approved_whose_turn_it_is_and_who_is_next(company):
    company.propose()
    company.approve("it")
    assert company.plan.detail == (
        'It needs 1 approval from the group lab in the stage "Owners" under the rule "Orders". '
        "Approved so far by it. It is the turn of both or lab. "
        'Then it needs 1 approval from the group cfo in the stage "Finance": both or cfo.'
    )
    company.approve("lab")
    at = seam.now() + timedelta(hours=1)
    assert f"From {at:%Y-%m-%d %H:%M} UTC the group board may also decide." in company.plan.detail


def test_a_fallback_may_decide_once_its_own_stage_has_waited(fake_clock, company):
    company.propose()
    fake_clock.advance(2 * HOUR)
    company.approve("both")
    fake_clock.advance(HOUR - 1)
    assert company.refusal("board") == "not_your_turn"
    with pytest.raises(Refused):
        decide.decline(company.id, company.people["board"], company.plan.digest, reason="No.")
    fake_clock.advance(1)
    assert (company.asked(), company.effects()) == ({"cfo", "board"}, 0)
    assert company.plan.fallback_group == "board"
    company.approve("board")
    assert company.effects() == 1


def deactivate_and_reactivate(company):
    for active in (False, True):
        people.set_active(company.people["it"], active, actor="test")


def leave_the_group_and_return(company):
    company.regroup("it")
    company.regroup("it", "it")


def lose_the_role_and_regain_it(company):
    company.regroup("it", "it", roles=())
    company.regroup("it", "it")


def take_back(company):
    decide.revoke(company.id, company.people["it"])


@pytest.mark.parametrize(
    "lose",
    [deactivate_and_reactivate, leave_the_group_and_return, lose_the_role_and_regain_it, take_back],
)
def test_a_lost_approval_never_returns_and_voids_the_later_stages(fake_clock, company, lose):
    company.propose()
    company.approve("it", "lab", "cfo")
    fake_clock.advance(1)
    lose(company)
    assert (company.counted(), company.effects()) == (["lab"], 0)
    assert "So the later approval by cfo is void." in company.plan.detail
    assert events.history(company.plan.stream).filter(type="approval_voided").exists()
    company.approve("it")
    assert (company.asked(), company.effects()) == ({"cfo", "both"}, 0)
    company.approve("cfo")
    assert company.effects() == 1


def test_taking_back_an_approval_that_another_duplicates_still_voids_later_stages(
    fake_clock, company
):
    company.propose()
    company.approve("it", "both", "cfo")
    fake_clock.advance(1)
    take_back(company)
    assert company.counted() == ["both"]


def test_leaving_one_of_two_groups_voids_the_approval_and_joining_one_adds_nothing(company):
    company.propose()
    company.approve("it")
    company.regroup("it", "it", "lab")
    assert company.asked() == {"lab", "both"}
    company.approve("both")
    company.regroup("both", "it", "cfo")
    assert company.counted() == ["it"]


def test_a_stand_in_who_returns_before_any_review_does_not_revive_their_approval(
    fake_clock, company
):
    company.stand_in("approver", "lab", 0, 1)
    company.stand_in("approver", "lab", 2, 3)
    company.propose()
    company.approve("approver")
    fake_clock.advance(2 * HOUR)
    assert company.counted() == []


def test_a_worker_gives_the_seat_back_when_a_stand_in_ends(fake_clock, company):
    company.stand_in("approver", "lab", 0, 1)
    company.propose("lab")
    company.approve("approver")
    assert company.refusal("lab") == "already_approved"
    fake_clock.advance(HOUR)
    assert (company.effects(), company.asked()) == (0, {"lab", "both"})


def test_one_seat_does_not_count_twice_through_a_stand_in(company):
    company.stand_in("approver", "both", 0, 1)
    company.propose()
    company.approve("both")
    assert company.refusal("approver") == "already_approved"


@pytest.mark.parametrize(
    ("change", "counted"),
    [
        (("fallback_seconds = 3600", "fallback_seconds = 60"), ["it", "cfo"]),
        (('"Owners"', '"Budget"'), ["it", "cfo"]),
        (('"Finance"', '"CFO"'), ["it"]),
        (('name = "Owners"', 'name = "Owners"\nquorum = 2'), ["it"]),
        (('name = "Owners"', 'name = "Owners"\nwhen = "false"'), ["cfo"]),
    ],
)
def test_approvals_survive_a_new_policy_as_far_as_they_fit_its_stages(company, change, counted):
    company.propose("it")
    company.approve("it", "cfo")
    company.gateway.activate(POLICY.replace(*change))
    assert company.counted() == counted


@pytest.mark.parametrize(
    ("payee", "gone", "lacking"),
    [
        ("it+nobody", [], 'the group nobody in the stage "Owners"'),
        ("lab", ["lab", "cfo", "board"], 'the group cfo in the stage "Finance"'),
        ("lab", ["lab", "cfo"], None),
        ("it+lab", ["it", "it2", "lab", "board"], None),
    ],
)
def test_a_plan_says_if_nobody_left_can_finish_it(company, payee, gone, lacking):
    for name in gone:
        people.set_active(company.people[name], False, actor="test")
    company.propose(payee)
    _, found, rest = company.plan.detail.partition("nobody can finish it")
    assert lacking in rest if lacking else not found


def test_a_rule_that_errs_denies_the_plan(company):
    company.gateway.activate(POLICY.replace("arguments.payee", "facts.centre"))
    company.propose()
    assert (company.plan.status, company.plan.reason) == ("denied", "rule_failed")
    assert company.plan.detail.startswith('The rule "Orders" cannot decide it: in the stage')


def test_the_subject_and_nobody_else_confirms(company):
    company.gateway.activate(CONFIRM)
    company.stand_in("lab", "approver", 0, 1)
    company.propose()
    assert (company.asked(), company.effects()) == ({"buyer"}, 0)
    assert company.refusal("approver") == "not_the_subject"
    company.approve("buyer")
    assert company.effects() == 1


def test_a_confirmation_does_not_pass_a_cap(company):
    cap = 'name = "All"\nper = "all"\ncurrency = "EUR"\ntotal_minor = 1\nwindow_seconds = 60'
    company.gateway.activate(f'{CONFIRM}[[cap]]\nthen = "ask"\n{cap}')
    company.regroup("buyer")
    company.propose()
    company.approve("buyer")
    assert (company.refusal("buyer"), company.effects()) == ("already_approved", 0)
    company.approve("approver")
    assert company.effects() == 1


def test_a_subjects_own_amendment_needs_somebody_else_too(company):
    company.gateway.activate(CONFIRM)
    company.propose()
    arguments = {"payee": "it", "amount_minor": 5}
    company.id = amendments.amend(
        company.id, company.people["buyer"], company.plan.digest, arguments
    ).id
    company.approve("buyer")
    assert admit.admit(company.id).code == "approval_missing"
    company.approve("approver")
    assert company.effects() == 1


def deactivate_unnoticed_and_reactivate(company):
    User.objects.filter(username="it").update(is_active=False)
    people.set_active(company.people["it"], True, actor="test")


def leave_unnoticed_and_return(company):
    company.people["it"].groups.remove(Group.objects.get(name="it"))
    company.regroup("it", "it")


@pytest.mark.parametrize("lose", [deactivate_unnoticed_and_reactivate, leave_unnoticed_and_return])
def test_a_loss_that_no_review_has_marked_is_not_undone_by_the_next_change(company, lose):
    """A host project's own pages mark nothing, and neither did the first release."""
    company.propose("it")
    company.approve("it", "cfo")
    lose(company)
    assert (company.counted(), company.effects()) == ([], 0)


def test_the_upgrade_has_a_half_approved_plan_reviewed(company):
    company.propose()
    company.approve("it")
    User.objects.filter(username="it").update(is_active=False)
    Turn.objects.all().delete()
    UPGRADE.give_turns(apps, None)
    company.gateway.work()
    assert company.plan.approvals.get().why_void == "it lost the authority to approve this plan."


def test_a_copy_of_an_approval_does_not_count_again(company):
    """The guard counts rows that may be forged, and a signature is as valid on a copy."""
    company.propose("it")
    company.approve("it")
    plan, now = company.plan, seam.now()
    given, twin = plan.approvals.get(), plan.approvals.get()
    twin.id += 1
    route = Route(Rule("Two", Then.ASK), (Stage("Owners", ("it",), quorum=2),))
    seats = approvers.roster(route.stages, plan.subject_id, now)
    followed = chain.follow(plan, route, [given, twin], seats, (), {}, now)
    assert (followed.approvals, followed.ready_at) == ([given], None)


@pytest.mark.parametrize("role", [Role.OPERATOR, Role.ADMIN])
def test_a_rule_may_name_a_roles_group_as_it_could_in_the_first_release(company, role):
    company.gateway.activate(f'[[rule]]\nname = "All"\nthen = "ask"\ngroup = "{role.group_name}"')
    company.regroup("it", roles=[Role.APPROVER, role])
    company.regroup("lab", roles=[role])
    company.propose()
    assert company.asked() == {"it"}
    company.approve("it")
    assert (company.effects(), first_problem()) == (1, None)
