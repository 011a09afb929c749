import re
from pathlib import Path

import pytest
from django.db import OperationalError, connection
from prometheus_client.parser import text_string_to_metric_families

from approvals.models import Plan
from effects.ledger import incidents, pauses
from effects.models import Attempt, Operation
from effects.running import heartbeats
from tests.effects.desk.scenes import Scene
from tests.work import work_of

pytestmark = pytest.mark.django_db(transaction=True)

TOKEN = "0123456789abcdef"
GUIDE = Path(__file__).parents[3] / "docs/deployment.md"


@pytest.fixture
def get(client, settings):
    settings.COUNTERFOIL_METRICS_TOKEN = TOKEN
    return lambda header=f"Bearer {TOKEN}": client.get(
        "/metrics", headers={"Authorization": header}
    )


@pytest.fixture
def scrape(get, fake_clock):
    """The figures that are not zero, each under its short name and the values of its labels."""
    return lambda: {
        " ".join([sample.name.removeprefix("counterfoil_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(get().text)
        for sample in family.samples
        if sample.value
    }


def test_without_a_token_in_the_settings_there_are_no_metrics(get, settings):
    settings.COUNTERFOIL_METRICS_TOKEN = ""

    assert [get(header).status_code for header in ("", "Bearer ")] == [404, 404]


@pytest.mark.parametrize(
    "header", ["", "Bearer ", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", "Bearer pässword"]
)
def test_any_other_credential_is_refused_before_a_query(get, header, django_assert_num_queries):
    with django_assert_num_queries(0):
        response = get(header)

    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_a_scrape_without_the_database_fails_and_reports_no_zeros(get):
    def refuse(*query):
        raise OperationalError("gone")

    with connection.execute_wrapper(refuse):
        assert get().status_code == 503


def test_an_idle_gateway_has_only_its_worker_to_report(scrape):
    heartbeats.Writer().beat()

    assert scrape() == {"workers": 1}


def test_waiting_plans_and_their_notifications_are_counted(scrape, gateway, fake_clock, slack):
    for name in ("one", "two"):
        gateway.propose(name)
        fake_clock.advance(30)

    assert scrape() == {
        "plans_waiting": 2,
        "oldest_waiting_seconds": 60,
        "notifications_waiting slack": 2,
        "oldest_notification_seconds slack": 60,
    }


@pytest.mark.parametrize(("name", "metric"), [("", "paused"), ("transfer", "actions_paused")])
def test_an_approved_plan_is_lag_unless_it_is_paused(scrape, gateway, fake_clock, name, metric):
    gateway.propose(amount_minor=100)
    fake_clock.advance(7)
    assert scrape() == {"worker_lag_seconds": 7}

    pauses.pause(name, actor="operator")
    assert scrape() == {metric: 1}

    pauses.resume(name, actor="operator")
    gateway.work()
    assert scrape() == {}


def test_a_send_whose_worker_died_is_unknown_before_any_worker_notices(scrape, fake_clock):
    Scene().claim()
    assert scrape() == {}

    fake_clock.advance(35)
    pauses.pause(actor="operator")  # It holds back sends, and not recovery.

    assert scrape() == {
        "operations_unknown": 1,
        "oldest_unknown_seconds": 5,
        "worker_lag_seconds": 5,
        "paused": 1,
    }


def test_what_waits_for_an_operator_is_counted_apart(scrape, fake_clock):
    scene = Scene()
    scene.lose(committed=True)
    fake_clock.advance(60)
    scene.execute()
    incidents.raise_incident("one", "plan_altered", "The bytes changed.")
    fake_clock.advance(3600)

    assert scrape() == {"operations_quarantined": 1, "incidents_open": 1}


def test_send_latency_covers_recent_answers(scrape, gateway, fake_clock, monkeypatch):
    receipt = gateway.transfer.receipt
    for seconds in range(1, 11):
        slow = lambda key, seconds=seconds: fake_clock.advance(seconds) or receipt(key)  # noqa: E731
        monkeypatch.setattr(gateway.transfer, "receipt", slow)
        gateway.propose(f"order-{seconds}", amount_minor=seconds)
        gateway.work()

    assert scrape() == {
        "send_latency_seconds transfer 0.5": 5,
        "send_latency_seconds transfer 0.9": 9,
        "send_latency_seconds transfer 0.99": 10,
    }
    fake_clock.advance(600)
    assert scrape() == {}


@pytest.mark.extended
def test_a_scrape_does_no_more_work_as_history_grows(get, gateway, monkeypatch):
    monkeypatch.setattr("approvals.site.metrics.MAX_SENDS", 10)
    gateway.propose(amount_minor=100)
    gateway.work()
    plan, operation, attempt = (model.objects.values()[0] for model in (Plan, Operation, Attempt))

    def work_after_adding(numbers):
        ids = [f"bot/{number}" for number in numbers]
        Plan.objects.bulk_create(Plan(**plan | {"id": each}) for each in ids)
        Operation.objects.bulk_create(Operation(**operation | {"id": each}) for each in ids)
        Attempt.objects.bulk_create(
            Attempt(**attempt | {"id": None, "operation_id": each}) for each in ids
        )
        return work_of(get)

    assert work_after_adding(range(1000)) * 1.1 > work_after_adding(range(1000, 3000))


def test_the_guide_names_every_metric_and_no_other(get):
    served = {family.name for family in text_string_to_metric_families(get().text)}

    assert set(re.findall(r"counterfoil_\w+", GUIDE.read_text())) == served
