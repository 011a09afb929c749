"""What people and agents are told while sending is paused."""

from datetime import timedelta

import pytest

from approvals.administration import agents
from approvals.lifecycle import decide, unsent
from approvals.models import Plan
from effects import seam
from effects.errors import NotSent
from effects.ledger import pauses
from effects.models import Operation
from effects.text import in_utc
from effects.web.roles import Role
from tests.approvals.lifecycle.test_stranded import answer
from tests.approvals.web.reading import words
from tests.effects.desk.scenes import Scene, ledger
from tests.work import work_of

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

DAY = 86_400


@pytest.fixture
def operator(gateway, client):
    person = gateway.person("operator", Role.OPERATOR)
    client.force_login(person, "django.contrib.auth.backends.ModelBackend")
    return client


def banner(client):
    return words(client.get("/desk/banners/"))


@pytest.mark.parametrize("worker_runs", [True, False])
def test_a_long_pause_says_what_waits_when_it_expires_and_what_did(
    gateway, operator, fake_clock, worker_runs
):
    gateway.transfer.faults = [NotSent("Refused.")]
    admitted = gateway.propose("admitted", 1)
    gateway.work()
    first = f"expires at {in_utc(admitted.expires_at)}."
    assert f"1 operation waits to be sent. It {first}" in ledger("pause")

    fake_clock.advance(60)
    gateway.propose("allowed", 2)
    gateway.propose("undecided")
    fake_clock.advance(60)
    gateway.approve(gateway.propose("approved"))
    assert f"3 operations wait to be sent. The first {first}" in banner(operator)

    fake_clock.advance(DAY)
    late = gateway.propose("late", 3)
    if worker_runs:
        gateway.work()
    told = f"It expires at {in_utc(late.expires_at)}. 3 have expired meanwhile"
    assert words(operator.get("/desk/")).count(told) == 2
    resumed = words(operator.post("/desk/resume/", follow=True))
    assert "and will not be sent: bot/admitted, bot/allowed, bot/approved." in resumed

    gateway.work()
    assert (gateway.status(late), len(gateway.transfer.effects)) == ("applied", 1)
    assert unsent.count(None, admitted.created_at, seam.now()).expired == 3


def test_a_delegation_that_ends_sooner_is_the_deadline(gateway, operator, fake_clock):
    ends = seam.now() + timedelta(minutes=10)
    agents.delegate("bot", agents.Grant(expires_at=ends), actor="test")
    pauses.pause("transfer", actor="test")
    gateway.propose("one", 1)
    assert f"It expires at {in_utc(ends)}." in banner(operator)

    fake_clock.advance(600)
    gateway.propose("denied-on-arrival", 1)
    gateway.work()
    assert ledger("resume", "transfer").partition("will not be sent: ")[2].startswith("bot/one.\n")


def test_only_what_the_pause_held_is_counted(gateway, operator, fake_clock):
    scene = Scene()
    gateway.propose("earlier", 1)
    fake_clock.advance(DAY + 1)
    pauses.pause("pay", actor="test")
    scene.execute()
    gateway.propose("other-action", 2)
    assert "paused for pay. 1 operation waits to be sent. See" in banner(operator)

    pauses.pause(actor="test")
    taken_back = gateway.propose("taken-back")
    gateway.approve(taken_back)
    decide.revoke(taken_back.id, gateway.approver)
    assert "2 operations wait" in banner(operator)
    fake_clock.advance(DAY)
    gateway.work()
    assert Plan.objects.filter(status="expired").count() == 3
    assert ledger("resume").endswith("will not be sent: bot/other-action.\n")


def test_a_resume_names_the_first_few_that_expired(gateway, fake_clock, monkeypatch):
    monkeypatch.setattr(unsent, "IDS_NAMED", 2)
    pauses.pause(actor="test")
    for name in "abcde":
        gateway.propose(name, 1)
    fake_clock.advance(DAY)
    said = "5 operations expired meanwhile, and will not be sent: bot/a, bot/b and 3 more."
    assert said in ledger("resume")


@pytest.mark.parametrize("address", ["/desk/banners/", "/desk/sending/"])
def test_an_open_page_learns_of_a_pause_and_a_resume(operator, address):
    shown = {"shown": operator.get(address).context["version"]}
    assert operator.get(address, shown).status_code == 204
    pauses.pause(actor="test")
    paused = operator.get(address, shown)
    assert "Nothing waits to be sent." in words(paused)
    pauses.resume(actor="test")
    resumed = operator.get(address, {"shown": paused.context["version"]})
    assert (resumed.status_code, "Nothing waits" in resumed.text) == (200, False)


def test_the_banner_of_an_ended_session_goes_and_leaves_the_page_alone(operator):
    pauses.pause(actor="test")
    shown = {"shown": operator.get("/desk/banners/").context["version"]}
    operator.logout()
    response = operator.get("/desk/banners/", shown, headers={"HX-Request": "true"})
    assert (response.status_code, response.text.strip()) == (200, "")
    assert "HX-Redirect" not in response


def test_the_agent_and_an_open_plan_page_follow_a_pause(gateway, operator):
    gateway.transfer.faults = [NotSent("Refused.")]
    plans = [gateway.propose("admitted", 1)]
    gateway.work()
    plans.append(gateway.propose("approved", 2))
    for plan in plans:
        live, name = f"{plan.get_absolute_url()}live/", plan.operation_id
        before = answer(operator, gateway, name)
        shown = operator.get(live).context["version"]
        pauses.pause("transfer", actor="test", reason="vault.internal leaks")

        told = answer(operator, gateway, name)
        assert (told["status"], told["reason"]) == (before["status"], "paused")
        assert told["detail"].endswith("An operator has paused sending.")
        assert ("shortly" in told["next"], "vault" in str(told)) == (False, False)
        page = operator.get(live, {"shown": shown})
        assert f"resumes it. If this plan is not sent by {in_utc(plan.expires_at)}" in words(page)

        pauses.resume("transfer", actor="test")
        assert answer(operator, gateway, name) == before
        page = operator.get(live, {"shown": page.context["version"]})
        assert (page.status_code, "paused" in page.text) == (200, False)


def test_the_banner_does_no_more_work_as_history_grows(gateway, operator, fake_clock):
    gateway.propose("applied", 1)
    gateway.work()
    gateway.propose("expired", 2)
    fake_clock.advance(DAY)
    gateway.work()
    fake_clock.advance(1)
    pauses.pause(actor="test")
    models = [(Plan, row) for row in Plan.objects.values()]
    models.append((Operation, Operation.objects.values()[0]))

    def work_after_adding(numbers):
        for model, row in models:
            ids = (f"{row['id']}-{number}" for number in numbers)
            model.objects.bulk_create(model(**row | {"id": each}) for each in ids)
        return work_of(lambda: operator.get("/desk/banners/"))

    # To read any kind of the added rows costs 1,000. PostgreSQL's own catalogue varies by less.
    assert work_after_adding(range(500)) + 500 > work_after_adding(range(500, 1500))
