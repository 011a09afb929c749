"""The people, agents and policy pages, and the host's commands, under a quorum of admins."""

import re
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.test import Client

from approvals.administration import agents, enrolments, people, stand_ins
from approvals.authority import policies
from approvals.models import Message, Passkey, Plan
from effects import canonical, seam
from effects.models import Event
from tests.quorum import PASSWORD, quorum_of

pytestmark = pytest.mark.django_db(transaction=True)

CHOSEN = {"new_password1": "only-i-know-this-one", "new_password2": "only-i-know-this-one"}


@pytest.fixture
def ana(admins, client_of):
    return client_of(admins.ana)


@pytest.fixture
def ben(admins, client_of):
    return client_of(admins.ben)


@pytest.fixture
def mail(settings):
    settings.COUNTERFOIL_SENDS_MAIL = True


def send(client, path, **fields):
    seen = client.get(path).context["form"].initial.get("seen", "")
    return client.post(path, {"seen": seen, **fields})


def agree(client, asked):
    """Return the plan's page as the second admin saw it, and after they approved."""
    before = client.get(asked.url)
    form = {"decision": "approve", "digest": before.context["plan"].digest}
    return before.text, client.post(asked.url, form, follow=True).text


def link_for(name):
    [body] = Message.objects.filter(person__username=name, plan=None).values_list("body", flat=True)
    return re.search(r"/accounts/reset/\S+", body)[0]


def test_a_change_of_a_person_waits_on_their_page_and_reads_as_before_and_after(admins, ana, ben):
    path = f"/people/{admins.cy.pk}/"
    asked = send(ana, path, roles=["admin", "approver"], email="ana@example.com", group="<b>")
    assert people.find("cy").email == "cy@example.com"
    for page in ("/people/", path):
        assert asked.url in ben.get(page).text
    assert asked.url not in ben.get(f"/people/{admins.ben.pk}/").text + ben.get("/agents/").text

    before, _ = agree(ben, asked)
    for words in ("cy@example.com", "admin, approver", "&lt;b&gt;", "ana has the same address"):
        assert words in before
    assert "/amend/" not in before
    assert people.entry(people.find("cy")).groups == ["<b>"]
    assert "Agreed by" in ben.get(path).text


def test_a_mistake_or_a_stale_form_is_refused_on_the_form(gateway, ana):
    path = f"/people/{gateway.subject.pk}/"
    assert send(ana, path, group="a:b").status_code == 422
    assert "Nothing would change" in send(ana, path).text
    assert ana.post(path, {"seen": 0, "roles": "admin"}).status_code == 409
    assert send(ana, "/people/add/", name="BEN").status_code == 409
    assert not Plan.objects.exists()


def test_a_token_is_shown_once_to_its_author_after_the_others_agree(gateway, ana, ben):
    form = {"name": "new", "subject": gateway.subject.pk, "actions": "*", "zone": "Asia/Tokyo"}
    asked = send(ana, "/agents/_add/", **form, limit="EUR 50", expires="2099-01-01T09:00")
    assert ana.post("/agents/new/token/").status_code == 404
    before, _ = agree(ben, asked)
    assert "EUR 50.00" in before
    assert "/agents/new/token/" in ana.get("/agents/").text
    assert ben.post("/agents/new/token/").status_code == 409

    token = ana.post("/agents/new/token/").context["token"]
    assert ana.post("/agents/new/token/").status_code == 409
    assert agents.authenticate(token).name == "new"
    assert not Event.objects.filter(body__contains=agents.TOKEN_PREFIX).exists()

    asked = send(ana, "/agents/new/rotate/")
    assert agents.authenticate(token)
    agree(ben, asked)
    assert not agents.authenticate(token)
    assert agents.authenticate(ana.post("/agents/new/token/").context["token"])

    before, _ = agree(ben, send(ana, "/agents/new/delegate/", actions="transfer", zone="UTC"))
    assert "EUR 50.00" in before
    assert agents.find("new").delegations.get(revoked_at=None).limit_minor is None


def test_stand_ins_reactivation_and_the_last_admins_wait(gateway, admins, ana, ben):
    day = f"{seam.now() + timedelta(days=2):%Y-%m-%d}"
    who = {"absent": gateway.approver.pk, "person": gateway.subject.pk}
    asked = send(ana, "/people/stand-ins/add/", **who, first_day=day, last_day=day, zone="UTC")
    assert not stand_ins.current(seam.now())
    agree(ben, asked)
    assert stand_ins.current(seam.now()).get().person == gateway.subject

    send(ana, f"/people/{admins.cy.pk}/deactivate/")
    asked = send(ana, f"/people/{admins.ben.pk}/deactivate/")
    assert "Too few admins would be left" in ben.get(asked.url).text
    asked = send(ana, f"/people/{admins.cy.pk}/reactivate/")
    assert not people.find("cy").is_active
    agree(ben, asked)
    assert people.find("cy").is_active


