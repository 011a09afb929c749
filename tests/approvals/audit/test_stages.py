"""Each forgery here has rows and events that agree, so only the auditor's own count finds it."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.urls import reverse

from approvals.administration import people, stand_ins
from approvals.audit import verification
from approvals.audit.report import Evidence
from approvals.authority import business_keys
from approvals.lifecycle import amendments
from approvals.models import Approval, Permit, Plan, PolicyRevision, StandIn
from effects import canonical, events, seam
from effects.web.roles import Role
from tests.approvals.audit.scenes import (
    export,
    first_problem,
    problems,
    records_of,
    rewrite,
    setting,
    signed_again,
    sql,
    tampering,
    verify_bundle,
)
from tests.fixtures.passkeys import enrol

pytestmark = pytest.mark.django_db(transaction=True)

ONE = "operation:bot/one"
STAGED = """
[[rule]]
name = "Own"
when = 'amount_minor <= 100'
then = "confirm"

[[rule]]
name = "Large"
when = 'facts.payee_name == "Example Metals" && payee == "SUP-42" && subject == "buyer"'
then = "ask"
private = true

[[rule.stage]]
name = "Owners"
groups = '["plant", "office"]'

[[rule.stage]]
name = "Finance"
group = "cfo"
fallback_group = "board"
fallback_seconds = 600
"""
CAP = """
[[cap]]
name = "Daily"
then = "ask"
per = "all"
currency = "EUR"
total_minor = 50
window_seconds = 86400
"""
GROUPS = {"pia": ["plant"], "oli": ["office", "cfo"], "fay": ["cfo"], "bo": ["board"]}


class Company:
    def __init__(self, gateway, clock):
        self.gateway, self.clock = gateway, clock
        for name, groups in GROUPS.items():
            gateway.person(name, Role.APPROVER, groups=groups)
        gateway.activate(STAGED)
        clock.advance(1)

    def approve(self, *names, amount_minor=1000):
        plan = self.gateway.propose(amount_minor=amount_minor)
        for name in names:
            self.clock.advance(10)
            self.gateway.approve(plan, people.find(name))
        self.clock.advance(10)
        return plan

    def send(self, *names, **terms):
        self.approve(*names, **terms)
        self.gateway.work()
        self.clock.advance(10)
        assert (len(self.gateway.transfer.effects), first_problem()) == (1, None)


@pytest.fixture
def company(gateway, fake_clock):
    return Company(gateway, fake_clock)


def forge(name, *, person=None, at=None, **columns):
    """Change someone's approval, in its row and in its event. None leaves a key out."""

    def change(bodies):
        for body in bodies:
            if (body["type"], body["actor"]) == ("approval_given", name):
                data = body["data"] | columns
                body["data"] = {key: value for key, value in data.items() if value is not None}
                body.update(actor=person or name, at=events.timestamp(at) if at else body["at"])

    row = {key: value for key, value in columns.items() if key != "role"}
    row |= {"stage": ""} if row.get("stage", "") is None else {}
    row |= {"person": people.find(person), "seat": people.find(person)} if person else {}
    with tampering():
        rewrite(ONE, change)
        Approval.objects.filter(person__username=name).update(
            **row, **({"created_at": at} if at else {})
        )


def leave_out(*names):
    dropped = Approval.objects.filter(person__username__in=names)
    kept = sorted({*Permit.objects.get().approval_ids} - {each.id for each in dropped})
    with tampering():
        rewrite(ONE, setting("admitted", approvals=kept))
        Permit.objects.update(approval_ids=kept)
        dropped.update(consumed_at=None)


def forge_policy(text):
    number, digest = PolicyRevision.objects.count(), canonical.digest(text)
    with tampering():
        rewrite("policy", lambda bodies: bodies[-1]["data"].update(digest=digest))
        PolicyRevision.objects.filter(number=number).update(text=text, digest=digest)


