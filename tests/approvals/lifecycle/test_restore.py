from datetime import timedelta

import pytest

from approvals.audit import verification
from approvals.lifecycle import admit, amendments
from approvals.lifecycle import restore as restoring
from approvals.models import Plan
from effects.desk import backlog
from effects.errors import Refused
from effects.ledger import pauses

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = 3600
SMALL = 100


@pytest.fixture
def restore(fake_clock):
    def restore():
        taken_at = fake_clock.now() - timedelta(seconds=1)
        restoring.resume(taken_at, senders_stopped=True, doubt_seconds=HOUR, actor="operator")
        pauses.resume(actor="operator")

    return restore


def send_unrecorded(gateway, operation_id):
    gateway.transfer.send(None, admit.provider_key(f"bot/{operation_id}"))


def test_a_plan_that_was_cleared_in_the_backup_waits_for_a_person_again(restore, gateway):
    allowed, approved = gateway.propose("allowed", SMALL), gateway.propose("approved")
    gateway.approve(approved)

    restore()
    gateway.work()

    assert gateway.transfer.sends == 0
    assert set(Plan.objects.values_list("status", "escalation")) == {
        ("awaiting_approval", "restored")
    }
    assert {each.operation_id for each in backlog.open_incidents()} == {allowed.id, approved.id}


def test_a_plan_approved_again_long_after_is_looked_up_and_not_sent(restore, gateway, fake_clock):
    plan = gateway.propose()
    send_unrecorded(gateway, "one")
    restore()
    fake_clock.advance(2 * HOUR)

    gateway.approve(plan)
    gateway.work()

    assert (gateway.status(plan), gateway.transfer.sends) == ("applied", 1)


def test_a_plan_that_may_have_been_sent_cannot_be_given_a_new_key(restore, gateway, fake_clock):
    def amend(plan):
        return amendments.amend(
            plan.id, gateway.approver, plan.digest, {"payee": "S", "amount_minor": 9}
        )

    in_the_backup = gateway.propose("old")
    restore()
    repeated = gateway.propose("repeated")
    fake_clock.advance(HOUR)

    for plan in (in_the_backup, repeated):
        with pytest.raises(Refused, match="may have been sent already"):
            amend(plan)
    assert amend(gateway.propose("later")).status == "awaiting_approval"


def test_a_plan_that_has_expired_since_the_backup_is_put_on_the_desk(restore, gateway, fake_clock):
    plan = gateway.propose()
    fake_clock.advance(48 * HOUR)

    restore()

    assert gateway.status(plan) == "expired"
    assert admit.provider_key(plan.id) in backlog.open_incidents().get().detail


def test_a_forgotten_operation_that_is_proposed_again_is_not_sent_again(restore, gateway):
    send_unrecorded(gateway, "forgotten")
    restore()

    plans = [gateway.propose("forgotten", SMALL), gateway.propose("new", SMALL + 1)]
    gateway.work()

    assert [gateway.status(plan) for plan in plans] == ["applied", "applied"]
    assert gateway.transfer.sends == len(gateway.transfer.effects) == 2


def test_history_verifies_after_two_restores(restore, gateway, fake_clock):
    gateway.transfer.faults = [TimeoutError()]
    gateway.propose("in-doubt", SMALL)
    gateway.work()
    allowed, approved = gateway.propose("allowed", 1, payee="A"), gateway.propose("approved")
    gateway.approve(approved)

    restore()
    restore()
    gateway.approve(allowed)
    gateway.approve(approved)
    gateway.propose("new", 2, payee="B")
    gateway.work()

    assert len(gateway.transfer.effects) == 4
    assert verification.of_database().problems == []


def test_another_installation_id_is_refused(restore, gateway, settings):
    gateway.propose("one", SMALL)
    gateway.work()
    settings.COUNTERFOIL_INSTALLATION_ID = "another"

    with pytest.raises(Refused, match="installation ID"):
        restore()
