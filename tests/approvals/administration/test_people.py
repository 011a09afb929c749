from datetime import timedelta
from functools import partial

import pytest
from django.contrib.auth.models import Group, Permission, User

from approvals import history
from approvals.administration import people, stand_ins
from effects import events, seam
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role
from tests.effects.web.people import PASSWORD
from tests.fixtures.gateway import POLICY
from tests.racing import race, refusals

pytestmark = pytest.mark.django_db


def set_email(person, actor):
    held = people.entry(person)
    people.set_membership(
        person, roles=held.roles, groups=held.groups, email="a@example.com", actor=actor
    )


CHANGES = {
    "password": lambda person, actor: people.set_password(person, PASSWORD + "2", actor=actor),
    "email": set_email,
    "roles": lambda person, actor: people.set_membership(person, roles=[], groups=[], actor=actor),
    "activity": lambda person, actor: people.set_active(person, False, actor=actor),
}


def admin(name="admin", password=PASSWORD):
    return people.add(name, roles=[Role.ADMIN], password=password, actor="test")


def code(change, *args, **kwargs):
    with pytest.raises(Refused) as refusal:
        change(*args, **kwargs)
    return refusal.value.code


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"name": "two words"}, "name: may hold only letters"),
        ({"name": "a\u202e"}, "invisible"),
        ({"groups": ["counterfoil:admin"]}, "no colon"),
        ({"groups": ["finance,legal"]}, "comma"),
        ({"email": "a@example.com\nBcc: b@example.com"}, "email"),
        ({"email": "nobody"}, "one address"),
        ({"password": "1234"}, "too short"),
        ({"password": PASSWORD + "\udcff"}, "broken character"),
    ],
)
def test_bad_input_adds_nobody(fields, words):
    with pytest.raises(InvalidInput, match=words):
        people.add(**{"name": "buyer", **fields}, actor="test")
    assert not User.objects.exists()
    assert not events.history("people").exists()


def test_a_name_is_taken_in_any_capitals():
    admin()
    assert code(admin, "Admin") == "name_taken"


def test_each_change_is_one_event_and_no_change_is_none():
    actor, person = admin(), admin("second")
    for change in ("email", "email", "roles", "roles", "password", "activity", "activity"):
        CHANGES[change](person, actor)
    told = [history.describe(event) for event in history.of_person("second")]
    assert [(each.title, each.actor) for each in told] == [
        ("Deactivated", "admin"),
        ("Password changed", "admin"),
        ("Roles and groups changed", "admin"),
        ("E-mail address changed", "admin"),
        ("Added", "test"),
    ]
    assert not person.is_staff


def test_a_history_holds_only_its_own_person():
    actor = admin()
    people.add("admin2", groups=['"person"', "admin"], actor=actor)
    assert history.of_person("admin").count() == 1


@pytest.mark.parametrize("change", ["roles", "activity"])
def test_the_last_admin_who_can_sign_in_stays(change):
    last = admin()
    admin("passwordless", None)
    assert code(CHANGES[change], last, last) == "last_admin"
    assert people.entry(people.find("admin")).roles == [Role.ADMIN]
    assert people.find("admin").is_active

    admin("successor")
    CHANGES[change](last, last)
    assert history.of_person("admin").count() == 2


@pytest.mark.django_db(transaction=True)
def test_of_two_admins_who_leave_at_once_one_stays():
    leavers = [admin(), admin("second")]
    results = race(*(partial(people.set_active, each, False, actor=each) for each in leavers))
    assert [refusal.code for refusal in refusals(results)] == ["last_admin"]
    assert User.objects.filter(is_active=True).count() == 1


@pytest.mark.parametrize("change", CHANGES)
def test_only_a_superuser_changes_a_superuser(change):
    root = User.objects.create_superuser("root", password=PASSWORD)
    assert code(CHANGES[change], root, admin()) == "superuser"
    CHANGES[change](root, User.objects.create_superuser("peer", password=PASSWORD))


