import base64
import html
import logging
import re
import shlex
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, unquote_plus, urlencode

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
from effects.testing.loopback import Reply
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


def test_reactivation_brings_back_no_session(provider, client):
    sign_in(client, "?again=1")
    for active in (False, True):
        people.set_active(people.find("controller"), active, actor="test")
    assert not signed_in(client)

    provider.claims["auth_time"] = 1
    sign_in(client)
    assert client.post("/accounts/passkeys/", {"name": "Laptop"}).status_code == 409


def test_linking_another_identity_signs_the_former_out(provider, client, run_command):
    sign_in(client)
    run_command("person", "link", "controller", "auth0|123")
    assert not signed_in(client)


@pytest.mark.parametrize("claim", ["iat", "nbf"])
def test_the_providers_clock_may_be_a_little_ahead(provider, client, claim):
    provider.claims[claim] = int(time.time()) + 3600
    assert "this server's clock" in html.unescape(sign_in(client).text)
    assert not signed_in(client)
    provider.claims[claim] = int(time.time()) + 45
    assert (sign_in(client).status_code, signed_in(client)) == (302, True)


def test_a_token_for_several_audiences_must_have_been_issued_to_us(provider, client):
    provider.claims |= {"aud": ["another", "counterfoil"], "azp": "counterfoil"}
    assert (sign_in(client).status_code, signed_in(client)) == (302, True)


@pytest.mark.parametrize("listed", [[], ["client_secret_basic", "client_secret_post"]])
@pytest.mark.parametrize("demanded", ["post", "basic", "basic, not decoded"])
def test_the_secret_is_presented_as_the_provider_demands(
    provider, client, settings, listed, demanded
):
    secret = "a+b/c%41 d="
    settings.COUNTERFOIL_OIDC = replace(settings.COUNTERFOIL_OIDC, client_secret=secret)
    exchange = provider._token

    def demanding(request):
        header = request.headers.get("Authorization", "").removeprefix("Basic ")
        in_header = base64.b64decode(header).decode().removeprefix("counterfoil:")
        form = dict(parse_qsl(request.body.decode()))
        given = {
            "post": form.get("client_secret"),
            "basic": unquote_plus(in_header),
            "basic, not decoded": in_header,
        }
        if given[demanded] != secret:
            return Reply.of(400 if demanded == "post" else 401, {"error": "invalid_client"})
        return exchange(replace(request, body=urlencode(form | {"client_secret": SECRET}).encode()))

    provider._token = demanding
    provider.discovery = {"token_endpoint_auth_methods_supported": listed}
    assert (sign_in(client).status_code, signed_in(client)) == (302, True)


@pytest.mark.parametrize(
    "sign", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}], ids=str
)
def test_groups_that_were_left_out_are_not_read_as_none(provider, client, caplog, sign):
    sign_in(Client())
    provider.claims |= {"groups": None, **sign}
    assert "left out your groups" in sign_in(client).text
    assert "left out your groups" in caplog.text
    assert (signed_in(client), membership()) == (False, ([Role.APPROVER], ["finance"]))


@pytest.mark.parametrize("source", ["claims", "userinfo"])
@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["Finance"]}}),
        ("resource_access.a.b.roles", {"resource_access": {"a": 1, "a.b": {"roles": ["Finance"]}}}),
        ("https://example.com/groups", {"https://example.com/groups": ["Finance"]}),
        ("roles", {"roles": ["Finance"], "hasgroups": True, "_claim_names": {"groups": "src1"}}),
    ],
)
def test_the_groups_may_be_in_any_claim(provider, client, settings, source, name, claims):
    settings.COUNTERFOIL_OIDC = replace(settings.COUNTERFOIL_OIDC, groups_claim=name)
    provider.claims["groups"] = ["Platform"]
    getattr(provider, source).update(claims)
    assert (sign_in(client).status_code, membership()) == (302, ([Role.APPROVER], ["finance"]))


def test_a_name_that_cannot_be_a_username_is_told_the_way_in(provider, client):
    provider.claims["preferred_username"] = "Two Words"
    assert "to link your company identity, 1001" in sign_in(client).text


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("name", ["sean.o'brien@example.com", "auth0|123"])
def test_a_providers_name_works_wherever_a_person_is_named(
    provider, client, gateway, run_command, name
):
    provider.claims |= {"sub": name, "preferred_username": None, "groups": ["Finance", "Platform"]}
    sign_in(client)
    person, plan = people.find(name), gateway.propose("order-17")
    client.post(plan.url, {"digest": plan.digest, "decision": "approve"})
    gateway.work()
    assert gateway.status(plan) == "applied"

    run_command("agent", "add", "theirs", "--for", name)
    for path_ in (plan.url, "/people/", f"/people/{person.pk}/", "/agents/theirs/"):
        main = client.get(path_).text.partition("<main")[2]
        assert html.escape(name) in main
    assert history.of_person(name).count() == 3

    password = run_command("person", "password", name)[0].strip()
    people.set_membership(person, roles=[Role.AUDITOR, Role.ADMIN], groups=[], actor="test")
    client.post("/accounts/login/", {"username": name, "password": password})
    assert plan.operation_id in client.get("/audit/", {"person": name}).text
    assert plan.operation_id not in client.get("/audit/", {"person": name[:-1]}).text
    run_command("person", "reset-passkeys", name)
    assert name in run_command("person", "list")[0]
    run_command("audit", "verify")


@pytest.mark.parametrize(
    "claims",
    [
        {"aud": "another"},
        {"aud": ["counterfoil", "another"]},
        {"aud": ["counterfoil", "another"], "azp": "another"},
        {"aud": ["one", "another"], "azp": "counterfoil"},
        {"aud": None},
        {"azp": "another"},
        {"iss": "https://other.example.com"},
        {"iss": None},
        {"exp": 1},
        {"exp": None},
        {"nonce": "another"},
        {"sub": None},
        {"sub": ""},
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
