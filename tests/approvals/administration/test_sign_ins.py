import pytest
from django.contrib.auth.models import User
from django.test import Client

from approvals.administration import enrolments, people
from approvals.models import Nonce
from effects.web.roles import Role
from tests.approvals.web.test_people_and_agents import submit
from tests.effects.web.people import PASSWORD

pytestmark = pytest.mark.django_db


def browser_of(person):
    client = Client()
    client.force_login(person)
    return client


def is_signed_in(client):
    return client.get("/accounts/passkeys/").status_code == 200


def sign_in(name, password):
    return Client().post("/accounts/login/", {"username": name, "password": password}).status_code


def lock_out(name, settings):
    for _ in range(settings.AXES_FAILURE_LIMIT):
        sign_in(name, "wrong")
    assert sign_in(name, PASSWORD) == 429


@pytest.fixture
def leaver():
    return people.add("leaver", password=PASSWORD, actor="test")


@pytest.mark.parametrize("engine", ["db", "cached_db"])
def test_reactivation_brings_back_no_session_and_no_challenge(leaver, settings, engine):
    settings.SESSION_ENGINE = f"django.contrib.sessions.backends.{engine}"
    colleague = people.add("colleague", actor="test")
    browsers = [browser_of(each) for each in (leaver, leaver, colleague)]
    for each in (leaver, colleague):
        enrolments.begin_first(each, "Laptop", "password")

    people.set_active(leaver, False, actor="test")
    people.set_active(leaver, True, actor="test")
    assert [is_signed_in(each) for each in browsers] == [False, False, True]
    assert Nonce.objects.get().person == colleague
    assert sign_in("leaver", PASSWORD) == 302


@pytest.mark.parametrize("elsewhere", ["deactivated", "reactivated"])
def test_sessions_end_though_one_of_the_two_changes_was_made_elsewhere(leaver, elsewhere):
    browser = browser_of(leaver)
    for change, active in (("deactivated", False), ("reactivated", True)):
        if change == elsewhere:
            User.objects.update(is_active=active)
        else:
            people.set_active(leaver, active, actor="test")
    assert not is_signed_in(browser)


def test_an_admin_who_deactivates_themselves_is_signed_out(client, signed_in_admin):
    people.add("successor", roles=[Role.ADMIN], password=PASSWORD, actor="test")
    response = submit(client, f"/people/{signed_in_admin.pk}/deactivate/")
    assert "admin is deactivated" in client.get(response.url, follow=True).text
    assert not is_signed_in(client)


def test_a_new_password_lifts_that_persons_lock_out_alone(leaver, settings, run_command):
    people.add("colleague", password=PASSWORD, actor="test")
    for name in ("leaver", "colleague"):
        lock_out(name, settings)
    password = run_command("person", "password", "leaver")[0].strip()
    assert (sign_in("leaver", password), sign_in("colleague", PASSWORD)) == (302, 429)


def test_trying_to_sign_in_while_deactivated_leaves_no_lock_out(leaver, settings):
    people.set_active(leaver, False, actor="test")
    lock_out("leaver", settings)
    people.set_active(leaver, True, actor="test")
    assert sign_in("leaver", PASSWORD) == 302
