import pytest

from approvals.administration import agents
from approvals.lifecycle import propose
from approvals.models import Agent, Plan
from effects import EffectRejected
from tests.fixtures.gateway import POLICY
from tests.racing import race

pytestmark = pytest.mark.django_db(transaction=True)


def cap(per="agent", then="ask", total_minor=1_000_000):
    return (
        f'\n[[cap]]\nname = "Daily total"\nper = "{per}"\ncurrency = "EUR"\n'
        f'total_minor = {total_minor}\nwindow_seconds = 86_400\nthen = "{then}"\n'
    )


def statuses():
    return sorted(Plan.objects.values_list("status", flat=True))


def test_of_five_orders_at_once_two_pass_and_an_unknown_one_still_counts(gateway, fake_clock):
    gateway.activate(POLICY + cap())
    gateway.transfer.faults = ["lose the reply"]
    race(*[lambda n=n: gateway.propose(str(n), 490_000, payee=f"SUP-{n}") for n in range(5)])
    gateway.work()
    assert statuses() == ["applied", *["awaiting_approval"] * 3, "unknown"]
    assert gateway.propose("sixth", 490_000).reason == "cap_exceeded"
    assert len(gateway.transfer.effects) == 2


def test_what_was_not_applied_or_has_left_the_window_no_longer_counts(gateway, fake_clock):
    gateway.activate(POLICY + cap(total_minor=100))
    gateway.transfer.faults = [EffectRejected("No")]
    for name in ("refused", "applied"):
        assert gateway.propose(name, 100).status == "approved"
        gateway.work()
    fake_clock.advance(86_399)
    assert gateway.propose("early", 1).status == "awaiting_approval"
    fake_clock.advance(1)
    assert gateway.propose("next-day", 100).status == "approved"


def test_a_later_reservation_does_not_unseat_an_earlier_one(gateway):
    gateway.activate(POLICY + cap(total_minor=100))
    gateway.propose("first", 100)
    gateway.approve(gateway.propose("second", 99))
    gateway.work()
    assert statuses() == ["applied", "applied"]


def test_an_approval_does_not_get_past_a_cap_that_denies(gateway):
    gateway.activate(POLICY + cap(then="deny"))
    plans = [gateway.propose(str(n), 600_000) for n in range(2)]
    race(*[lambda plan=plan: gateway.approve(plan) for plan in plans])
    gateway.work()
    assert (statuses(), gateway.transfer.sends) == (["applied", "denied"], 1)


@pytest.mark.parametrize(
    ("per", "passes"), [("agent", True), ("payee", True), ("subject", False), ("all", False)]
)
def test_a_cap_counts_within_its_scope(gateway, per, passes):
    gateway.activate(POLICY + cap(per, total_minor=100))
    gateway.propose("first", 100)
    agents.add("other", gateway.subject, actor="test")
    arguments = {"payee": "SUP-17", "amount_minor": 100}
    plan, _ = propose.propose(Agent.objects.get(name="other"), "one", "transfer", arguments)
    assert (plan.status == "approved") is passes


def test_sums_beyond_64_bits_stay_exact(gateway):
    largest = 2**63 - 1
    gateway.activate('[[rule]]\nname = "All"\nthen = "allow"\n' + cap(total_minor=largest))
    gateway.propose("one", largest)
    gateway.approve(gateway.propose("two", largest))
    assert gateway.propose("three", 1).reason == "cap_exceeded"


def test_an_order_split_under_a_cap_meets_the_rule_that_the_whole_would_have(gateway):
    gateway.activate(POLICY + 'group = "finance"\nquorum = 2\n' + cap(total_minor=100))
    plan = gateway.propose("small", 101)
    assert (plan.status, plan.group, plan.quorum) == ("awaiting_approval", "finance", 2)


def test_a_plan_sent_to_a_person_stays_with_a_person(gateway):
    gateway.activate(POLICY + cap(total_minor=100))
    plan = gateway.propose("small", 101)
    gateway.activate(POLICY)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("awaiting_approval", 0)


def test_another_spelling_of_the_payee_shares_its_cap(gateway):
    gateway.activate(POLICY + cap("payee", total_minor=100))
    gateway.propose("first", 100, payee="SUP-42")
    assert gateway.propose("second", 1, payee=" sup-42\u200b").reason == "cap_exceeded"
