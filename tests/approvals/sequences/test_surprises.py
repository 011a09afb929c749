"""A sequence meets what it did not plan for: corrections, restores, new code and altered rows."""

import re

import pytest
from django.core.management import call_command

from approvals import actions
from approvals.audit import verification
from approvals.lifecycle import admit, propose, restore
from approvals.models import Plan
from approvals.reconciliation import decisions
from approvals.sequences.propose import Step, Write
from effects import interface, seam, triggers
from effects.errors import EffectRejected
from effects.ledger import incidents, pauses
from effects.models import Incident
from tests.fixtures.sequences import mail, order

pytestmark = pytest.mark.django_db(transaction=True)


def correct(plan_id, outcome):
    plan = Plan.objects.get(id=plan_id)
    decisions.correct(plan, actor="olga", outcome=outcome, reason="Seen.", evidence="Bank")


def stopped_at(action, shop, *steps):
    pauses.pause(action, actor="test", reason="")
    sequence = shop.propose(*steps)
    shop.gateway.work()
    return sequence


def go_on(action, shop):
    pauses.resume(action, actor="test")
    shop.gateway.work()


@pytest.mark.parametrize(
    "dispute",
    [
        lambda: correct("bot/buy@pay", "applied"),
        lambda: interface.raise_incident("bot/buy@pay", incidents.CONTRADICTION, "It was paid."),
    ],
)
def test_an_undo_waits_for_a_person_if_the_failed_step_was_applied_after_all(shop, dispute):
    shop.faults["pay"] = EffectRejected("No funds.")
    sequence = stopped_at("cancel", shop)
    dispute()
    go_on("cancel", shop)
    [undo] = shop.standing(sequence).required
    assert (shop.done, undo.reason) == (["order"], "step_disputed")
    assert undo.detail.startswith('Step "pay"')

    shop.approve(sequence)
    shop.gateway.work()
    assert shop.done == ["order", "cancel"]
    assert not verification.of_database().problems


def test_no_step_follows_one_that_was_not_applied_after_all(shop, gateway, fake_clock):
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"')
    shop.approve(sequence := stopped_at("mail", shop))
    gateway.work()
    fake_clock.advance(1)
    correct("bot/buy@pay", "not_applied")
    go_on("mail", shop)
    assert (shop.done, shop.statuses(sequence)[0]) == (["order", "pay"], "awaiting_approval")


def test_an_undo_is_asked_about_again_if_a_restored_step_ends_unsent(shop, gateway, fake_clock):
    sequence = stopped_at("pay", shop)
    restore.resume(seam.now(), senders_stopped=True, doubt_seconds=0, actor="test")
    pauses.resume("", actor="test")
    shop.approve(sequence)
    fake_clock.advance(86_400)
    gateway.work()
    [undo] = shop.standing(sequence).required
    assert (shop.done, undo.status) == (["order"], "awaiting_approval")
    assert 'Step "pay" was open in a backup' in undo.detail


def test_no_step_is_sent_while_a_later_plan_is_stranded(shop, gateway, fake_clock):
    sequence = shop.propose()
    versions = actions.registered.pop("cancel")
    gateway.work()
    assert (shop.done, shop.statuses(sequence)[0]) == ([], "approved")
    actions.registered["cancel"] = versions
    fake_clock.advance(60)
    gateway.work()
    assert shop.done == ["order", "pay", "mail"]


def test_a_step_in_doubt_has_look_alikes_by_the_values_passed_to_it(shop, gateway):
    shop.faults["mail"] = TimeoutError()
    shop.propose(order(), mail())
    gateway.work()
    alone, _ = propose.propose(gateway.agent, "again", "mail", {"about": ["Paid", "PO-1"]})
    assert alone.reason == "look_alike_unknown"

    other = shop.propose(order("Q-2"), mail(), id="other")  # The shop gives it PO-1 too.
    gateway.work()
    assert shop.standing(other).steps[1].plan.reason == "look_alike_unknown"


def test_a_step_is_not_sent_once_the_one_ahead_has_been_cut_from_its_sequence(shop, gateway):
    sequence = stopped_at("pay", shop)
    with triggers.lifted():
        Plan.objects.filter(id="bot/buy@pay").update(sequence=None)
    assert admit.admit("bot/buy@mail").code == "plan_altered"
    gateway.work()
    assert (shop.done, shop.statuses(sequence)[0]) == (["order", "cancel"], "undone")


def test_the_incident_of_a_summed_step_names_the_one_that_was_altered(shop, gateway):
    payment = Write("pay", {"order": "PO-1", "amount_minor": 100})
    shop.propose(Step("first", payment), Step("second", payment))
    with triggers.lifted():
        Plan.objects.filter(id="bot/buy@second").update(amount_minor=1)
    gateway.work()
    assert shop.done == []
    assert 'summed with step "second"' in Incident.objects.get(operation_id="bot/buy@first").detail


def test_to_confirm_by_command_warns_of_the_values_that_later_plans_need(shop, gateway, capsys):
    shop.faults["order"] = TimeoutError()
    shop.propose()
    gateway.work()
    confirm = ["confirm", "bot/buy@order", "--actor=o", "--reason=r", "--evidence-reference=e"]
    call_command("ledger", *confirm, "--dry-run")
    assert re.search("--output-json.*/number", capsys.readouterr().err, re.DOTALL)
    call_command("ledger", *confirm, '--output-json={"number": "PO-7"}')
    assert not capsys.readouterr().err
    gateway.work()
    assert shop.effects[-1] == ("mail", {"about": ["Paid", "PO-7"]})
    assert not verification.of_database().problems
