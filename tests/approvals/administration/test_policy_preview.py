import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.administration import policy_impact, policy_preview
from approvals.authority import policies
from approvals.lifecycle import propose, review, transitions
from approvals.models import Plan
from effects import canonical, seam
from effects.web.roles import Role
from tests.approvals.policy.writing import CAP, toml
from tests.fixtures.gateway import POLICY
from tests.fixtures.orders import MATRIX, add_staff, order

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

    def copy(number):
        text = plan.canonical.replace(plan.payee, payee := f"P{number}")
        own = {"payee": payee, "canonical": text, "digest": canonical.digest(text)}
        return Plan(**fields | own | {"id": f"bot/{number}"})

    Plan.objects.bulk_create(map(copy, numbers))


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


@pytest.fixture
def half_approved(gateway):
    staff = add_staff(gateway)
    gateway.activate(MATRIX)
    plan, _ = propose.propose(gateway.agent, "one", "costed_order", order(2_500_000, "sales"))
    gateway.approve(plan, staff["ana"])
    return plan


@pytest.mark.parametrize(
    ("old", "new", "words", "status"),
    [
        ("2000000", "3000000", "Sent on the approvals already given", "approved"),
        ('"cfo"', '"board"', "then 1 approver from the group board", "awaiting_approval"),
        ('"owner-"', '"head-"', "Loses 1 approval already given", "awaiting_approval"),
        ("l.cost_centre", "l.missing", 'the rule "Larger orders" cannot decide it', "denied"),
    ],
)
def test_a_changed_chain_is_forecast_with_its_approvals(
    gateway, half_approved, old, new, words, status
):
    found = forecast(text := MATRIX.replace(old, new)).open_plans
    assert words in found.shifts[0].after.text
    assert (found.released, found.denied) == (status == "approved", status == "denied")
    gateway.activate(text)
    assert review.judge(transitions.unlocked(half_approved, seam.now())).status == status


def test_conditions_see_the_facts_the_payee_and_the_subject(gateway):
    gateway.propose()
    when = 'facts.payee_name == "Example Metals" && payee == "SUP-42" && subject == "buyer"'
    assert forecast(toml(f"then = 'allow'; when = '{when}'")).open_plans.released == 1


def test_private_plans_are_counted_only_for_those_who_may_read_them(gateway):
    admin = gateway.person("admin", Role.ADMIN)
    assert not policy_preview.build(GENEROUS, policies.active(), admin).may_hide
    gateway.activate(POLICY + "private = true")
    gateway.propose()

    hidden = policy_preview.build(GENEROUS, policies.active(), admin)
    assert (hidden.open_plans.total, hidden.open_plans.shifts, hidden.may_hide) == (0, [], True)
    auditor = gateway.person("auditor", Role.ADMIN, Role.AUDITOR)
    shown = policy_preview.build(GENEROUS, policies.active(), auditor)
    assert (shown.open_plans.released, shown.may_hide) == (1, False)