def backdate_people(count, name):
    """Move the last events of `people` to just after this person approved."""
    given_at = Approval.objects.get(person__username=name).created_at
    times = [given_at + timedelta(seconds=n + 1) for n in range(count)]

    def change(bodies):
        for body, at in zip(bodies[-count:], times, strict=True):
            body["at"] = events.timestamp(at)

    with tampering():
        rewrite("people", change)
    return times


def test_a_chain_is_proved_offline(company):
    company.send("pia", "oli", "fay")
    report = verify_bundle(export(operation="bot/one"))
    assert any(each.startswith("For 3 approvals that a permit used") for each in report.proved)
    assert not any("roles and groups" in each for each in report.not_proved)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE approvals_approval SET stage = 'Finance'", "Its stage is"),
        ("""UPDATE approvals_approval SET "groups" = '["cfo"]'""", "Its groups is"),
        ('UPDATE approvals_approval SET "groups" = NULL', "Its groups is"),
        ("UPDATE approvals_approval SET why_void = NULL", "Its why_void is"),
        ("UPDATE approvals_plan SET private = false", "Its private is"),
        ("UPDATE approvals_plan SET stage = 'Finance'", "Its stage is"),
        ("UPDATE approvals_plan SET fallback_group = 'board'", "Its fallback_group is"),
    ],
)
def test_a_column_that_disagrees_with_the_events_is_found(company, statement, words):
    company.approve("pia")
    people.set_active(people.find("pia"), False, actor="test")
    assert first_problem() is None
    with tampering():
        sql(statement)
    assert words in first_problem()


def test_a_bundle_cannot_hide_a_column_by_leaving_it_out(company):
    company.approve("pia")
    records = records_of(export())
    del next(each for each in records if each.get("name") == ONE)["plans"][0]["private"]
    assert "Its private is false" in problems(verify_bundle(signed_again(records)))[0]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("fay", 'The stage "Finance" needs 1 of the approvers in cfo, and it had 0.'),
        ("pia", 'The stage "Owners" needs 1 of the approvers in plant, and it had 0.'),
    ],
)
def test_a_skipped_stage_or_group_is_found(company, name, words):
    company.send("pia", "oli", "fay")
    leave_out(name)
    assert first_problem() == f"{ONE}, permit: {words}"


def test_stages_out_of_order_are_found(company):
    company.send("pia", "oli", "fay")

    def swap(bodies):
        given = [each for each in bodies if each["type"] == "approval_given"]
        bodies.remove(given[2])
        bodies.insert(bodies.index(given[1]), given[2])

    with tampering():
        rewrite(ONE, swap)
    assert "given before the stage before its own was met" in first_problem()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("forgery", "words"),
    [
        ({"person": "bo"}, "By the history, bo was not in the group cfo"),
        ({"person": "nobody"}, "By the history, nobody was not an approver"),
        ({"groups": ["plant"]}, "in none of the groups of its stage"),
        ({"person": "bo", "groups": ["board"]}, "given before board could decide"),
        ({"stage": "Other"}, 'The rule "Large" does not have its stage'),
        ({"role": "admin"}, 'Its role is "admin", but its stage asks for "approver"'),
        ({"role": None, "groups": None}, "only some of a role, groups and a stage"),
    ],
)
def test_an_approval_by_someone_who_could_not_give_it_is_found(company, forgery, words):
    company.gateway.person("nobody", groups=["cfo"])
    company.send("pia", "oli", "fay")
    forge("fay", **forgery)
    assert words in first_problem()


def test_one_person_in_two_stages_is_found(company):
    company.send("pia", "oli", "fay")
    records = records_of(export())
    with tampering():  # The database itself refuses a second such row, so the bundle must lie.
        rewrite(ONE, lambda bodies: [b.update(actor="oli") for b in bodies if b["actor"] == "fay"])
    forged = next(each for each in records_of(export()) if each.get("name") == ONE)
    forged["approvals"][2].update(person="oli", seat="oli")
    records = [forged if each.get("name") == ONE else each for each in records]
    assert "The permit counts oli twice" in problems(verify_bundle(signed_again(records)))[0]


