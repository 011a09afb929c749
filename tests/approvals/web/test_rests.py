"""What people, agents and monitors are told while a destination is resting."""

from dataclasses import replace
from datetime import timedelta

import pytest

from approvals.api import delays
from approvals.site.metrics import GatewayCollector
from effects import registry, seam
from effects.errors import TryLater
from effects.ledger import holdups, pauses, rests
from effects.models import Rest
from effects.text import in_utc
from effects.web.roles import Role
from tests.approvals.lifecycle.test_stranded import answer
from tests.approvals.web.reading import words
from tests.effects.desk.scenes import ledger

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

HOST = "erp.internal"


@pytest.fixture
def operator(gateway, client):
    person = gateway.person("operator", Role.OPERATOR, Role.APPROVER)
    client.force_login(person, "django.contrib.auth.backends.ModelBackend")
    return client


@pytest.fixture
def until(gateway, fake_clock):
    """The provider puts `first` off for ten minutes, and `second` waits. Gives the end in words."""
    registry.add(replace(registry.find("transfer", "1"), destination=HOST))
    gateway.transfer.faults = [TryLater("<b>Busy</b>.", retry_after=600)]
    gateway.propose("first", 1)
    gateway.work()
    gateway.propose("second", 2)
    return f"resting until {in_utc(seam.now() + timedelta(seconds=600), 'seconds')}"


def test_every_page_says_until_when(gateway, operator, until):
    undecided = gateway.propose("undecided").get_absolute_url()
    plans = ["/plans/bot/first/", "/plans/bot/second/", undecided]
    for address in ["/desk/", "/desk/operations/bot/first", *plans]:
        assert until in words(operator.get(address)), address
    assert "then sent only once the destination takes sends" in words(operator.get(undecided))
    desk = words(operator.get("/desk/"))
    for part in (f"Resting {HOST} For transfer.", "<b>Busy</b>", "2 operations wait to be sent."):
        assert part in desk
    assert f"The destination {HOST} is {until}." in ledger("list")


def test_only_those_who_read_the_desk_see_the_destinations_name(gateway, operator, until):
    assert f"Sends to {HOST} wait while it is resting." in words(operator.get("/plans/bot/second/"))
    operator.force_login(gateway.approver, "django.contrib.auth.backends.ModelBackend")
    page = operator.get("/plans/bot/second/")
    assert (until in words(page), HOST in page.text) == (True, False)


@pytest.mark.parametrize("name", ["first", "second"])
def test_the_agent_is_told_until_when_and_not_where(gateway, client, until, name):
    told = answer(client, gateway, name)
    assert (told["reason"], until in told["detail"]) == ("resting", True)
    assert (HOST in str(told), "Busy" in str(told)) == (False, False)

    pauses.pause(actor="test")
    told = answer(client, gateway, name)
    assert (told["reason"], until in told["detail"]) == ("paused", True)


def test_to_find_no_pause_and_no_rest_costs_an_answer_one_statement(
    gateway, django_assert_num_queries
):
    plan = gateway.propose("third", 3)
    with django_assert_num_queries(1):
        assert delays.explain(plan).reason is None


def test_no_time_in_the_past_is_given_as_the_end(gateway, operator, until):
    past, soon = seam.now() - timedelta(seconds=1), seam.now() + timedelta(minutes=10)
    Rest.objects.update(safe_at=past, risky_at=past, trial="bot/first", trial_until=soon)
    for address in ("/desk/", "/plans/bot/second/"):
        assert "resting while one call tries it again" in words(operator.get(address))
    assert "resting while it is tried" in answer(operator, gateway, "second")["detail"]

    Rest.objects.update(trial=None, trial_until=None)
    assert (holdups.of("transfer", "1"), rests.in_force()) == (holdups.Holdup(), [])


def test_the_metrics_say_for_how_long_and_blame_no_worker(until, fake_clock):
    fake_clock.advance(100)
    samples = [sample for metric in GatewayCollector().collect() for sample in metric.samples]
    found = {each.name: each.value for each in samples if each.labels == {"destination": HOST}}
    assert found == {"counterfoil_resting_seconds": 100, "counterfoil_rest_left_seconds": 500}
    assert [each.value for each in samples if each.name == "counterfoil_worker_lag_seconds"] == [0]


@pytest.mark.parametrize("by", ["desk", "command"])
def test_an_operator_ends_a_rest_and_open_pages_follow(gateway, operator, until, by):
    polls = ["/desk/sending/", "/desk/operations/bot/first", "/plans/bot/second/live/"]
    shown = {each: {"shown": operator.get(each).context["version"]} for each in polls}
    assert {operator.get(each, shown[each]).status_code for each in polls} == {204}
    assert until in ledger("resume")

    if by == "desk":
        said = words(operator.post("/desk/end-rest/", {"destination": HOST}, follow=True))
    else:
        said = ledger("resume", "transfer")
    assert f"The rest of {HOST} has ended." in said
    for address in polls:
        page = operator.get(address, shown[address])
        assert (page.status_code, "resting" in words(page).lower()) == (200, False)
    gateway.work()
    assert answer(operator, gateway, "second")["status"] == "applied"


@pytest.mark.parametrize("destination", [HOST, "", "\x00"])
def test_ending_what_is_not_resting_claims_nothing(operator, destination):
    page = operator.post("/desk/end-rest/", {"destination": destination}, follow=True)
    assert "That destination was no longer resting." in page.text
