from datetime import UTC, datetime

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from approvals import history
from approvals.administration import agents, people
from approvals.models import Agent, Delegation, StandIn
from effects import seam
from effects.models import Event
from effects.web.roles import Role
from tests.effects.web.people import PASSWORD

pytestmark = pytest.mark.usefixtures("signed_in_admin")

YEAR = datetime.now(UTC).year + 1


def opened(client, path):
    """What the page's form would send, untouched."""
    form = client.get(path).context["form"]
    return {field.name: field.value() for field in form if field.value() is not None} | (
        {"zone": form.initial.get("zone", "UTC")} if "zone" in form.fields else {}
    )


def submit(client, path, **fields):
    return client.post(path, opened(client, path) | fields)


def assert_kept_nowhere(secret, response, caplog):
    assert secret in response.text
    assert "no-store" in response["Cache-Control"]
    sessions = [session.get_decoded() for session in Session.objects.all()]
    bodies = list(Event.objects.values_list("body"))
    assert secret not in repr([sessions, bodies, response.headers, caplog.text])
    assert "messages" not in response.cookies


def add_agent(client, gateway, **fields):
    given = {"name": "add", "subject": gateway.subject.pk, "actions": ["transfer"]}
    return submit(client, "/agents/_add/", **given | fields)


def test_an_agent_is_added_with_what_was_typed_and_its_token_shown_once(client, gateway, caplog):
    typed = {"limit": "5 000,50 eur", "expires": f"{YEAR}-07-01T18:00", "zone": "Europe/Berlin"}
    response = add_agent(client, gateway, **typed)

    token = response.context["token"]
    assert_kept_nowhere(token, response, caplog)
    assert agents.Grant.from_delegation(
        agents.authenticate(token).delegations.get()
    ) == agents.Grant(["transfer"], 500_050, "EUR", datetime(YEAR, 7, 1, 16, tzinfo=UTC))
    assert token not in client.get("/agents/add/").text
    assert add_agent(client, gateway, **typed).status_code == 409
    assert agents.authenticate(token)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"name": "two words"}, "This must be 1 to 64"),
        ({"subject": "9" * 30}, "valid choice"),
        ({"actions": []}, "at least one"),
        ({"actions": ["*", "transfer"]}, "not both"),
        ({"limit": "5000"}, "Name the currency"),
        ({"limit": "EUR 5,000"}, "Did you mean EUR 5,000.00"),
        ({"limit": "EUR 0"}, "above zero"),
        ({"expires": "0001-01-01T00:00", "zone": "Asia/Tokyo"}, "in the past"),
        ({"expires": "9999-12-31T23:59", "zone": "America/Lima"}, "100 years"),
        ({"expires": "01/02/2040"}, "valid date"),
        ({"expires": "2040-03-25T02:30", "zone": "Europe/Berlin"}, "may not exist"),
        ({"zone": "../Mars"}, "valid choice"),
    ],
)
def test_a_mistake_is_named_and_adds_no_agent(client, gateway, fields, words):
    response = add_agent(client, gateway, **fields)
    assert (response.status_code, Agent.objects.count()) == (422, 1)
    assert words in response.text


