"""The deadline and the bounds of a read during a request."""

import threading
from concurrent.futures import wait

import pytest
from django.utils import timezone, translation

import approvals
from approvals.errors import DestinationUnavailable
from approvals.lifecycle import propose, readings
from approvals.models import Plan
from approvals.outbound import reads
from approvals.web.plan import destination_check
from tests.servers import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


class Stuck(approvals.Action):
    name = "stuck"
    timeout_seconds = 0.05

    class Arguments(approvals.Arguments):
        pass

    def __init__(self):
        self.answering, self.calls = threading.Event(), []

    def read(self, arguments):
        self.calls.append(arguments)
        self.answering.wait(DEADLINE_SECONDS)
        return approvals.Reading(facts={"price": 1})

    def send(self, plan, idempotency_key):
        return {}


class StuckQuery(Stuck):
    name = "stuck_query"
    read_only = True
    query = Stuck.read


@pytest.fixture
def register(gateway, settings):
    def register(kind):
        registered.append(approvals.register(kind()))
        return registered[-1]

    registered = []
    settings.COUNTERFOIL_MAX_READS = 8
    yield register
    for action in registered:
        action.answering.set()
    wait_until(lambda: not reads._under_way.total())


def test_a_read_past_its_deadline_records_nothing_and_counts_until_it_ends(register, gateway):
    action = register(Stuck)

    for _ in range(4):
        with pytest.raises(DestinationUnavailable):
            propose.propose(gateway.agent, "one", "stuck", {})
    assert (len(action.calls), Plan.objects.count()) == (2, 0)

    action.answering.set()
    action.timeout_seconds = DEADLINE_SECONDS
    wait_until(lambda: not reads._under_way.total())
    assert propose.propose(gateway.agent, "one", "stuck", {})[0].document.facts == {"price": 1}


def test_a_read_only_action_has_a_deadline_too(register, gateway):
    register(StuckQuery)

    with pytest.raises(DestinationUnavailable):
        readings.query(gateway.agent, "stuck_query", {})


def test_a_page_does_not_wait_for_an_action_that_is_at_its_bound(register, gateway):
    action = register(Stuck)
    action.answering.set()
    action.timeout_seconds = DEADLINE_SECONDS
    plans = [propose.propose(gateway.agent, name, "stuck", {})[0] for name in "abcde"]
    assert set(destination_check.check(plans, DEADLINE_SECONDS).values()) == {None}
    assert len(action.calls) == 10
    action.answering.clear()

    assert set(destination_check.check(plans, 0.5).values()) == {destination_check.SLOW}
    found = destination_check.check(plans, DEADLINE_SECONDS)

    assert set(found.values()) == {destination_check.FAILED}


def test_actions_that_hang_leave_room_for_others_and_have_an_overall_bound(settings):
    settings.COUNTERFOIL_MAX_READS = 8
    answering, started = threading.Event(), []

    def count_started(name):
        for count in range(9):
            try:
                started.append(reads.start(name, answering.wait))
            except reads.TooManyReads:
                return count
        return None

    counts = [count_started(name) for name in "abcdefg"]
    answering.set()
    wait(started)

    assert counts == [2, 2, 1, 1, 1, 1, 0]


def test_a_read_has_its_requests_time_zone_and_language():
    def read():
        return timezone.get_current_timezone_name(), translation.get_language()

    with timezone.override("Asia/Tokyo"), translation.override("de"):
        assert reads.start("any", read).result() == ("Asia/Tokyo", "de")