def test_an_admin_gains_no_django_permission_through_a_group_or_its_member():
    group, actor = Group.objects.create(name="support"), admin()
    group.permissions.add(Permission.objects.get(codename="change_user"))
    member = people.add("member", groups=["support"], actor="test")
    join = {"roles": [Role.ADMIN], "groups": ["support"], "actor": actor}

    assert code(people.set_membership, actor, **join) == "superuser"
    assert code(CHANGES["password"], member, actor) == "superuser"
    assert code(CHANGES["email"], member, actor) == "superuser"
    assert people.entry(people.find("member")).groups == ["support"]


def test_an_admin_who_has_just_lost_the_role_changes_nothing():
    former, other = admin(), admin("second")
    CHANGES["roles"](people.find("admin"), other)
    assert code(CHANGES["password"], other, former) == "not_an_admin"


def test_what_belongs_to_a_host_project_is_left_alone():
    person = User.objects.create_user("editor", is_staff=True)
    person.groups.add(Group.objects.create(name="shop:editors"))
    people.set_membership(person, roles=[Role.APPROVER], groups=[], actor="test")
    assert people.find("editor").is_staff
    assert person.groups.filter(name="shop:editors").exists()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("change", ["roles", "activity"])
def test_a_plan_on_hold_waits_again_as_soon_as_its_approver_goes(gateway, change):
    gateway.activate(POLICY + "hold_seconds = 3600")
    plan = gateway.propose()
    gateway.approve(plan)
    CHANGES[change](gateway.approver, "test")
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("awaiting_approval", 0)


@pytest.mark.django_db(transaction=True)
def test_the_plans_of_a_deactivated_subject_are_denied(gateway):
    plan = gateway.propose()
    people.set_active(gateway.subject, False, actor="test")
    gateway.work()
    assert gateway.status(plan) == "denied"


def stand_in(person, absent, first=0, end=1, actor="test"):
    start, day = seam.now(), timedelta(days=1)
    return stand_ins.add(person, absent, start + first * day, start + end * day, actor=actor)


def test_a_stand_in_decides_only_between_the_dates(fake_clock, gateway):
    deputy = gateway.person("deputy")
    stand_in(deputy, gateway.approver, 1, 2)
    assert code(gateway.approve, gateway.propose("early"), deputy) == "not_an_approver"
    fake_clock.advance(86_400)
    approval = gateway.approve(gateway.propose("during"), deputy)
    assert (approval.person, approval.seat) == (deputy, gateway.approver)
    fake_clock.advance(86_400)
    assert code(gateway.approve, gateway.propose("late"), deputy) == "not_an_approver"


@pytest.mark.django_db(transaction=True)
def test_cancelling_a_stand_in_voids_their_approval_and_shows_in_both_histories(gateway):
    gateway.activate(POLICY + "hold_seconds = 3600")
    deputy, plan = gateway.person("deputy"), gateway.propose()
    named = stand_in(deputy, gateway.approver)
    gateway.approve(plan, deputy)

    assert [stand_ins.cancel(named, actor="test") for _ in range(2)] == [True, False]
    gateway.work()
    assert gateway.status(plan) == "awaiting_approval"
    for name in ("deputy", "approver"):
        types = [event.type for event in history.of_person(name)]
        assert types == ["stand_in_cancelled", "stand_in_named", "person_added"]


def test_a_stand_in_that_makes_no_sense_is_refused(fake_clock, gateway):
    deputy, approver = gateway.person("deputy"), gateway.approver
    for arguments in [(approver, approver), (deputy, approver, -2, -1), (deputy, approver, 0, 367)]:
        with pytest.raises(InvalidInput):
            stand_in(*arguments)
    assert code(stand_in, deputy, gateway.subject) == "not_an_approver"
    stand_in(deputy, approver, 0, 2)
    assert code(stand_in, deputy, approver, 1, 3) == "already_standing_in"
    stand_in(deputy, approver, 2, 3)


def test_an_admin_cannot_take_a_superusers_seat(gateway):
    User.objects.filter(username="approver").update(is_superuser=True)
    actor = admin()
    assert code(stand_in, actor, gateway.approver, actor=actor) == "superuser"
