import html
import logging
import re
import shlex
from pathlib import Path

import httpx
import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from django.urls import include, path

from approvals import history
from approvals.administration import people
from approvals.models import Nonce
from approvals.site import urls
from approvals.site.company import configuration
from effects.web.roles import Role
from tests.fixtures.company import SECRET, new_key

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]

urlpatterns = [path("", include("approvals.site.company.urls")), *urls.urlpatterns]


@pytest.fixture
def provider(identity_provider, settings, monkeypatch):
    for name, value in identity_provider.environment.items():
        monkeypatch.setenv(name, value)
    settings.COUNTERFOIL_OIDC = configuration.read()
    backend = "approvals.site.company.backend.Backend"
    settings.AUTHENTICATION_BACKENDS = [*settings.AUTHENTICATION_BACKENDS, backend]
    return identity_provider


@pytest.fixture
def client():
    return Client(headers={"Host": "localhost:8000"})


def sign_in(client, query=""):
    departure = client.get(f"/accounts/company/{query}")
    if departure.status_code != 302:
        return departure
    return client.get(httpx.get(departure.url, trust_env=False).headers["Location"])


def signed_in(client):
    return client.get("/accounts/passkeys/").status_code == 200


def membership(name="controller"):
    entry = people.entry(people.find(name))
    return entry.roles, entry.groups


def test_a_first_sign_in_adds_the_person_with_mapped_roles_and_groups(provider, client):
    provider.claims |= {"groups": ["Finance", "Unmapped"], "email": "controller@example.com"}
    assert sign_in(client, "?next=/overview/").url == "/overview/"
    person = people.find("controller")
    assert (signed_in(client), membership()) == (True, ([Role.APPROVER], ["finance"]))
    assert (person.email, person.has_usable_password()) == ("controller@example.com", False)


def test_each_sign_in_follows_the_groups_and_a_change_is_an_event(provider, client):
    sign_in(client)
    before = history.of_person("controller").count()
    sign_in(client)
    assert history.of_person("controller").count() == before

    provider.claims |= {"groups": "Platform", "preferred_username": "renamed"}
    sign_in(client)
    latest = history.of_person("controller").first()
    assert (latest.type, latest.actor) == ("membership_changed", "company sign-in")
    assert (membership(), User.objects.count()) == (([Role.OPERATOR, Role.ADMIN], []), 1)


def test_someone_in_no_mapped_group_is_not_added_or_loses_every_role(provider, client):
    provider.claims["groups"] = ["Unmapped"]
    assert (sign_in(client).status_code, User.objects.count()) == (403, 0)
    provider.claims["groups"] = ["Finance"]
    sign_in(Client())
    provider.claims["groups"] = []
    assert (sign_in(client).status_code, signed_in(client), membership()) == (403, False, ([], []))


def test_groups_may_come_from_the_user_information_of_the_same_subject(provider, client):
    provider.claims["groups"] = None
    provider.userinfo = {"groups": ["Finance"], "sub": "1002"}
    assert sign_in(client).status_code == 403
    del provider.userinfo["sub"]
    provider.discovery = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    assert (sign_in(client).status_code, membership()[0]) == (302, [Role.APPROVER])


def test_a_local_account_is_taken_over_only_by_an_admins_link(provider, client, run_command):
    local = people.add("Controller", email="controller@example.com", actor="test")
    refusal = sign_in(client)
    assert "link it to your company identity, 1001" in html.unescape(refusal.text)
    assert (signed_in(client), membership("Controller")) == (False, ([], []))

    run_command("person", "link", "Controller", "1001")
    sign_in(client)
    assert client.session["_auth_user_id"] == str(local.pk)


def test_the_same_e_mail_address_is_not_the_same_person(provider, client):
    local = people.add("admin", roles=[Role.ADMIN], email="admin@example.com", actor="test")
    provider.claims |= {"email": "admin@example.com", "email_verified": True}
    sign_in(client)
    assert client.session["_auth_user_id"] != str(local.pk)


