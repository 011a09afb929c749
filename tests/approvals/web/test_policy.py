from functools import partial

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.html import escape

from approvals.authority import policies
from approvals.lifecycle import revisions
from approvals.models import PolicyRevision
from effects import canonical, events
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY
from tests.racing import race, refusals

pytestmark = pytest.mark.usefixtures("signed_in_admin")

MINE = POLICY.replace("500_000", "700_000")


def check(client, text=MINE, based_on=1, **fields):
    return client.post("/policy/edit/", {"text": text, "based_on": based_on, **fields})


def activate(client, checked, text=None):
    """Press the button on the page that a check gave, as a browser sends it."""
    shown = checked.context
    text = (text or shown["form"]["text"].value()).replace("\n", "\r\n")
    return check(client, text, shown["based_on"], checked=shown["checked"], activate="")


def test_a_check_changes_nothing_and_activating_is_an_event(client):
    checked = check(client)
    assert "Transfer of EUR 7,000.00 or less" in checked.text
    assert "ends the authority to resend" in checked.text
    assert policies.active().number == 1

    assert activate(client, checked)["Location"] == "/policy/"
    assert (policies.active().text, policies.active().author) == (MINE, "admin")
    event = events.history("policy").last()
    assert (event.actor, event.data) == ("admin", {"revision": 2, "digest": canonical.digest(MINE)})


def test_a_second_click_makes_no_second_revision(client):
    checked = check(client)
    assert [activate(client, checked).status_code for _ in range(2)] == [302, 302]
    assert policies.active().number == 2


def test_a_text_that_was_not_checked_is_checked_and_not_activated(client):
    edited = MINE.replace("700_000", "9_000_000")
    for response in (activate(client, check(client), edited), check(client, edited, activate="")):
        assert response.status_code == 409
        assert "EUR 90,000.00 or less" in response.text
    assert policies.active().number == 1


def test_two_admins_do_not_overwrite_each_other(client):
    checked = check(client)
    revisions.activate(POLICY + "quorum = 2\n", author="colleague")

    refused = activate(client, checked)
    assert (refused.status_code, policies.active().author) == (409, "colleague")
    assert "while you were editing" in refused.text
    assert escape(MINE) in refused.text
    assert ("-", "quorum = 2") in refused.context["preview"].diff

    activate(client, refused)
    assert (policies.active().number, policies.active().text) == (3, MINE)


def test_a_mistake_does_not_hide_that_a_colleague_came_first(client):
    revisions.activate(POLICY, author="colleague")
    assert check(client, "nonsense").context["based_on"] == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"text": MINE + "qourum = 2"}, "Did you mean quorum?"),
        ({"text": MINE + "# \x00"}, "Null characters"),
        ({"text": MINE + "#" * 300_000}, "longer than"),
        ({"based_on": "x"}, "whole number"),
        ({"file": b"# \xe9\n"}, "Line 1 is not UTF-8"),
        ({"file": b""}, "empty"),
    ],
)
def test_the_authors_text_outlives_any_mistake(client, fields, words):
    if "file" in fields:
        fields = {"file": SimpleUploadedFile("policy.toml", fields["file"])}
    response = check(client, **fields)
    assert response.status_code == 422
    assert words in response.text
    assert escape(MINE) in response.text
    assert policies.active().number == 1


def test_an_uploaded_file_with_a_mistake_can_be_mended_in_the_editor(client):
    upload = SimpleUploadedFile("policy.toml", (MINE + "oops").encode("utf-8-sig"))
    assert escape(MINE + "oops") in check(client, POLICY, file=upload).text


def test_an_old_revision_opens_in_the_editor_on_top_of_the_active_one(client, gateway):
    gateway.activate(MINE)
    response = client.get("/policy/revisions/1/edit/")
    assert (response.context["form"]["text"].value(), response.context["based_on"]) == (POLICY, 2)
    assert client.get(f"/policy/revisions/{10**30}/").status_code == 404


@pytest.mark.parametrize("path", ["/policy/", "/policy/revisions/2/"])
def test_a_rules_name_stays_text(client, gateway, path):
    gateway.activate(POLICY.replace("Small", "<b>\u202e"))
    text = client.get(path).text
    assert "&lt;b&gt;" in text
    assert "<b>" not in text
    assert "\u202e" not in text


def test_a_stored_policy_that_was_altered_is_reported_and_can_be_replaced(client, gateway):
    first = policies.active()
    PolicyRevision.objects.create(number=2, text=MINE, digest="0", created_at=first.created_at)
    assert "Everything is denied" in client.get("/policy/").text
    assert client.get("/people/").status_code == client.get("/people/add/").status_code == 200
    activate(client, check(client, based_on=2))
    assert policies.policy_of(policies.active()).rules


def test_only_an_admin_gets_in(client, gateway):
    client.force_login(gateway.person("others", Role.APPROVER, Role.OPERATOR, Role.AUDITOR))
    assert client.get("/policy/").status_code == 403
    assert check(client, checked=canonical.digest(MINE), activate="").status_code == 403


@pytest.mark.django_db(transaction=True)
def test_of_two_activations_at_once_from_one_revision_one_is_refused():
    both = (partial(revisions.activate, MINE, author=name, based_on=1) for name in ("one", "two"))
    assert [refusal.code for refusal in refusals(race(*both))] == ["policy_changed"]
    assert policies.active().number == 2
