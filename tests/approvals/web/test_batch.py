import re
import threading

import pytest

from approvals import Reading
from approvals.lifecycle import decide, propose
from approvals.models import Approval
from effects import EffectRejected
from effects.web.roles import Role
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


def shown_page(client, *plans):
    """Go to the confirmation as a browser does, and return its address."""
    fields = selection(*plans, form_author="the page's signature")
    return client.post(URL, fields, headers={"Accept": "text/html"})["Location"]


@pytest.mark.django_db(transaction=True)
def test_a_batchs_own_plans_raise_no_warning_against_it(gateway, approver, monkeypatch):
    plans = [gateway.propose(f"small-{number}", 600_000 + number) for number in range(9)]
    plans.append(gateway.propose("ordinary", 1_900_000))
    approve = decide.approve
    # A quick worker applies each plan before the next is approved.
    monkeypatch.setattr(decide, "approve", lambda *a, **k: (approve(*a, **k), gateway.work()))
    assert warnings(approver.post(URL, selection(*plans))) == []
    response = approver.post(URL, selection(*plans, decision="approve"))
    assert "You approved 10 plans" in words(response)
    assert gateway.transfer.sends == 10


def test_sending_the_form_again_gives_the_true_results(gateway, approver):
    fields = selection(gateway.propose(), decision="approve")
    for _ in range(2):
        assert "You approved 1 plan" in words(approver.post(URL, fields))
    assert approved() == ["bot/one"]


def test_results_follow_the_plans_and_are_for_their_person_alone(gateway, approver, client_of):
    plans = gateway.propose("a"), gateway.propose("b", 700_000)
    here = shown_page(approver, *plans)
    first = approver.post(here, selection(*plans, decision="approve"))
    poll = {"HX-Request": "true", "X-Shown": re.search(r'"X-Shown": "(\w+)"', first.text)[1]}
    assert approver.get(here, headers=poll).status_code == 204
    decide.revoke("bot/b", gateway.approver)
    text = words(approver.get(here, headers=poll))
    assert "You approved 1 plan" in text
    assert "Your approval was taken back." in text
    other = client_of(gateway.person("other", Role.APPROVER))
    assert "no longer kept" in words(other.get(here, follow=True))


def test_a_change_behind_the_confirmation_stops_the_click(gateway, approver, paid):
    paid(payee="SUP-7")
    steady, changing = gateway.propose("a"), gateway.propose("b", 700_000, payee="SUP-7")
    here, read = shown_page(approver, steady, changing), gateway.transfer.read
    gateway.transfer.read = lambda arguments: (
        Reading({"payee": 2}, {}) if arguments["payee"] == "SUP-7" else read(arguments)
    )
    stopped = approver.post(here, selection(steady, changing, decision="approve", reason="Weekly"))
    assert (stopped.status_code, warnings(stopped), approved()) == (409, ["stale"], [])
    assert "Weekly" in stopped.text
    assert "Approve 1 plan?" in words(stopped)
    text = words(approver.post(here, selection(steady, decision="approve")))
    assert approved() == ["bot/a"]
    assert "left out of the confirmation" in text


@pytest.mark.django_db(transaction=True)
def test_plans_that_spend_one_revision_are_pointed_out_and_their_fates_shown(gateway, approver):
    transfer, send = gateway.transfer, gateway.transfer.send

    def send_and_raise_the_revision(plan, idempotency_key):
        with one_at_a_time:
            if plan.expected != transfer.expected:
                raise EffectRejected("The revision has moved.", receipt=True, reason="stale")
            transfer.expected["payee"] += 1
        return send(plan, idempotency_key)

    one_at_a_time, transfer.send = threading.Lock(), send_and_raise_the_revision
    transfer.expected["payee"] = 2  # The plan that was applied before expected 1.
    plans = [gateway.propose(name, 900_000 + ord(name)) for name in "abc"]
    here = shown_page(approver, *plans)
    assert "3 plans expect the same revision of payee." in words(approver.get(here))
    approver.post(here, selection(*plans, decision="approve"))
    gateway.work()
    text = words(approver.get(here))
    assert "2 Not applied 1 Applied" in text
    assert text.count("The revision has moved.") == 2


def test_results_do_not_deny_an_approval_that_was_taken_back(gateway, approver):
    here = shown_page(approver, plan := gateway.propose())
    approver.post(here, selection(plan, decision="approve"))
    decide.revoke(plan.id, gateway.approver)
    poll = approver.get(here, headers={"HX-Request": "true"})
    assert "Your approval was taken back." in words(poll)
    assert "Nothing was approved" not in words(poll)


def test_results_ask_for_no_decision_on_a_plan_that_has_ended(gateway, approver):
    plain, warned = gateway.propose("a"), gateway.propose("b", 700_000, payee="SUP-7")
    here = shown_page(approver, plain, warned)
    approver.post(here, selection(plain, decision="approve"))
    approver.post(here, selection(plain, warned, decision="approve"))
    assert "open it to decide" in words(approver.get(here))
    decide.decline(warned.id, gateway.approver, warned.digest, reason="Unknown payee")
    page = approver.get(here)
    assert ("open it to decide" in words(page), warnings(page)) == (False, [])
    assert "Unknown payee" in words(page)
