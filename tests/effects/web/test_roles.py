import pytest
from django.contrib.auth.models import AnonymousUser
from django.urls import resolve

from effects.web import navigation
from effects.web.roles import Role, has_role, roles_of
from tests.effects.web.people import person

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.effects.web.urls")]


def test_roles_come_from_groups_in_one_query(django_assert_num_queries):
    user = person("approver", "auditor", "something else")
    with django_assert_num_queries(1):
        assert roles_of(user) == {Role.APPROVER, Role.AUDITOR}
        assert has_role(user, Role.ADMIN, Role.AUDITOR)
        assert not has_role(user, Role.ADMIN)


def test_a_superuser_approves_only_if_given_that_role():
    assert roles_of(person(is_superuser=True)) == set(Role) - {Role.APPROVER}
    assert roles_of(person("approver", is_superuser=True)) == set(Role)


def test_inactive_and_anonymous_people_hold_no_role():
    assert roles_of(person("approver", is_superuser=True, is_active=False)) == set()
    assert roles_of(AnonymousUser()) == set()


def test_a_stranger_is_sent_to_sign_in_and_back(client):
    assert client.get("/audit/?q=1")["Location"] == "/accounts/login/?next=/audit/%3Fq%3D1"


def test_the_wrong_role_is_told_which_role_it_takes(client):
    client.force_login(person("approver"))
    response = client.get("/audit/")
    assert response.status_code == 403
    assert "It needs the auditor or admin role" in response.text


def test_any_one_of_the_roles_gets_a_page_that_is_never_cached(client):
    client.force_login(person("admin"))
    response = client.get("/audit/")
    assert response.status_code == 200
    assert "no-store" in response["Cache-Control"]


def test_each_view_records_who_may_open_it():
    assert resolve("/audit/").func.required_roles == (Role.AUDITOR, Role.ADMIN)
    assert resolve("/sample/").func.required_roles == ()
    assert resolve("/accounts/login/").func.required_roles is None


def test_navigation_holds_the_pages_that_exist_and_that_the_role_may_open():
    def labels(user):
        return [link.label for link in navigation.links(user)]

    assert labels(person("approver", "auditor", "operator")) == ["Inbox", "Audit"]
    assert labels(person("auditor")) == ["Audit"]
    assert labels(AnonymousUser()) == []


@pytest.mark.urls("approvals.site.urls")
def test_only_staff_see_the_link_to_django_admin():
    link = navigation.Link("Django admin", "/admin/")
    assert link in navigation.links(person(is_staff=True), "account")
    assert link not in navigation.links(person("admin"), "account")


def test_only_the_open_page_is_marked_as_current(client):
    client.force_login(person("approver", "auditor"))
    assert 'aria-current="page">Audit' in client.get("/audit/").text
    assert 'aria-current="page">Inbox' in client.get("/").text
    assert "aria-current" not in client.get("/sample/").text


@pytest.mark.urls("approvals.site.urls")
def test_an_auditor_has_a_link_to_the_desk_and_starts_on_the_audit():
    auditor = person("auditor")
    assert navigation.Link("Desk", "/desk/") in navigation.links(auditor)
    assert navigation.home_url(auditor) == "/audit/"
    assert navigation.home_url(person("auditor", "operator")) == "/desk/"