def test_a_fallback_counts_from_when_its_stage_opened_and_not_a_moment_sooner(company):
    company.approve("pia", "oli")
    company.clock.advance(580)
    company.send("bo")
    forge("bo", at=Approval.objects.last().created_at - timedelta(microseconds=1))
    assert "given before board could decide" in first_problem()


def deactivate_and_reactivate(person):
    for active in (False, True):
        people.set_active(person, active, actor="test")


def leave_and_rejoin(person):
    for groups in ([], ["plant"]):
        people.set_membership(person, roles=[Role.APPROVER], groups=groups, actor="test")


@pytest.mark.parametrize(
    ("absence", "words"),
    [(deactivate_and_reactivate, "not active"), (leave_and_rejoin, "not in the group plant")],
)
def test_an_approval_that_was_revived_after_a_break_is_found(company, absence, words):
    company.send("pia", "oli", "fay")
    absence(people.find("pia"))
    assert first_problem() is None
    backdate_people(2, "pia")
    assert words in first_problem()


def test_a_break_is_found_even_if_the_bundle_tells_of_it_last(company):
    company.send("pia", "oli", "fay")
    leave_and_rejoin(people.find("pia"))
    backdate_people(2, "pia")
    records = records_of(export())
    early = next(each for each in records if each.get("name") == "people")
    late = early | {"events": early["events"][-2:]}
    del early["events"][-2:]
    (found,) = problems(verify_bundle(signed_again([*records, late])))
    assert "pia as in the group plant, which was used afterwards" in found


def test_an_approval_is_not_kept_alive_by_naming_its_stand_in_again(company):
    deputy, fay = company.gateway.person("deputy"), people.find("fay")
    tomorrow = seam.now() + timedelta(days=1)
    first = stand_ins.add(deputy, fay, seam.now(), tomorrow, actor="test")
    company.send("pia", "oli", "deputy")
    stand_ins.cancel(first, actor="test")
    stand_ins.add(deputy, fay, seam.now(), tomorrow, actor="test")
    ended, named = backdate_people(2, "deputy")
    with tampering():
        rewrite("people", lambda b: b[-1]["data"].update(starts_at=events.timestamp(named)))
        StandIn.objects.filter(id=first.id).update(cancelled_at=ended)
        StandIn.objects.exclude(id=first.id).update(starts_at=named)
    assert "deputy was not standing in for fay" in first_problem()


def test_void_approvals_verify_unless_one_is_used(company):
    company.approve("pia", "oli", "fay")
    leave_and_rejoin(people.find("pia"))
    company.send("pia", "fay")
    void = Approval.objects.exclude(why_void=None).order_by("id")
    assert [each.person.username for each in void] == ["pia", "fay"]
    used = [void[0].id, *Permit.objects.get().approval_ids]
    with tampering():
        rewrite(ONE, setting("admitted", approvals=used))
        Permit.objects.update(approval_ids=used)
    records = records_of(export())
    rows = next(each for each in records if each.get("name") == ONE)["approvals"]
    rows[0]["consumed_at"] = rows[-1]["consumed_at"]  # The database itself would refuse that.
    assert "It was used, although it is void" in problems(verify_bundle(signed_again(records)))[0]


def test_a_group_that_was_left_and_rejoined_before_a_policy_asked_for_it_verifies(company):
    company.approve("pia", "oli")
    for groups in (["office"], ["office", "cfo"]):
        company.clock.advance(10)
        people.set_membership(people.find("oli"), roles=[Role.APPROVER], groups=groups, actor="t")
    company.clock.advance(10)
    company.gateway.activate(STAGED.replace('"office"', '"cfo"'))
    company.send("fay")
    counts = verify_bundle(export()).counts
    assert (counts[Evidence.PROVED], counts[Evidence.EARLIER_BREAK]) == (2, 1)


