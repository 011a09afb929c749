from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from approvals.authority import caps, policies
from approvals.lifecycle import decide, propose
from approvals.models import Plan, Reservation
from approvals.web.overview import chart, figures
from effects import EffectRejected
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY

pytestmark = pytest.mark.django_db(transaction=True)

LARGEST = 2**63 - 1
DAY = 86_400
CAP = """
[[cap]]
name = "Daily {per}"
per = "{per}"
currency = "EUR"
total_minor = 1_000_000
window_seconds = 86_400
then = "ask"
"""

NONE = Plan.objects.none()


@pytest.fixture
def page(client, gateway):
    client.force_login(gateway.approver)
    return lambda: client.get(reverse("approvals:overview")).text


def test_what_waits_is_summed_exactly_in_each_currency(gateway, page, fake_clock):
    gateway.propose("expired")
    fake_clock.advance(DAY - 1800)
    gateway.propose("first", LARGEST)
    fake_clock.advance(DAY - 1800)
    gateway.propose("second", LARGEST)
    gateway.propose("yen", 700, currency="JPY")
    gateway.propose("allowed", 100)
    backlog = figures.waiting(NONE, fake_clock.now())

    assert (backlog.count, backlog.urgent) == (3, 1)
    assert backlog.totals == [("EUR", 2 * LARGEST), ("JPY", 700)]
    assert figures.under_way(NONE).totals == [("EUR", 100)]
    assert "184,467,440,737,095,516.14" in page()


def test_what_is_unknown_includes_what_is_quarantined(gateway, fake_clock):
    gateway.propose("applied", 1)
    gateway.work()
    gateway.transfer.faults = [TimeoutError()] * 100
    gateway.propose("quarantined", 20)
    gateway.work()
    fake_clock.advance(2 * DAY)
    gateway.propose("unknown", 300)
    gateway.work()
    backlog = figures.in_doubt(NONE)

    assert (backlog.count, backlog.urgent, backlog.totals) == (2, 1, [("EUR", 320)])


def test_time_to_decision_counts_only_peoples_recent_decisions(gateway, fake_clock):
    gateway.approve(gateway.propose("long-ago"))
    fake_clock.advance(15 * DAY)
    gateway.propose("allowed", 100)
    assert figures.decision_times(NONE, fake_clock.now()) is None

    for minutes in range(1, 11):
        plan = gateway.propose(f"after-{minutes}")
        fake_clock.advance(minutes * 60)
        decide.decline(plan.id, gateway.approver, plan.digest, reason="No.")
    assert figures.decision_times(NONE, fake_clock.now()) == figures.DecisionTimes(10, 330, 540)


def test_outcomes_fall_on_the_utc_day_on_which_they_came(gateway, fake_clock):
    fake_clock.time = datetime(2026, 3, 1, 23, 59, 59, tzinfo=UTC)
    gateway.propose("applied", 100)
    gateway.propose("withdrawn")
    gateway.work()
    fake_clock.advance(1)
    propose.withdraw(gateway.agent, "withdrawn")
    gateway.transfer.faults = [EffectRejected("No.", receipt=True)]
    gateway.propose("refused", 100)
    gateway.work()

    def counted():
        return {
            day.date.day: day.counts
            for day in figures.outcomes_by_day(NONE, fake_clock.now())
            if day.total
        }

    assert counted() == {1: [1, 0, 0, 0], 2: [0, 1, 0, 1]}
    fake_clock.advance(13 * DAY)
    assert counted() == {2: [0, 1, 0, 1]}


def test_cap_use_shows_the_fullest_scopes_within_the_window(gateway, page, fake_clock):
    gateway.activate(POLICY + "".join(CAP.format(per=per) for per in ("payee", "subject", "all")))
    gateway.propose("yesterday", 500_000)
    fake_clock.advance(DAY)
    for number, amount in enumerate([100_000, 399_999, 200_000, 300_000]):
        gateway.propose(f"today-{number}", amount, payee=f"SUP-{number}")
    policy = policies.policy_of(policies.active())
    shares = [figures.top_cap_usage(cap, NONE, fake_clock.now()) for cap in policy.caps]

    assert [[(share.scope, share.percent) for share in each] for each in shares] == [
        [("SUP-1", 39), ("SUP-3", 30), ("SUP-2", 20)],
        [("buyer", 99)],
        [(None, 99)],
    ]
    assert "at most EUR 10,000.00 within 24 hours" in page()


def test_a_plan_may_release_its_share_of_a_cap_while_it_is_counted(gateway, page, monkeypatch):
    gateway.activate(POLICY + CAP.format(per="payee"))
    plan, total = gateway.propose("gone", 1000, payee="SUP-7"), caps.total

    def total_and_release(priced):
        amount_minor = total(priced)
        if priced.model is Reservation:
            caps.release(plan)
        return amount_minor

    monkeypatch.setattr(caps, "total", total_and_release)
    assert "sup-7" in page()


def test_the_queries_do_not_grow_with_the_plans(gateway, page):
    gateway.activate(POLICY + CAP.format(per="agent"))
    page()  # It counts past days once.
    counts = []
    for numbers in (range(1), range(1, 15)):
        for number in numbers:
            gateway.propose(f"large-{number}")
            gateway.propose(f"small-{number}", 100)
        with CaptureQueriesContext(connection) as queries:
            page()
        counts.append(len(queries))

    assert counts[0] == counts[1]


def test_an_empty_overview_says_what_to_do_next(gateway, client, page):
    assert "An admin sets the policy" in page()
    client.force_login(gateway.person("admin", Role.ADMIN))
    assert "give an agent its token" in page()
    assert "COUNTERFOIL_SMTP_URL" in page()


def test_people_whom_no_mail_can_reach_are_counted(gateway, mail_server, page):
    assert "No mail can reach" not in page()
    gateway.person("on-call", Role.APPROVER, Role.OPERATOR)
    assert "No mail can reach 1 of" in page()


def test_someone_with_no_role_is_refused(gateway, client):
    client.force_login(gateway.subject)
    assert client.get(reverse("approvals:overview")).status_code == 403


@pytest.mark.parametrize(
    ("row", "ticks"),
    [
        ([0], [0, 1]),
        ([3, 4], [0, 2, 4, 6, 8]),
        ([19_997, 1, 1, 1], [0, 5000, 10_000, 15_000, 20_000]),
    ],
)
def test_the_chart_has_a_round_scale_and_hides_no_outcome(row, ticks):
    drawing = chart.stacked([row])
    segments = drawing.columns[0].segments

    assert [value for value, _ in drawing.ticks] == ticks
    assert len(segments) == sum(map(bool, row))
    assert all(each.y >= 0 and each.height >= chart.MIN_SEGMENT_HEIGHT for each in segments)
