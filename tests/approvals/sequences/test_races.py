"""On PostgreSQL transactions overlap. Whichever comes first, a sequence acts as one."""

import threading
from functools import partial

import pytest
from django.db import connection

from approvals.administration import people
from approvals.errors import Duplicate
from approvals.lifecycle import admit, review, transitions
from approvals.models import Plan, Sequence
from approvals.sequences import decide, propose
from approvals.sequences.propose import Step
from effects import events, seam
from effects.errors import EffectRejected, OperationConflictError
from effects.ledger import pauses
from tests.effects.test_worker import running
from tests.fixtures.sequences import POLICY, mail, order, pay
from tests.racing import race, refusals, together
from tests.servers import wait_until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgresql]

ASK = '[[rule]]\nname = "All"\nthen = "ask"'
CAP = """
[[cap]]
name = "Each payee"
per = "payee"
currency = "EUR"
total_minor = 150
window_seconds = 3600
then = "deny"
"""
STOPS = {
    "withdraw": lambda gateway, _: propose.withdraw(gateway.agent, "buy"),
    "revoke": lambda gateway, sequence: decide.revoke(sequence.id, gateway.approver),
    "decline": lambda gateway, sequence: decide.decline(
        sequence.id, gateway.approver, sequence.digest, reason="Too dear."
    ),
}


def someone_waits():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_stat_clear_snapshot()")
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        return cursor.fetchone()


def overlapping(first, second, *, finish=lambda: None):
    """Leave the first call uncommitted until the second waits for it, or has returned."""
    begun, returned = threading.Event(), threading.Event()

    def lead():
        with seam.commit("test"):
            result = first()
            begun.set()
            wait_until(lambda: returned.is_set() or someone_waits())
            finish()
        return result

    def follow():
        wait_until(begun.is_set)
        try:
            return second()
        finally:
            returned.set()

    return race(lead, follow)


@pytest.mark.parametrize("stop", STOPS)
def test_an_admission_that_meets_a_stop_sends_nothing(shop, gateway, stop):
    gateway.activate(ASK)
    shop.approve(sequence := shop.propose())

    _, admission = overlapping(
        partial(STOPS[stop], gateway, sequence), partial(admit.admit, "bot/buy@order")
    )
    admission.send()
    gateway.work()

    status = {"withdraw": "withdrawn", "revoke": "awaiting_approval", "decline": "declined"}[stop]
    assert (shop.done, shop.statuses(sequence)[0]) == ([], status)


@pytest.mark.parametrize("stop", STOPS)
def test_a_stop_that_meets_a_workers_first_admission_is_refused_or_undoes_it(
    shop, gateway, monkeypatch, stop
):
    gateway.activate(ASK)
    shop.approve(sequence := shop.propose())
    admitting, permit = threading.Event(), admit._permit

    def permit_slowly(*arguments):
        if not admitting.is_set():
            admitting.set()
            wait_until(someone_waits)
        return permit(*arguments)

    def stop_meanwhile():
        wait_until(admitting.is_set)
        return STOPS[stop](gateway, sequence)

    monkeypatch.setattr(admit, "_permit", permit_slowly)
    refused = refusals(race(gateway.work, stop_meanwhile))
    gateway.work()

    expected = (0, ["order", "cancel"]) if stop == "decline" else (1, ["order", "pay", "mail"])
    assert (len(refused), shop.done) == expected


def test_two_workers_send_each_step_and_each_needed_undo_once(shop):
    def refuse_even_amounts(plan, idempotency_key, send=shop.actions["pay"].send):
        if plan.arguments["amount_minor"] % 2 == 0:
            raise EffectRejected("No funds.")
        return send(plan, idempotency_key)

    shop.actions["pay"].send = refuse_even_amounts
    with running() as one, running() as other:
        for number in range(1, 7):
            shop.propose(order(f"Q-{number}"), pay(number), mail(), id=f"buy-{number}")
        wait_until(lambda: not Sequence.objects.filter(ended_at=None).exists())

    statuses = Sequence.objects.order_by("id").values_list("status", flat=True)
    assert list(statuses) == ["applied", "undone"] * 3
    assert sorted(shop.done) == sorted(["order", "pay", "mail", "order", "cancel"] * 3)
    assert one.failures == other.failures == 0


