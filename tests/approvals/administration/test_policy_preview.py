import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.administration import policy_impact, policy_preview
from approvals.authority import policies
from approvals.models import Plan
from tests.approvals.policy.writing import CAP, toml
from tests.fixtures.gateway import POLICY

GENEROUS = POLICY.replace("500_000", "2_000_000")


def forecast(text):
    return policy_preview.build(text, policies.active())


def shifts(found):
    return [(each.before.text, each.after.text, each.count) for each in found.shifts]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("text", "words", "status"),
    [
        (GENEROUS, "Sent without approval", "applied"),
        (POLICY + "quorum = 2\n", "Needs 2 approvers", "awaiting_approval"),
        (POLICY.replace('"ask"', '"deny"'), "Denied", "denied"),
        (POLICY + "expires_seconds = 60\n", "Expired", "expired"),
        (GENEROUS + toml(caps=[f'{CAP}; then = "deny"']), "Denied by a cap", "denied"),
    ],
)
def test_the_forecast_for_a_waiting_plan_comes_true(fake_clock, gateway, text, words, status):
    plan = gateway.propose()
    fake_clock.advance(60)

    assert shifts(forecast(text).open_plans) == [("Needs 1 approver", words, 1)]
    assert (gateway.status(plan), policies.active().number) == ("awaiting_approval", 1)

    gateway.activate(text)
    gateway.work()
    assert gateway.status(plan) == status


def test_a_new_name_or_a_cap_that_keeps_asking_changes_no_decision(gateway):
    gateway.propose("small", 400_000)
    gateway.propose("waiting", 700_000)
    text = GENEROUS.replace("Other", "Large") + toml(caps=[f'{CAP}; then = "ask"'])
    found = forecast(text).open_plans
    assert (found.examined, found.shifts) == (2, [])


@pytest.mark.django_db(transaction=True)
def test_recent_plans_are_compared_and_unsettled_ones_counted(fake_clock, gateway):
    gateway.propose("old", 100)
    gateway.work()
    fake_clock.advance(31 * 86_400)
    gateway.transfer.faults = [TimeoutError()]
    gateway.propose("lost", 200)
    gateway.work()

    found = forecast(toml('then = "deny"'))
    assert shifts(found.recent_plans) == [("Sent without approval", "Denied", 1)]
    assert found.unsettled == 1


def copies(plan, numbers):
    fields = Plan.objects.values().get(id=plan.id)
    Plan.objects.bulk_create(
        Plan(**fields | {"id": f"bot/{number}", "payee": f"P{number}"}) for number in numbers
    )


def test_a_longer_queue_takes_no_more_queries(gateway, monkeypatch):
    monkeypatch.setattr(policy_impact, "MAX_OPEN", 20)
    plan, counts = gateway.propose(), []
    for numbers in (range(30), range(30, 300)):
        copies(plan, numbers)
        with CaptureQueriesContext(connection) as queries:
            found = forecast(GENEROUS + toml(caps=[f'{CAP}; then = "deny"'])).open_plans
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert (found.total, found.examined, found.changed) == (301, 20, 20)
    assert len(found.shifts[0].examples) == policy_impact.EXAMPLES


def test_many_cap_totals_end_the_forecast_early(gateway, monkeypatch):
    monkeypatch.setattr(policy_impact, "MAX_CAP_TOTALS", 5)
    copies(gateway.propose(), range(30))
    per_payee = toml(caps=[f'{CAP}; then = "deny"']).replace("agent", "payee")
    found = forecast(POLICY + per_payee).open_plans
    assert (found.total, found.examined) == (31, 5)


def test_a_diff_marks_lines_that_look_like_its_own_marks():
    assert policy_preview.diff("@@ a\n--- b\n", "@@ a\n+++ c\u2028d\n") == [
        (" ", "@@ a"),
        ("-", "--- b"),
        ("+", "+++ c\u2028d"),
    ]
