import html
import json
import re

import pytest
from django.urls import reverse

from approvals import history
from approvals.administration import enrolments, people
from approvals.models import Approval, Nonce
from effects.web.roles import Role
from tests.fixtures.passkeys import Authenticator, enrol

pytestmark = pytest.mark.django_db(transaction=True)

PAGE = "/accounts/passkeys/"
PASSWORD = "a long test password"


def words(response):
    return html.unescape(response.content.decode())


@pytest.fixture
def newcomer(gateway, visitor):
    people.set_password(gateway.approver, PASSWORD, actor="test")
    return visitor(gateway.approver)


def test_the_first_passkey_needs_the_password(gateway, newcomer):
    wrong = newcomer.post(PAGE, {"name": "Laptop", "password": "wrong"})
    assert (wrong.status_code, Nonce.objects.count()) == (422, 0)

    right = newcomer.post(PAGE, {"name": "Laptop", "password": PASSWORD})
    options = json.loads(html.unescape(re.search('data-options="(.*?)"', right.text)[1]))
    newcomer.post(f"{PAGE}create/", {"answer": Authenticator(None).create(options)})
    assert [each.name for each in enrolments.passkeys_of(gateway.approver)] == ["Laptop"]


def test_guesses_at_the_password_are_limited_as_at_sign_in(newcomer):
    guesses = ["wrong"] * 5 + [PASSWORD]
    answers = [newcomer.post(PAGE, {"name": "Laptop", "password": each}) for each in guesses]
    assert [each.status_code for each in answers] == [422, 422, 422, 422, 429, 429]
    assert not Nonce.objects.exists()


def test_a_session_alone_adds_and_removes_nothing(gateway, visitor):
    client = visitor(gateway.approver)
    assert "Ask an admin to set one" in words(client.get(PAGE))
    assert client.post(PAGE, {"name": "Laptop"}).status_code == 409
    passkey = enrol(gateway.approver).passkey
    assert client.post(PAGE, {"name": "Spare"}).status_code == 409
    assert client.post(f"{PAGE}{passkey.id}/remove/").status_code == 409
    assert (list(enrolments.passkeys_of(gateway.approver)), Nonce.objects.count()) == ([passkey], 0)


@pytest.mark.parametrize("path", ["rename/", "remove/", "remove/challenge/"])
def test_nobody_reaches_another_persons_passkey(gateway, device, visitor, path):
    response = visitor(gateway.subject).post(f"{PAGE}{device.passkey.id}/{path}", {"name": "Mine"})
    assert response.status_code == 404


def test_the_pages_say_why_another_host_name_will_not_do(gateway, device, visitor):
    client = visitor(gateway.approver)
    for path in (PAGE, gateway.propose().get_absolute_url()):
        response = client.get(path, headers={"Host": "127.0.0.1:8000"})
        assert "Passkeys work only at http://localhost:8000" in words(response)


def test_the_page_says_why_the_public_address_will_not_do(newcomer, settings):
    settings.COUNTERFOIL_URL = "http://127.0.0.1:8000"
    assert "refuse passkeys at an IP address" in words(newcomer.get(PAGE))


def test_only_a_post_makes_a_nonce(gateway, device, visitor):
    client, plan = visitor(gateway.approver), gateway.propose()
    client.get(plan.get_absolute_url())
    assert client.get(f"{plan.get_absolute_url()}challenge/").status_code == 405
    assert client.post(f"{plan.get_absolute_url()}challenge/").status_code == 409
    assert client.post("/plans/challenge/").status_code == 409
    assert not Nonce.objects.exists()


def test_the_plain_form_and_a_plain_batch_approve_nothing(gateway, device, visitor, paid):
    paid()
    client, plan = visitor(gateway.approver), gateway.propose()
    single = client.post(plan.get_absolute_url(), {"decision": "approve", "digest": plan.digest})
    several = client.post(
        "/plans/approve/", {"decision": "approve", "plan": f"{plan.id} {plan.digest}"}
    )
    for response in (single, several):
        assert response.status_code == 409
        assert "needs approvals signed with a passkey" in words(response)
    assert not Approval.objects.exists()


def test_an_approver_with_no_passkey_is_sent_to_add_one(gateway, device, visitor):
    client = visitor(gateway.person("other", Role.APPROVER))
    page = words(client.get(gateway.propose().get_absolute_url()))
    assert "Add a passkey" in page
    assert 'value="approve"' not in page
    assert 'value="decline"' in page


def test_an_admin_resets_the_passkeys_of_others_only(gateway, device, visitor):
    admin = gateway.person("admin", Role.ADMIN)
    enrol(admin)

    def reset(person, by):
        seen = history.position(history.of_person(person.username))
        url = reverse("approvals:person_passkeys", args=[person.pk])
        return visitor(by).post(url, {"seen": seen}).status_code, enrolments.is_first(person)

    assert reset(admin, by=gateway.approver) == (403, False)
    assert reset(admin, by=admin) == (409, False)
    assert reset(gateway.approver, by=admin) == (302, True)
