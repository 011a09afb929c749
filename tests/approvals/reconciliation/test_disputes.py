"""What a finding or a correction does to other plans, and where a correction is shown."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from approvals.api import responses, sequences
from approvals.audit import verification
from approvals.authority.sequences import Standing
from approvals.errors import Duplicate
from approvals.lifecycle import admit, restore
from approvals.models import Finding, Plan, Reservation, Sequence
from approvals.notifications import sequences as notified
from approvals.reconciliation import decisions
from approvals.sequences import decide
from approvals.sequences.propose import Step, Write, propose_sequence
from effects import EffectRejected
from effects.desk import resolving
from effects.errors import Refused
from effects.ledger import pauses
from effects.web.roles import Role
from tests.approvals.reconciliation.books import found, row

LARGE = 900_000


def state(plan):
    return Plan.objects.values_list("status", "reason").get(id=plan.id)


def correct(plan, outcome, **options):
    proof = {"reason": "The <b>bank</b> says so.", "evidence": "Letter 12"}
    return decisions.correct(plan, actor="olga", outcome=outcome, **proof, **options)


def test_an_invoice_that_was_paid_by_hand_goes_to_a_person_before_and_after_the_run(
    books, approver
):
    for invoice in ("before", "approved", "after"):
        books.bank.write(invoice)
    plans = [books.propose("before"), books.propose("approved", LARGE)]
    books.gateway.approve(plans[1])

    books.run()
    decisions.explain(Finding.objects.order_by("id").last(), actor="olga", explanation="By hand.")
    plans.append(books.propose("AFTER"))
    books.gateway.work()

    assert books.bank.sends == 0
    assert {state(plan) for plan in plans} == {("awaiting_approval", "found_at_destination")}
    assert "Already found at the destination" in approver.get(plans[0].get_absolute_url()).text
    assert books.propose("another").status == "approved"

    for plan in plans:
        books.gateway.approve(plan)
    books.gateway.work()
    assert {state(plan)[0] for plan in plans} == {"applied"}
    assert verification.of_database().problems == []


def test_applied_after_all_sends_a_retry_to_a_person_while_it_is_open(books):
    books.pay_and_refuse("open"), books.pay_and_refuse("explained")
    books.run()
    decisions.explain(Finding.objects.get(plan="bot/explained"), actor="olga", explanation="Void.")

    retries = [books.propose(each, operation_id=f"{each}-2") for each in ("open", "explained")]

    assert list(map(state, retries)) == [
        ("awaiting_approval", "applied_after_all"),
        ("approved", None),
    ]


def test_a_correction_changes_no_status_key_or_cap_but_sends_a_retry_to_a_person(books):
    refused, paid = books.pay_and_refuse("refused")[0], books.pay("paid")[0]
    books.run()

    correct(refused, "applied", finding=Finding.objects.get())
    correct(paid, "not_applied")

    assert (state(refused)[0], state(paid)[0]) == ("not_applied", "applied")
    assert [each.plan_id for each in Reservation.objects.all()] == [paid.id]
    assert found(books.run()) == [("different", paid.id, "P-paid-1")]  # The bank still holds it.
    with pytest.raises(Duplicate):
        books.propose("paid", operation_id="paid-2")
    retry = books.propose("refused", operation_id="refused-2")
    assert state(retry) == ("awaiting_approval", "corrected")
    with pytest.raises(Refused, match="This one is awaiting approval"):
        correct(retry, "applied")


def test_the_agent_and_every_page_of_the_operation_show_a_correction(books, client_of):
    plan = books.pay_and_refuse("one")[0]
    assert responses.describe(plan).correction is None
    correct(plan, "applied")

    answer = responses.describe(plan)
    assert (answer.status, answer.correction.outcome) == ("not_applied", "applied")
    assert "really applied" in answer.next
    client = client_of(books.gateway.person("olga", Role.OPERATOR, Role.AUDITOR))
    story = reverse("approvals:audit_story", args=["bot", "one"])
    for url in (plan.get_absolute_url(), reverse("effects:operation", args=[plan.id]), story):
        page = client.get(url).text
        assert "Corrected: it was really applied." in page
        assert "The &lt;b&gt;bank" in page


def test_what_a_restore_has_forgotten_is_found_and_not_paid_again(books):
    record = books.bank.write("forgotten", key=admit.provider_key("bot/first-id"))
    taken_at = books.clock.now() - timedelta(hours=1)
    restore.resume(taken_at, senders_stopped=True, doubt_seconds=0, actor="olga")

    run = books.run()
    pauses.resume(actor="olga")
    repeat = books.propose("forgotten", operation_id="second-id")
    books.gateway.work()

    assert found(run) == [("only_at_destination", None, record["id"])]
    assert "A restore may have lost" in Finding.objects.get().detail
    assert (state(repeat), books.bank.sends) == (("awaiting_approval", "found_at_destination"), 0)


def test_a_write_by_hand_after_a_refusal_stops_a_retry_even_with_a_key_of_its_own(books):
    books.bank.held.remove(books.pay_and_refuse("one")[1])
    books.bank.write("one", key="made-by-another-client")
    books.run()
    decisions.explain(Finding.objects.get(), actor="olga", explanation="Paid by hand.")

    assert state(books.propose("one", operation_id="two"))[1] == "found_at_destination"


def test_a_write_by_hand_beside_an_unknown_operation_stops_a_retry_once_that_is_rejected(books):
    plan, record = books.pay("one", then=TimeoutError())
    record["key"] = None
    books.run()
    resolving.reject(plan.id, resolving.Statement("olga", "Not ours.", "T-1", sender_stopped=True))

    assert state(books.propose("one", operation_id="two"))[1] == "found_at_destination"


def test_an_invoice_that_the_destination_booked_a_payment_against_is_not_paid_again(books):
    books.pay("one")[1]["invoice"] = "two"
    books.run()

    assert state(books.propose("two"))[1] == "found_at_destination"


def test_a_business_key_that_only_a_second_run_reads_stops_a_plan_too(books):
    books.run(statement=[row("A")])
    run = books.run(statement=[row("A", invoice="one")])

    assert len(found(run)) == 1
    assert state(books.propose("one"))[1] == "found_at_destination"


def propose_both(gateway):
    def paying(invoice):
        return Write("pay", {"invoice": invoice, "amount_minor": 1000})

    steps = [Step("first", paying("A"), undo=paying("credit")), Step("second", paying("B"))]
    return propose_sequence(gateway.agent, "both", steps)[0]


def pay_the_first_and_refuse_the_second(books):
    """The bank holds both."""
    sequence = propose_both(books.gateway)
    admit.admit("bot/both@first").send()
    books.bank.then = EffectRejected("No funds.")
    admit.admit("bot/both@second").send()
    return sequence


def what_is_told():
    sequence = Sequence.objects.get()
    return sequences.describe(sequence), notified.detail(Standing.of(sequence.members))


def test_an_undo_waits_for_a_person_once_its_cause_is_found_applied(books, gateway):
    sequence = pay_the_first_and_refuse_the_second(books)
    books.run()
    gateway.work()
    assert (books.bank.sends, Plan.objects.get(role="undo").reason) == (2, "step_disputed")

    decide.approve(sequence.id, gateway.approver, sequence.digest)
    gateway.work()
    answer, notification = what_is_told()
    doubted = 'No step stands. But that may be wrong. Step "second" is recorded as not applied'
    assert (answer.status, doubted in answer.detail) == ("undone", True)
    assert answer.next.startswith("The statuses may not show what stands")
    assert notification.startswith(doubted)


def test_an_undo_that_the_destination_lists_as_failed_is_found(books, gateway):
    pay_the_first_and_refuse_the_second(books)
    books.bank.held.pop()
    gateway.work()
    refund = books.bank.held[-1]
    refund["applied"] = False

    run = books.run()

    assert found(run) == [("different", Plan.objects.get(role="undo").id, refund["id"])]
    assert [(each.ledger, each.destination) for each in run.totals] == [(2000, 1000)]


def test_nobody_is_told_that_nothing_was_sent_of_work_that_a_backup_held_open(books, gateway):
    propose_both(gateway)
    alone = books.propose("alone")
    restore.resume(books.clock.now(), senders_stopped=True, doubt_seconds=0, actor="olga")
    pauses.resume(actor="olga")
    books.clock.advance(8 * 86_400)
    gateway.work()

    whole, notification = what_is_told()
    answers = [whole, responses.describe(Plan.objects.get(id=alone.id))]
    for text in (notification, *(each.detail for each in answers)):
        assert "and may have been applied since." in text
    for answer in answers:
        assert (answer.status, "for the reason in `detail`" in answer.next) == ("expired", True)


def test_an_agent_is_not_invited_to_repeat_what_was_applied_after_all(books):
    plan = books.pay_and_refuse("one")[0]
    assert responses.describe(plan).next.startswith("It had no effect")
    books.run()

    answer = responses.describe(plan)
    assert answer.next.startswith("It may have been applied")
    assert answer.detail.endswith("but reconciliation found it at the destination.")


def test_a_waiting_plan_is_made_due_by_its_id_and_not_by_a_subquery(books):
    """With a subquery, each commit of a run took time by the square of the open plans."""
    books.bank.write("one")
    plan = books.propose("one", LARGE)
    with CaptureQueriesContext(connection) as queries:
        books.run()
    books.gateway.work()

    [update] = [q["sql"] for q in queries if q["sql"].startswith('UPDATE "approvals_plan"')]
    assert "SELECT" not in update
    assert state(plan) == ("awaiting_approval", "found_at_destination")


@pytest.mark.postgresql
def test_a_run_does_not_wait_for_a_plan_that_is_being_changed(books):
    """Admission changes several plans in an order of its own, so to wait could be a deadlock."""
    books.bank.write("one")
    plan = books.propose("one")
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("UPDATE approvals_plan SET due_at = due_at")
        connection.cursor().execute("SET lock_timeout = '5s'")
        assert books.run().complete
    connection.close()

    books.gateway.work()
    assert (state(plan)[1], books.bank.sends) == ("found_at_destination", 0)
