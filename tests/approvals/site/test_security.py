import pytest
from django.contrib.auth.models import User

from approvals.site.security import client_address

pytestmark = pytest.mark.django_db

PASSWORD = "a long test password"


def sign_in(client, name, password, address):
    form = {"username": name, "password": password}
    return client.post("/accounts/login/", form, headers={"X-Forwarded-For": address}).status_code


@pytest.mark.parametrize("path", ["/accounts/login/", "/nowhere", "/static/admin/css/base.css"])
def test_every_response_forbids_inline_code_and_framing(client, path):
    response = client.head(path)

    policy = response["Content-Security-Policy"]
    assert {"script-src 'self'", "style-src 'self'"} <= set(policy.split("; "))
    assert "frame-ancestors 'none'" in policy
    assert response["X-Frame-Options"] == "DENY"


def test_another_host_name_is_refused(client):
    assert client.get("/healthz", headers={"Host": "other.example.com"}).status_code == 400


def test_failed_sign_ins_behind_a_proxy_lock_out_one_name_at_one_address(client, settings):
    settings.COUNTERFOIL_BEHIND_PROXY = True
    for name in ["approver", "operator"]:
        User.objects.create_user(name, password=PASSWORD)

    failures = [sign_in(client, "approver", "wrong", f"192.0.2.1:5012{n}") for n in range(5)]

    assert failures == [200, 200, 200, 200, 429]
    assert sign_in(client, "approver", PASSWORD, "192.0.2.1") == 429
    assert sign_in(client, "operator", PASSWORD, "192.0.2.1") == 302
    assert sign_in(client, "approver", PASSWORD, "192.0.2.2") == 302


@pytest.mark.parametrize(
    ("behind_proxy", "header", "expected"),
    [
        (False, "192.0.2.1", "127.0.0.1"),
        (True, "192.0.2.9, 192.0.2.1", "192.0.2.1"),
        (True, "192.0.2.9:80, 192.0.2.1:50123", "192.0.2.1"),
        (True, "2001:db8::1", "2001:db8::1"),
        (True, "[2001:db8::1]", "2001:db8::1"),
        (True, "[2001:db8::1]:443", "2001:db8::1"),
        (True, "2001:db8::1:50123", "2001:db8::1"),
        (True, "[fe80::1%eth0]:50123", "fe80::1"),
        (True, "unknown", "127.0.0.1"),
        (True, "unknown:50123", "127.0.0.1"),
    ],
)
def test_only_what_a_proxy_itself_wrote_is_believed(rf, settings, behind_proxy, header, expected):
    settings.COUNTERFOIL_BEHIND_PROXY = behind_proxy

    assert client_address(rf.get("/", headers={"X-Forwarded-For": header})) == expected


def test_the_admin_sends_strangers_to_the_one_sign_in_page(client):
    response = client.get("/admin/", follow=True)

    assert response.redirect_chain[-1] == ("/accounts/login/?next=/admin/", 302)


def test_the_admin_refuses_a_person_who_is_not_staff(client):
    client.force_login(User.objects.create_user("approver"))

    assert client.get("/admin/", follow=True).status_code == 403


def test_not_even_a_superuser_can_edit_people_in_the_admin(client):
    client.force_login(User.objects.create_superuser("admin"))

    assert client.get("/admin/").status_code == 200
    assert client.get("/admin/auth/user/").status_code == 404
    assert client.get("/admin/auth/group/").status_code == 404
    assert client.get("/admin/password_change/").url == "/accounts/password/"