def test_the_same_proposal_twice_at_once_is_recorded_once(shop, gateway):
    call = partial(propose.propose_sequence, gateway.agent, "buy", [order(), pay()])
    shop.propose(order("Q-0"), id="earlier")  # The first use of a business key locks the policy.

    assert [replayed for _, replayed in overlapping(call, call)] == [False, True]
    assert Plan.objects.filter(sequence="bot/buy").count() == 3


def test_of_two_proposals_with_one_id_and_no_step_in_common_one_is_refused(shop):
    first, second = (Step(name, order(name).write) for name in ("one", "other"))
    shop.propose(order("Q-0"), id="earlier")

    _, refusal = overlapping(partial(shop.propose, first), partial(shop.propose, second))

    assert isinstance(refusal, OperationConflictError)
    assert [plan.step for plan in Plan.objects.filter(sequence="bot/buy")] == ["one"]


def test_two_sequences_that_want_the_same_keys_in_opposite_orders_do_not_both_get_them(shop):
    steps = [Step(name, order(name).write) for name in ("one", "other")]
    shop.propose(order("Q-0"), id="earlier")

    _, refusal = overlapping(
        partial(shop.propose, *steps, id="a"), partial(shop.propose, *steps[::-1], id="b")
    )

    assert isinstance(refusal, Duplicate)
    assert not Plan.objects.filter(id__startswith="bot/b@").exists()


def test_two_sequences_cannot_both_take_the_last_of_a_cap(shop, gateway):
    gateway.activate(POLICY + CAP)
    steps = [pay(100, name, payee=name, order="PO-1") for name in ("one", "other")]

    both = overlapping(
        partial(shop.propose, *steps, id="a"), partial(shop.propose, *steps[::-1], id="b")
    )
    gateway.work()

    assert [shop.statuses(each)[0] for each in both] == ["applied", "denied"]
    assert shop.done == ["pay", "pay"]


def test_two_batches_that_meet_two_sequences_in_opposite_orders_do_not_deadlock(shop, gateway):
    both = [shop.propose(order(name), pay(), id=name) for name in "ab"]
    gateway.activate('[[rule]]\nname = "None"\nthen = "deny"')
    half_done = []

    def review_batch(*plan_ids):
        with seam.commit("admit"):
            seam.lock(map(events.stream_of, plan_ids))
            batch = {each.plan.id: each for each in transitions.read_locked(plan_ids)}
            review.run(batch[plan_ids[0]])
            half_done.append(plan_ids)
            wait_until(lambda: len(half_done) == 2 or someone_waits())
            review.run(batch[plan_ids[1]])

    together(
        partial(review_batch, "bot/a@order", "bot/b@order"),
        partial(review_batch, "bot/b@pay", "bot/a@pay"),
    )
    gateway.work()

    assert [shop.statuses(each)[0] for each in both] == ["denied", "denied"]


def test_an_approvers_leaving_does_not_deadlock_with_the_outcomes_of_two_sequences(shop, gateway):
    gateway.activate(ASK)
    pauses.pause("pay", actor="test", reason="")
    both = [shop.propose(order(name), pay(), id=name) for name in "ab"]
    for each in both:
        shop.approve(each)
    gateway.work()
    # One commit of outcomes takes these in this order, and no lock of the policy.
    first, second = sorted((each.members[0].stream for each in both), key=seam._lock_key)

    overlapping(
        partial(seam.lock, [first]),
        partial(people.set_active, gateway.approver, False, actor="test"),
        finish=partial(seam.lock, [second]),
    )
    gateway.work()

    assert [shop.statuses(each)[0] for each in both] == ["awaiting_approval"] * 2