def test_a_policy_shows_its_diff_and_what_it_releases(gateway, ana, ben):
    order, based_on = gateway.propose(), policies.active().number

    def activate(text):
        form = {"text": text, "based_on": based_on, "checked": canonical.digest(text)}
        return ana.post("/policy/edit/", form | {"activate": ""})

    assert "has 3 active admins" in activate(quorum_of(4)).text
    asked = activate('[[rule]]\nname = "All"\nthen = "allow"\n')
    assert policies.active().number == based_on
    assert asked.url in ben.get("/policy/").text
    before, after = agree(ben, asked)
    assert "1 waiting plan will need no approval" in before
    assert order.get_absolute_url() in before
    assert "one admin can act alone" in before
    assert re.search(r"<del>(<[^>]+>)*\[administration\]", after)
    assert policies.active().number == based_on + 1


def test_a_new_person_chooses_a_password_that_no_admin_sees(ana, ben, mail):
    pages = agree(ben, send(ana, "/people/add/", name="dee", roles="admin", email="d@example.com"))
    assert not people.find("dee").has_usable_password()
    link, stranger = link_for("dee"), Client()
    assert link.partition("token=")[2] not in "".join(
        [*pages, *(e.body for e in Event.objects.all())]
    )
    assert stranger.post(link, CHOSEN | {"new_password2": "other"}).status_code == 422
    assert stranger.post(link, CHOSEN).status_code == 302
    assert people.find("dee").check_password(CHOSEN["new_password1"])
    assert stranger.post(link, CHOSEN).status_code == 404


def test_a_reset_link_is_for_one_person_one_purpose_and_one_address(admins, ana, mail):
    send(ana, f"/people/{admins.ben.pk}/password/")
    link = link_for("ben")
    assert people.find("ben").check_password(PASSWORD)
    assert Client().get(link).status_code == 200
    for wrong in (
        link.replace(f"person={admins.ben.pk}", f"person={admins.cy.pk}"),
        link.replace(f"person={admins.ben.pk}", "person=%00x"),
        link.replace("/password/", "/passkeys/"),
        link[:-1],
    ):
        assert ana.post(wrong, CHOSEN).status_code == 404
    people.set_membership(admins.ben, roles=[], groups=[], email="b@example.com", actor="test")
    assert Client().post(link, CHOSEN).status_code == 404


def test_passkeys_go_at_once_and_only_their_owner_can_allow_another(admins, ana, mail):
    Passkey.objects.create(person=admins.ben, name="Key", created_at=seam.now())
    send(ana, f"/people/{admins.ben.pk}/passkeys/")
    assert not enrolments.passkeys_of(admins.ben)
    assert not enrolments.is_first(admins.ben)
    link = link_for("ben")
    assert [Client().post(link).status_code for _ in range(2)] == [302, 404]
    assert enrolments.is_first(admins.ben)


def test_without_mail_the_pages_send_people_to_the_host(admins, ana, ben):
    refused = send(ana, f"/people/{admins.ben.pk}/password/")
    assert (refused.status_code, "No mail is set up" in refused.text) == (409, True)
    assert people.find("ben").check_password(PASSWORD)
    _, after = agree(ben, send(ana, "/people/add/", name="dee", email="dee@example.com"))
    assert "cannot sign in yet" in after


def test_every_admin_is_told_of_a_command_on_the_host(ana, mail, tmp_path):
    quiet = {"stdout": StringIO(), "stderr": StringIO()}
    call_command("person", "add", "eve", "--role", "admin", **quiet)
    told = Message.objects.filter(body__contains="added the person eve (admin)")
    assert sorted(told.values_list("person__username", flat=True)) == ["ana", "ben", "cy"]

    (policy := tmp_path / "policy.toml").write_text(quorum_of(9))
    call_command("policy", "activate", str(policy), **quiet)
    assert "needs 9 admins" in quiet["stderr"].getvalue()
    for path in ("/policy/", "/people/", "/agents/"):
        page = ana.get(path).text
        assert "added the person eve" in page
        assert "activated a new revision" in page
        assert "9 admins must agree to a change, and 4 can sign in" in page


def test_a_passkey_link_does_not_lead_to_the_passkeys_of_whoever_is_signed_in(admins, ana, mail):
    send(ana, f"/people/{admins.ben.pk}/passkeys/")
    page = ana.post(link_for("ben"), follow=True)
    assert page.redirect_chain == [("/accounts/login/?next=/accounts/passkeys/", 302)]
    assert "ben can add a passkey again." in page.text