def test_a_reload_does_not_replace_the_token_again(client, gateway, caplog):
    fields = opened(client, "/agents/bot/rotate/")
    assert agents.authenticate(gateway.token)
    response = client.post("/agents/bot/rotate/", fields)
    token = response.context["token"]
    assert_kept_nowhere(token, response, caplog)

    reloads = [client.post("/agents/bot/rotate/", fields) for _ in range(2)]
    assert [(each.status_code, token in each.text) for each in reloads] == [(409, False)] * 2
    assert agents.authenticate(token)
    assert not agents.authenticate(gateway.token)
    on_purpose = {"seen": reloads[-1].context["form"]["seen"].value()}
    assert agents.authenticate(client.post("/agents/bot/rotate/", on_purpose).context["token"])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("change", "fields", "status"),
    [
        ("delegate", {"limit": "EUR 90,000.00"}, "active"),
        ("suspend", {}, "delegation_revoked"),
        ("revoke", {}, "revoked"),
    ],
)
def test_ending_a_delegation_denies_as_many_plans_as_the_page_said(
    client, gateway, change, fields, status
):
    plans = [gateway.propose("waiting"), gateway.propose("allowed", 100)]
    path = f"/agents/bot/{change}/"
    assert "2 open plans will be denied" in client.get(path).text

    assert submit(client, path, **fields)["Location"] == "/agents/bot/"
    gateway.work()
    assert [gateway.status(plan) for plan in plans] == ["denied", "denied"]
    assert gateway.transfer.sends == 0
    assert client.get("/agents/bot/").context["entry"].status == status
    assert history.of_agent("bot").first().actor == "admin"
    assert bool(agents.authenticate(gateway.token)) == (change != "revoke")


def test_saving_an_untouched_delegation_keeps_it(client):
    grant = agents.Grant(["transfer"], 1_234, "KWD", datetime(YEAR, 1, 1, 0, 0, 30, tzinfo=UTC))
    delegation = agents.delegate("bot", grant, actor="test")
    assert submit(client, "/agents/bot/delegate/").status_code == 302
    assert Delegation.objects.get(revoked_at=None) == delegation


def test_a_suspended_agent_is_given_its_delegation_again(client):
    agents.revoke_delegation("bot", actor="test")
    submit(client, "/agents/bot/delegate/")
    assert client.get("/agents/bot/").context["entry"].status == "active"


@pytest.mark.parametrize("change", ["rotate", "delegate"])
def test_a_revoked_agent_stays_revoked(client, change):
    agents.revoke("bot", actor="test")
    assert "is revoked" in submit(client, f"/agents/bot/{change}/").text


def test_a_person_is_added_with_a_password_that_is_shown_once(client, caplog):
    fields = {"name": "controller", "roles": ["approver"], "group": "<b>", "email": "c@example.com"}
    response = submit(client, "/people/add/", **fields)

    assert_kept_nowhere(response.context["password"], response, caplog)
    entry = people.entry(people.find("controller"))
    assert entry.person.check_password(response.context["password"])
    assert (entry.roles, entry.groups, entry.email) == ([Role.APPROVER], ["<b>"], "c@example.com")
    for path in ("/people/", f"/people/{entry.person.pk}/", "/policy/edit/"):
        assert "<b>" not in client.get(path).text


def test_a_reset_signs_the_person_out_and_a_reload_does_not_repeat_it(client, gateway):
    theirs, path = Client(), f"/people/{gateway.approver.pk}/password/"
    theirs.force_login(gateway.approver)
    fields = opened(client, path)
    password = client.post(path, fields).context["password"]

    assert client.post(path, fields).status_code == 409
    assert people.find("approver").check_password(password)
    assert theirs.get("/")["Location"].startswith("/accounts/login/")


def test_ones_own_password_changes_only_with_the_old_one_and_is_an_event(client, signed_in_admin):
    people.set_password(signed_in_admin, PASSWORD, actor="test")
    client.force_login(signed_in_admin)
    path = client.post(f"/people/{signed_in_admin.pk}/password/")["Location"]
    new = "another long password"
    client.post(path, {"old_password": PASSWORD, "new_password1": new, "new_password2": new})

    event = history.of_person("admin").first()
    assert (event.type, event.actor, event.data) == ("password_set", "admin", {"person": "admin"})
    assert people.find("admin").check_password(new)


def test_a_stale_form_does_not_give_back_a_role(client, gateway):
    path = f"/people/{gateway.approver.pk}/"
    fields = opened(client, path) | {"email": "a@example.com"}
    people.set_membership(gateway.approver, roles=[], groups=[], actor="colleague")

    response = client.post(path, fields)
    assert (response.status_code, people.entry(people.find("approver")).roles) == (409, [])
    assert "roles and groups changed by colleague" in response.text
    assert "a@example.com" in response.text


