import pytest

from approvals.lifecycle import propose
from approvals.models import Approval
from tests.approvals.web.reading import warnings, words
from tests.fixtures.gateway import POLICY

URL = "/plans/approve/"


@pytest.fixture(autouse=True)
def _known_payee(paid):
    paid()


def selection(*plans, **fields):
    return {"plan": [f"{plan.id} {plan.digest}" for plan in plans], **fields}


def approved():
    return sorted(Approval.objects.values_list("plan_id", flat=True))


def test_the_confirmation_totals_by_currency_shows_each_plan_and_approves_nothing(
    gateway, approver, paid
):
    paid(1500, currency="JPY")
    plans = [gateway.propose("a"), gateway.propose("b", 600_050)]
    plans.append(gateway.propose("c", 2000, currency="JPY"))
    text = words(approver.post(URL, selection(*plans, plans[0])))
    assert "Total in EUREUR 18,500.50 Total in JPYJPY 2,000" in text
    assert all(plan.digest in text for plan in plans)
    assert text.count("payee_name Example Metals") == 3
    assert approved() == []


def test_each_plan_gets_its_own_result(gateway, approver):
    good, gone, changed = (gateway.propose(name, 600_000 + ord(name)) for name in "abc")
    warned = gateway.propose("d", payee="SUP-1")
    gateway.propose("arrived-meanwhile", 700_000)
    propose.withdraw(gateway.agent, "b")
    changed.digest = "0" * 64
    fields = selection(good, gone, changed, warned, decision="approve", reason="Weekly run")
    fields["plan"].append("no\x00thing")
    text = words(approver.post(URL, fields))
    assert approved() == ["bot/a"]
    assert Approval.objects.get().reason == "Weekly run"
    for result in ("withdrew", "not the plan that you were shown", "has a warning", "no such plan"):
        assert result in text


def test_a_plan_that_went_stale_after_the_confirmation_is_refused(gateway, approver):
    plan = gateway.propose()
    assert approver.post(URL, selection(plan)).status_code == 200
    gateway.transfer.expected["payee"] = 2
    response = approver.post(URL, selection(plan, decision="approve"))
    assert (response.status_code, warnings(response), approved()) == (409, ["stale"], [])


def test_a_plan_whose_facts_cannot_be_checked_is_refused(gateway, approver):
    plan = gateway.propose()
    gateway.transfer.read = lambda arguments: 1 / 0
    response = approver.post(URL, selection(plan, decision="approve"))
    assert (warnings(response), approved()) == (["unchecked"], [])


def test_a_batch_cannot_walk_through_a_cap(gateway, approver):
    cap = 'name = "Daily"\nper = "all"\ncurrency = "EUR"\ntotal_minor = 1_000_000\n'
    gateway.activate(f'{POLICY}[[cap]]\n{cap}window_seconds = 86400\nthen = "ask"')
    plans = gateway.propose("a", 600_000), gateway.propose("b", 700_000)
    response = approver.post(URL, selection(*plans, decision="approve"))
    assert (warnings(response), approved()) == (["cap_exceeded"], ["bot/a"])


@pytest.mark.parametrize(("count", "advice"), [(0, "at least one"), (51, "at most 50")])
def test_too_few_or_too_many_lead_back_to_the_inbox(approver, count, advice):
    fields = {"plan": [f"bot/{number} x" for number in range(count)]}
    assert advice in words(approver.post(URL, fields, follow=True))


def test_a_reason_that_is_too_long_is_kept_and_approves_nothing(gateway, approver):
    fields = selection(gateway.propose(), decision="approve", reason="x" * 4001)
    response = approver.post(URL, fields)
    assert (response.status_code, approved()) == (422, [])
    assert "x" * 4001 in response.text