def test_a_deactivated_person_is_signed_out_and_stays_out(provider, client):
    sign_in(client)
    people.set_active(people.find("controller"), False, actor="test")
    assert (signed_in(client), sign_in(client).status_code) == (False, 403)


@pytest.mark.parametrize(
    "claims",
    [
        {"aud": "another"},
        {"aud": ["counterfoil", "another"]},
        {"aud": None},
        {"azp": "another"},
        {"iss": "https://other.example.com"},
        {"iss": None},
        {"exp": 1},
        {"exp": None},
        {"nonce": "another"},
        {"sub": None},
        {"sub": "a\0"},
        {"preferred_username": ["controller"]},
        {"preferred_username": "<script>"},
    ],
    ids=str,
)
def test_an_unsound_token_signs_nobody_in(provider, client, claims):
    provider.claims |= claims
    assert (sign_in(client).status_code, signed_in(client), User.objects.count()) == (403, False, 0)


def test_a_token_signed_by_another_key_signs_nobody_in(provider, client):
    provider.signing_key = new_key()
    assert (sign_in(client).status_code, User.objects.count()) == (403, 0)


def test_a_provider_that_names_another_issuer_is_refused(provider, client):
    provider.discovery = {"issuer": f"{provider.url}/other"}
    assert sign_in(client).status_code == 403


@pytest.mark.parametrize("broken", ["/.well-known/openid-configuration", "/token", "/keys"])
def test_a_failing_provider_gives_a_page_and_leaks_no_secret(provider, client, caplog, broken):
    provider.broken = broken
    with caplog.at_level(logging.DEBUG):
        response = sign_in(client)
    assert response.status_code == 502
    assert SECRET not in response.text + caplog.text


def test_an_answer_is_good_only_in_the_browser_that_asked(provider, client):
    answer = httpx.get(Client().get("/accounts/company/").url, trust_env=False).headers["Location"]
    client.get("/accounts/company/")
    assert (client.get(answer).status_code, signed_in(client)) == (403, False)


def test_a_link_can_neither_sign_someone_out_nor_lead_elsewhere(provider, client):
    assert sign_in(client, "?next=https://other.example.com/").url == "/"
    assert client.get("/accounts/company/callback/?error=denied").status_code == 403
    assert signed_in(client)


def test_a_first_passkey_needs_a_sign_in_that_the_provider_calls_fresh(provider, client):
    def begin():
        return client.post("/accounts/passkeys/", {"name": "Laptop"}).status_code

    sign_in(client)
    assert begin() == 409
    provider.claims["auth_time"] = None
    sign_in(client, "?again=1")
    assert (begin(), Nonce.objects.count()) == (409, 0)
    del provider.claims["auth_time"]
    sign_in(client, "?again=1")
    assert begin() == 200


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CLIENT_ID", ""),
        ("ISSUER", "http://login.example.com"),
        ("ISSUER", "https://["),
        ("GROUPS", "Finance=approver"),
        ("GROUPS", "{}"),
        ("GROUPS", '{"Finance": ["approver"]}'),
        ("GROUPS", '{"Finance": {"role": ["approver"]}}'),
        ("GROUPS", '{"Finance": {"roles": "approver"}}'),
        ("GROUPS", '{"Finance": {"roles": ["boss"]}}'),
        ("GROUPS", '{"Finance": {"groups": ["counterfoil:admin"]}}'),
    ],
)
def test_a_bad_variable_is_named(provider, monkeypatch, name, value):
    monkeypatch.setenv(f"COUNTERFOIL_OIDC_{name}", value)
    with pytest.raises(ImproperlyConfigured, match=f"COUNTERFOIL_OIDC_{name}"):
        configuration.read()


def test_the_manuals_variables_are_read(monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/company-sign-in.md").read_text()
    for word in shlex.split(re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1]):
        if word != "export":
            monkeypatch.setenv(*word.split("=", 1))
    assert configuration.read().grants["Platform"].roles == {Role.ADMIN, Role.OPERATOR}
