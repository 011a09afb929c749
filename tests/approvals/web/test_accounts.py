import pytest

from tests.effects.web.people import PASSWORD, person

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.effects.web.urls")]


def sign_in(client, username, password=PASSWORD, **fields):
    return client.post("/accounts/login/", {"username": username, "password": password, **fields})


@pytest.mark.parametrize(
    ("role", "asked_for", "lands_on"),
    [
        ("approver", "", "/"),
        ("auditor", "", "/audit/"),
        ("auditor", "/", "/audit/"),
        ("auditor", "/sample/?q=1", "/sample/?q=1"),
        ("auditor", "https://example.com/", "/audit/"),
    ],
)
def test_signing_in_leads_to_a_page_for_that_person(client, role, asked_for, lands_on):
    person(role)
    assert sign_in(client, role, next=asked_for)["Location"] == lands_on


def test_repeated_wrong_passwords_lock_out_and_say_for_how_long(client, settings):
    person("approver")
    assert "do not match" in sign_in(client, "approver", "wrong").text
    for _ in range(settings.AXES_FAILURE_LIMIT):
        sign_in(client, "approver", "wrong")
    response = sign_in(client, "approver")
    assert response.status_code == 429
    assert "Wait 15 min" in response.text


def test_only_a_post_signs_out(client):
    client.force_login(person("approver"))
    assert client.get("/accounts/logout/").status_code == 405
    assert client.get("/").status_code == 200
    assert client.post("/accounts/logout/")["Location"] == "/accounts/login/"
    assert client.get("/").status_code == 302


def test_a_changed_password_keeps_this_browser_signed_in(client):
    user = person("approver")
    client.force_login(user)
    new = "another long password"
    fields = {"old_password": PASSWORD, "new_password1": new, "new_password2": new}
    assert "Password changed" in client.post("/accounts/password/", fields, follow=True).text
    user.refresh_from_db()
    assert user.check_password(new)
