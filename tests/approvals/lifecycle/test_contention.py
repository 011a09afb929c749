import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections
from django.test import Client

import approvals
from approvals.lifecycle import admit
from approvals.models import Plan
from effects import registry
from effects.worker import Worker
from tests.effects.test_worker import running
from tests.fixtures.gateway import Transfer
from tests.racing import race
from tests.servers import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.extended
def test_fifty_proposals_and_approvals_at_once_go_through_while_a_call_hangs(gateway):
    hanging, release, send = threading.Event(), threading.Event(), gateway.transfer.send

    def hang_once(plan, idempotency_key):
        if plan.arguments["payee"] == "hangs":
            hanging.set()
            release.wait(240)
        return send(plan, idempotency_key)

    def propose_and_approve(number, client):
        proposal = client.put(
            f"/api/v1/operations/order-{number}",
            {
                "action": "transfer",
                "arguments": {"payee": "SUP-42", "amount_minor": 600_000 + number},
            },
            content_type="application/json",
            headers={"Authorization": f"Bearer {gateway.token}"},
        )
        form = {"digest": proposal.json()["digest"], "decision": "approve"}
        return proposal.status_code, client.post(f"/plans/bot/order-{number}/", form).status_code

    def work():
        worker.run()
        connections.close_all()

    gateway.transfer.send = hang_once
    gateway.propose("stuck", 1, payee="hangs")
    clients = [Client() for _ in range(50)]
    for client in clients:
        client.force_login(gateway.approver, backend="django.contrib.auth.backends.ModelBackend")
    worker = Worker()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            assert hanging.wait(120)
            calls = [lambda each=each: propose_and_approve(*each) for each in enumerate(clients)]
            assert set(race(*calls)) == {(201, 302)}
            wait_until(lambda: Plan.objects.filter(status="applied").count() == 50)
            assert len(gateway.transfer.effects) == 50
        finally:
            release.set()
            worker.stop()
        working.result()
    assert worker.failures == 0


def test_a_new_plan_wakes_the_worker_to_claim_for_its_own_version_alone(gateway, monkeypatch):
    newer, claimed, claim = Transfer(), [], admit.ApprovedPlans.claim
    newer.version = "2"
    approvals.register(newer)

    def noting(self, dispatcher, batch):
        contract = dispatcher.registration.contract
        claimed.append((contract.name, contract.version))
        return claim(self, dispatcher, batch)

    monkeypatch.setattr(admit.ApprovedPlans, "claim", noting)
    monkeypatch.setattr("effects.worker.POLL_SECONDS", 86_400)
    with running():
        gateway.propose("first", 1)
        wait_until(lambda: newer.sends == 1)
        # When the worker begins to listen, it tries every version.
        wait_until(lambda: set(claimed) >= registry.registrations.keys())
        claimed.clear()
        gateway.propose("second", 2)
        wait_until(lambda: newer.sends == 2)
    assert set(claimed) == {("transfer", "2")}
