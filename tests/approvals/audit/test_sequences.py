"""The forgeries are made by the real code with one rule broken, so rows and events agree."""

import pytest
from django.core.management import call_command
from django.urls import reverse

from approvals.authority.sequences import Standing
from approvals.lifecycle import admit, passing, review
from approvals.models import Plan
from approvals.policy.rules import PolicyInput
from approvals.reconciliation import decisions
from effects.errors import EffectRejected
from effects.web.roles import Role
from tests.approvals.audit.scenes import (
    export,
    first_problem,
    problems,
    records_of,
    signed_again,
    verify_bundle,
)
from tests.fixtures.sequences import POLICY, Step, order, pay

pytestmark = pytest.mark.django_db(transaction=True)


def test_honest_sequences_verify_however_they_end(shop, gateway, monkeypatch):
    monkeypatch.setattr("approvals.audit.scopes.STREAMS_PER_SNAPSHOT", 3)
    shop.faults["pay"] = EffectRejected("No funds.")
    shop.propose()
    gateway.work()
    shop.approve(shop.propose(order(), pay(3_000_00), pay(3_000_00, "rest"), id="again"))
    gateway.work()
    shop.results["order"] = {}
    shop.propose(order("Q-2"), pay(), id="unfit")
    gateway.work()
    assert first_problem() is None
    counts = verify_bundle(export()).counts
    assert (counts["sequence"], counts["passed value"]) == (3, 4)


def test_a_sum_that_passes_over_a_middle_rule_is_no_escalation(shop, gateway):
    middle = 'name = "Middle"\naction = "pay"\ncurrency = "EUR"\nup_to_minor = 5_500_00\n'
    middle += 'then = "ask"\ngroup = "buyers"\n[[rule]]\nname = "Larger'
    gateway.activate(POLICY.replace('name = "Larger', middle))
    shop.approve(shop.propose(order(), pay(3_000_00), pay(3_000_00, "rest")))
    gateway.work()
    assert (shop.done, first_problem()) == (["order", "pay", "pay"], None)


def test_the_bundle_and_the_story_of_one_step_hold_the_whole(shop, gateway, client, tmp_path):
    shop.propose()
    gateway.work()
    call_command("audit", "export", "--operation", "buy", "--output", str(tmp_path / "b"))
    report = verify_bundle((tmp_path / "b").read_bytes())
    assert (problems(report), report.counts["plan"]) == ([], 4)
    assert any("For 2 passed values" in line for line in report.proved)

    client.force_login(gateway.person("auditor", Role.AUDITOR))
    page = client.get(reverse("approvals:audit_story", args=["bot", "buy@pay"])).text
    assert all(each in page for each in ("is unbroken", "Undo of", "PO-1", "buy@mail"))
    listed = client.get(reverse("approvals:audit")).text
    assert "Policy, as part of a sequence" in listed
    assert "Policy alone" not in listed


def test_the_story_of_one_step_tells_of_anothers_correction(shop, gateway, client):
    shop.propose()
    gateway.work()
    client.force_login(gateway.person("auditor", Role.AUDITOR))
    story = reverse("approvals:audit_story", args=["bot", "buy@order"])
    assert "may not show what stands" not in client.get(story).text

    payment = Plan.objects.get(id="bot/buy@pay")
    decisions.correct(payment, actor="olga", outcome="not_applied", reason="Back.", evidence="T-1")
    assert "pay&quot; was corrected to not applied" in client.get(story).text


def test_a_plan_that_is_left_out_is_missed(shop):
    shop.propose()
    kept = [each for each in records_of(export()) if each.get("name") != "operation:bot/buy@mail"]
    assert "one is missing" in problems(verify_bundle(signed_again(kept)))[0]


def test_a_value_that_the_earlier_step_did_not_give_is_found(shop, gateway, monkeypatch):
    monkeypatch.setattr(passing, "_value", lambda *_: "PO-2")
    shop.propose()
    gateway.work()
    assert 'arguments.order is not what step "order" had recorded' in first_problem()


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        (["second"], "before the step ahead of it was applied"),
        (["order.undo"], "a step that had not been applied"),
        (["order", "order.undo"], "while a step was open"),
        (["order", "second", "order.undo"], "although every step was applied"),
    ],
)
def test_a_plan_sent_out_of_turn_is_found(shop, monkeypatch, sent, why):
    shop.propose(order(), Step("second", order("Q-2").write))
    monkeypatch.setattr(review, "has_its_turn", lambda *_: True)
    monkeypatch.setattr(Standing, "required", [])
    for name in sent:
        admit.admit(f"bot/buy@{name}").send()
    assert why in first_problem()


def test_steps_that_escaped_the_rule_of_their_sum_are_found(shop, gateway, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(PolicyInput, "with_sum", lambda self, *_: self)
        shop.propose(order(), pay(3_000_00), pay(3_000_00, "rest"))
        gateway.work()
    assert 'the policy gives "Larger payments"' in first_problem()
