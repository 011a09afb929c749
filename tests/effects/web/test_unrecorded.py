"""A form that arrives after its session has ended, from a browser without JavaScript."""

import html
import re
from pathlib import Path

import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from effects.ledger import pauses
from effects.models import Pause
from tests.effects.web.people import person

pytestmark = pytest.mark.django_db

PASSWORD = "a passphrase for this test"
TYPED = "Half <a> thought"


def hidden(text):
    pairs = re.findall(r'type="hidden" name="(.+?)" value="(.*?)"', text)
    return {name: html.unescape(value) for name, value in pairs}


def tokens(page):
    return {name: hidden(page.text)[name] for name in ("csrfmiddlewaretoken", "form_author")}


def sign_in(client, user, then="/desk/"):
    user.set_password(PASSWORD)
    user.save()
    fields = hidden(client.get("/accounts/login/").text)
    fields |= {"username": user.get_username(), "password": PASSWORD, "next": then}
    return client.post("/accounts/login/", fields, follow=True)


def pause(client, fields, **headers):
    headers = {"Referer": "http://testserver/desk/", **headers}
    return client.post("/desk/pause/", {"reason": TYPED, **fields}, headers=headers, follow=True)


def kept_in_sessions():
    return repr([each.get_decoded() for each in Session.objects.all()])


@pytest.fixture
def client():
    return Client(enforce_csrf_checks=True, headers={"Accept": "text/html"})


@pytest.fixture
def operator():
    return person("operator")


@pytest.mark.parametrize("cookies_too", [False, True])
def test_the_form_comes_back_and_is_sent_only_by_a_click(client, operator, cookies_too):
    form = tokens(sign_in(client, operator))
    Session.objects.all().delete()
    if cookies_too:
        client.cookies.clear()
    sign_in_page = pause(client, form).text
    assert sign_in_page.count("That was not recorded") == 1
    assert "thought" not in sign_in_page
    page = sign_in(client, operator).text
    assert "That was not recorded" in page
    assert not pauses.is_paused(Pause.EVERYTHING)
    assert "thought" not in client.get("/desk/").text
    client.post("/desk/pause/", hidden(page.partition('id="unrecorded"')[2].partition("</form")[0]))
    assert Pause.objects.get().reason == TYPED


def test_a_token_that_a_new_sign_in_outdated_keeps_the_form_too(client, operator):
    form = tokens(sign_in(client, operator))
    client.post("/accounts/logout/", form)
    sign_in(client, operator)
    page = pause(client, form).text
    assert "Send it again" in page
    assert html.escape(TYPED) in page
    assert not pauses.is_paused(Pause.EVERYTHING)


@pytest.mark.parametrize("other_is_first", [False, True])
def test_nobody_else_sees_the_form(client, operator, django_user_model, other_is_first):
    other = django_user_model.objects.create_superuser("other")
    form = tokens(sign_in(client, operator))
    Session.objects.all().delete()
    steps = [lambda: pause(client, form), lambda: sign_in(client, other)]
    for step in reversed(steps) if other_is_first else steps:
        assert "thought" not in step().text
    assert "thought" not in kept_in_sessions()


def test_a_password_is_never_kept(client, operator):
    form = tokens(sign_in(client, operator))
    Session.objects.all().delete()
    typed = dict.fromkeys(("old_password", "new_password1", "new_password2"), "hunter-two")
    client.post("/accounts/password/", form | typed)
    assert "hunter" not in kept_in_sessions()
    page = sign_in(client, operator, "/accounts/password/").text
    assert ("are not kept" in page, "Send it again" in page) == (True, False)


def test_a_form_from_another_site_or_with_no_true_author_is_not_kept(client, operator):
    form = tokens(sign_in(client, operator))
    assert pause(client, form, Origin="http://example.com").status_code == 403
    assert pause(client, {"form_author": f"{operator.pk}:made-up"}).status_code == 403
    assert "thought" not in kept_in_sessions()


def test_a_draft_is_not_acted_on_even_if_the_session_is_alive(client, operator):
    page = pause(client, tokens(sign_in(client, operator)) | {"form_draft": ""}).text
    assert ("thought" in page, "Send it again" in page) == (True, False)
    assert not pauses.is_paused(Pause.EVERYTHING)


def test_every_form_names_its_author(settings):
    templates = {
        path: path.read_text() for path in Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html")
    }
    forms = [path for path, text in templates.items() if "{% csrf_token %}" in text]
    assert forms
    assert [
        path for path in forms if not re.search(r"{% load .*counterfoil\b", templates[path])
    ] == []