def test_an_approval_from_before_the_policy_had_stages_verifies_in_the_first(company):
    company.gateway.activate('[[rule]]\nname = "Any"\nthen = "ask"\nquorum = 3')
    company.approve("pia")
    company.gateway.activate(STAGED)
    company.send("oli", "fay")


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ('facts.payee_name == "Other"', "denies the plan."),
        ('facts.missing == "Other"', 'denies the plan. The rule "Large" cannot decide it'),
    ],
)
def test_the_rules_condition_is_worked_out_again(company, condition, words):
    company.send("pia", "oli", "fay")
    forge_policy(STAGED.replace('facts.payee_name == "Example Metals"', condition))
    assert words in first_problem()


def test_a_confirmation_by_anyone_but_the_subject_is_found(company):
    company.send("buyer", amount_minor=100)
    forge("buyer", person="fay")
    assert "not by the plan's subject in person" in first_problem()


@pytest.mark.parametrize("hidden", [{"reason": "approval_revoked"}, {"quorum": 1}])
def test_a_confirmation_in_place_of_an_approval_is_found(company, hidden):
    company.gateway.activate(STAGED + CAP)
    company.send("buyer", "pia", "oli", "fay", amount_minor=100)
    leave_out("pia", "oli", "fay")
    with tampering():
        rewrite(ONE, setting("awaiting_approval", **hidden))
        if "quorum" in hidden:
            rewrite(ONE, setting("approved", **hidden))
            Plan.objects.update(**hidden)
    assert 'The stage "Owners" needs 1' in first_problem()


def test_a_confirmation_alone_of_a_repeat_under_an_earlier_business_key_is_found(company):
    company.send("buyer", amount_minor=100)
    with tampering():
        rewrite(ONE, setting("awaiting_approval", reason=business_keys.ESCALATION))
    assert 'the policy gives "Large"' in first_problem()


def test_a_subject_may_confirm_their_own_amendment(company):
    gateway, plan = company.gateway, company.approve(amount_minor=100)
    for amount_minor in (99, 98):
        arguments = {"payee": "SUP-42", "amount_minor": amount_minor}
        plan = amendments.amend(plan.id, gateway.subject, plan.digest, arguments)
    for name in ("buyer", "pia", "oli", "fay"):
        gateway.approve(plan, people.find(name))
    company.send(amount_minor=100)


def test_a_signature_covers_its_stage(company):
    plan = company.approve("pia", "oli")
    enrol(people.find("fay")).approve(plan)
    company.send()
    forge("fay", stage="Owners")
    assert first_problem().endswith("for something else: its stage differs.")


def test_an_older_approval_is_not_proved(company):
    company.gateway.activate('[[rule]]\nname = "Any"\nthen = "ask"\ngroup = "cfo"')
    company.send("fay")
    forge("fay", role=None, groups=None, stage=None)
    report = verify_bundle(export())
    assert any("older approvals (1)" in each for each in report.not_proved)
    assert not any("history of people" in each for each in report.proved)


def test_a_host_projects_own_user_is_not_proved(company):
    names = ["cfo", Role.APPROVER.group_name]
    User.objects.create(username="host").groups.set(Group.objects.filter(name__in=names))
    company.send("pia", "oli", "host")
    report = verification.of_database()
    assert any("some approvals (1)" in each for each in report.not_proved)
    assert any(each.startswith("For 2 approvals that") for each in report.proved)


def test_the_record_and_the_csv_show_each_approvals_stage_role_and_groups(company, client_of):
    company.approve("pia")
    leave_and_rejoin(people.find("pia"))
    company.send("pia", "oli", "fay")
    auditor = client_of(company.gateway.person("auditor", Role.AUDITOR))

    page = auditor.get(reverse("approvals:audit_story", args=["bot", "one"])).text
    for words in ("Owners", "Approver in cfo, office", "Void: pia lost the authority to approve"):
        assert words in page
    assert (
        '"Owners: pia (approver in plant). Void: pia lost the authority to approve this plan. | '
        "Owners: pia (approver in plant). Used for the permit | "
        "Owners: oli (approver in cfo, office). Used for the permit | "
        'Finance: fay (approver in cfo). Used for the permit"'
    ) in auditor.get("/audit/plans.csv").getvalue().decode()