def test_the_last_admin_is_told_why_they_must_stay(client, signed_in_admin):
    path = f"/people/{signed_in_admin.pk}/"
    for response in (submit(client, path, roles=[]), submit(client, f"{path}deactivate/")):
        assert "no admin who can sign in" in response.text

    people.add("successor", roles=[Role.ADMIN], password=PASSWORD, actor="test")
    assert client.get(submit(client, path, roles=["approver"])["Location"]).status_code == 200
    assert client.get("/people/").status_code == 403


@pytest.mark.parametrize("change", ["", "password/", "deactivate/"])
def test_an_admin_cannot_change_a_superuser(client, change):
    root = User.objects.create_superuser("root", password=PASSWORD)
    response = submit(client, f"/people/{root.pk}/{change}", email="admin@example.com")
    assert response.status_code == 409
    assert "Only a superuser" in response.text
    root.refresh_from_db()
    assert (root.check_password(PASSWORD), root.is_active, root.email) == (True, True, "")


def test_a_person_is_deactivated_and_reactivated(client, gateway):
    for change, active in (("deactivate", False), ("reactivate", True)):
        submit(client, f"/people/{gateway.subject.pk}/{change}/")
        assert people.find("buyer").is_active is active


def name_stand_in(client, gateway, first_day, last_day):
    who = {"absent": gateway.approver.pk, "person": gateway.subject.pk, "zone": "Europe/Berlin"}
    return submit(client, "/people/stand-ins/add/", first_day=first_day, last_day=last_day, **who)


def test_a_stand_in_lasts_whole_local_days_until_cancelled(fake_clock, client, gateway):
    fake_clock.time = datetime(2040, 1, 1, tzinfo=UTC)
    name_stand_in(client, gateway, "2040-03-25", "2040-03-25")  # The clocks go forward.
    stand_in = StandIn.objects.get()
    assert stand_in.starts_at == datetime(2040, 3, 24, 23, tzinfo=UTC)
    assert stand_in.ends_at == datetime(2040, 3, 25, 22, tzinfo=UTC)

    submit(client, f"/people/stand-ins/{stand_in.id}/cancel/")
    assert StandIn.objects.get().cancelled_at == seam.now()


@pytest.mark.parametrize(
    "days",
    [(f"{YEAR}-03-02", f"{YEAR}-03-01"), ("0001-01-01", "0001-01-01"), ("9999-12-31",) * 2],
)
def test_impossible_days_name_no_stand_in(client, gateway, days):
    assert name_stand_in(client, gateway, *days).status_code == 422
    assert not StandIn.objects.exists()


@pytest.mark.parametrize(
    "path",
    [
        *("/agents/nobody/revoke/", "/agents/%00/rotate/", "/agents/%00/delegate/"),
        *("/people/x/", "/people/%00/", f"/people/{10**30}/", "/people/stand-ins/9/cancel/"),
    ],
)
def test_what_does_not_exist_is_not_found(client, path):
    assert client.get(path).status_code == client.post(path, {"seen": 0}).status_code == 404


def test_an_agent_that_does_not_exist_has_no_page(client):
    assert client.get("/agents/nobody/").status_code == 404


@pytest.mark.parametrize("path", ["/agents/", "/people/"])
def test_a_longer_list_takes_no_more_queries(client, gateway, path):
    with CaptureQueriesContext(connection) as few:
        client.get(path)
    count = len(few)
    for number in range(5):
        agents.add(f"a{number}", gateway.person(f"p{number}", groups=["finance"]), actor="test")
    with CaptureQueriesContext(connection) as many:
        assert "p4" in client.get(path).text
    assert len(many) == count


def test_only_an_admin_gets_in(client, gateway):
    client.force_login(gateway.person("others", Role.APPROVER, Role.OPERATOR, Role.AUDITOR))
    for path in ("/agents/", "/agents/bot/rotate/", "/people/add/", "/people/stand-ins/add/"):
        assert client.get(path).status_code == client.post(path).status_code == 403
