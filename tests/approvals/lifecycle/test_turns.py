"""A plan whose destination takes one call at a time is admitted only when its turn has come."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

import approvals
from approvals.lifecycle import admit, propose
from approvals.models import Permit
from effects import interface, registry
from effects.models import Operation, Turn
from effects.running import dispatch
from effects.worker import Worker
from tests.effects import rig
from tests.effects.running.test_turns import ONE, running, while_busy
from tests.fixtures.gateway import POLICY, Transfer
from tests.servers import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

ALLOW_ALL = 'rule = [{ name = "All", then = "allow" }]'


@pytest.fixture(autouse=True)
def _transfers_take_turns(gateway):
    limit(gateway.transfer)


def limit(action):
    registry.add(replace(registry.find(action.name, action.version), limit=ONE))


def another_action():
    return approvals.register(type("Refund", (Transfer,), {"name": "refund"})())


def propose_refund(gateway):
    return propose.propose(gateway.agent, "refund", "refund", {"payee": "S", "amount_minor": 1})[0]


@pytest.fixture
def queued(gateway, monkeypatch):
    """An approved plan for which a worker has waited in vain."""
    monkeypatch.setattr(dispatch, "TURN_WAIT_SECONDS", 0)
    plan = gateway.propose()
    gateway.approve(plan)
    registration = registry.find(plan.action, plan.version)
    while_busy(lambda: rig.serve_one_batch(admit.ApprovedPlans(), registration))
    assert (gateway.status(plan), Permit.objects.count()) == ("approved", 0)
    return plan


def test_a_queued_plan_survives_a_change_of_policy_that_still_allows_it(gateway, queued):
    gateway.activate(f"{POLICY}\n# A comment.\n")
    gateway.work()
    assert (gateway.status(queued), gateway.transfer.sends) == ("applied", 1)


def test_a_queued_plan_can_be_withdrawn(gateway, queued):
    propose.withdraw(gateway.agent, "one")
    gateway.work()
    assert (gateway.status(queued), gateway.transfer.sends) == ("withdrawn", 0)


def test_a_queued_plan_needs_no_turn_to_be_denied(gateway, queued):
    gateway.activate('rule = [{ name = "None", then = "deny" }]')
    while_busy(gateway.work)
    assert gateway.status(queued) == "denied"


def test_a_stopped_worker_admits_no_queued_plan(gateway, monkeypatch):
    monkeypatch.setattr(dispatch, "TURN_WAIT_SECONDS", 86_400)
    plan, worker = gateway.propose(amount_minor=1), Worker()
    with ExitStack() as busy:
        busy.enter_context(interface.turn(ONE, 0))
        with running(worker):
            wait_until(lambda: Turn.objects.count() == 2)
            worker.stop()
            busy.close()
    assert (gateway.status(plan), gateway.transfer.sends) == ("approved", 0)


def test_a_backlog_does_not_starve_another_action_of_the_destination(gateway, monkeypatch):
    monkeypatch.setattr(dispatch, "TURN_WAIT_SECONDS", 86_400)
    refund, transfers_before = another_action(), []
    limit(refund)
    refund.send = lambda plan, idempotency_key: transfers_before.append(gateway.transfer.sends)
    gateway.activate(ALLOW_ALL)
    for number in range(1, 6):
        gateway.propose(f"transfer-{number}", number)
    propose_refund(gateway)
    with ExitStack() as busy:
        busy.enter_context(interface.turn(ONE, 0))
        with running(Worker()):
            wait_until(lambda: Turn.objects.count() == 3)
            busy.close()
            wait_until(lambda: Operation.objects.filter(status="confirmed").count() == 6)
    assert transfers_before in ([0], [1])


def test_a_backlog_is_sent_with_no_polling(gateway, monkeypatch):
    monkeypatch.setattr("effects.worker.POLL_SECONDS", 86_400)
    for number in range(1, 11):
        gateway.propose(f"transfer-{number}", number)
    Worker(concurrency=2).run(once=True)
    assert gateway.transfer.sends == 10
