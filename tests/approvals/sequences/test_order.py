"""Steps run in order, and undos only for what was applied."""

import json

import pytest

from approvals.administration import agents
from approvals.lifecycle import admit
from approvals.models import Permit, Reservation
from approvals.sequences import decide
from effects.errors import EffectRejected
from effects.ledger import pauses
from effects.models import Incident
from tests.fixtures.sequences import POLICY, mail, order, pay

pytestmark = pytest.mark.django_db(transaction=True)


def test_each_step_is_sent_once_with_the_value_that_its_permit_pins(shop, gateway):
    sequence = shop.propose()
    gateway.work()
    assert shop.effects == [
        ("order", {"quote": "Q-1"}),
        ("pay", {"order": "PO-1", "amount_minor": 100, "payee": "SUP-42", "currency": "EUR"}),
        ("mail", {"about": ["Paid", "PO-1"]}),
    ]
    assert shop.statuses(sequence) == ["applied", "applied", "withdrawn", "applied", "applied"]
    assert json.loads(Permit.objects.get(plan="bot/buy@mail").passed) == {"/about/1": "PO-1"}


def test_nothing_is_sent_until_every_step_is_approved(shop, gateway):
    sequence = shop.propose(order(), pay(6_000_00))
    gateway.work()
    assert admit.admit("bot/buy@order").code == "out_of_order"
    assert (shop.done, shop.statuses(sequence)[0]) == ([], "awaiting_approval")
    shop.approve(sequence)
    for later in ("pay", "order.undo"):
        assert admit.admit(f"bot/buy@{later}").code == "out_of_order"
    gateway.work()
    assert shop.done == ["order", "pay"]


def test_a_new_policy_for_a_later_step_holds_the_first_back_before_any_review(shop, gateway):
    sequence = shop.propose()
    gateway.activate(POLICY.replace("5_000_00", "1"))
    assert admit.admit("bot/buy@order").code == "out_of_order"
    gateway.work()
    assert (shop.done, shop.statuses(sequence)[0]) == ([], "awaiting_approval")


def test_a_refused_payment_cancels_the_order_and_frees_its_key_for_a_person(shop, gateway):
    shop.faults["pay"] = EffectRejected("No funds.")
    sequence = shop.propose()
    gateway.work()
    assert shop.effects[1:] == [("cancel", {"number": "PO-1"})]
    assert shop.statuses(sequence) == ["undone", "applied", "applied", "not_applied", "withdrawn"]
    assert not Reservation.objects.exists()

    again = shop.propose(id="again")
    assert shop.standing(again).plans[0].reason == "undone_before"
    shop.approve(again)
    gateway.work()
    assert shop.done == ["order", "cancel", "order", "pay", "mail"]


def test_nothing_moves_while_a_step_is_in_doubt(shop, gateway, fake_clock):
    shop.faults["pay"] = "lose the reply"
    sequence = shop.propose()
    gateway.work()
    assert shop.statuses(sequence) == ["unknown", "applied", "approved", "unknown", "approved"]
    fake_clock.advance(2)
    gateway.work()
    assert shop.done == ["order", "pay", "mail"]


def test_a_later_step_that_ends_starts_no_undo_while_an_earlier_is_in_doubt(shop, gateway):
    shop.faults["pay"] = TimeoutError()
    sequence = shop.propose()
    gateway.work()
    gateway.activate(POLICY.replace(', "mail"', ""))
    gateway.work()
    assert shop.statuses(sequence) == ["unknown", "applied", "approved", "unknown", "denied"]


def test_an_undo_that_fails_leaves_what_stands_on_the_desk(shop, gateway):
    shop.faults = {"pay": EffectRejected("No funds."), "cancel": EffectRejected("Shipped.")}
    sequence = shop.propose()
    gateway.work()
    assert shop.statuses(sequence)[0] == "partly_applied"
    assert Incident.objects.get().detail == (
        'The sequence buy is partly applied. Step "pay" was not applied. The undo of step "order" '
        'was not applied. Step "order" is applied, and stands.'
    )


def test_an_undo_outlives_the_step_whose_expiry_calls_for_it(shop, gateway, fake_clock):
    pauses.pause("pay", actor="test", reason="")
    sequence = shop.propose()
    gateway.work()
    fake_clock.advance(86_400)
    gateway.work()
    assert (shop.done, shop.statuses(sequence)[0]) == (["order", "cancel"], "undone")


def test_an_undo_needs_authority_like_any_plan(shop, gateway):
    pauses.pause("pay", actor="test", reason="")
    sequence = shop.propose()
    gateway.work()
    agents.revoke("bot", actor="test")
    gateway.work()
    assert (shop.done, shop.statuses(sequence)[0]) == (["order"], "partly_applied")


def test_to_decline_a_started_sequence_runs_its_undos(shop, gateway):
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"')
    pauses.pause("pay", actor="test", reason="")
    shop.approve(sequence := shop.propose())
    gateway.work()
    decide.decline(sequence.id, gateway.approver, sequence.digest, reason="Too dear.")
    gateway.work()
    assert shop.statuses(sequence) == ["undone", "applied", "applied", "declined", "declined"]


@pytest.mark.parametrize(
    ("result", "why"),
    [
        ({}, "has nothing at /number"),
        ({"number": 7}, "valid string"),
        ({"number": "[secret]"}, "without this secret"),
    ],
)
def test_a_value_that_is_missing_or_unfit_ends_its_step_unsent(shop, gateway, result, why):
    shop.results["order"] = result
    sequence = shop.propose(order(), pay(), mail())
    gateway.work()
    payment = shop.standing(sequence).steps[1].plan
    assert (payment.status, payment.reason) == ("not_applied", "unfit_value")
    assert why in payment.detail
    assert (shop.done, shop.statuses(sequence)[0]) == (["order"], "partly_applied")


def test_no_undo_is_admitted_until_the_later_steps_have_ended(shop):
    shop.faults["pay"] = EffectRejected("No funds.")
    shop.propose()
    for step in ("order", "pay"):
        admit.admit(f"bot/buy@{step}").send()
    assert admit.admit("bot/buy@order.undo").code == "out_of_order"
