"""A local handler that raises undoes its admission, so no operation is there to show for it."""

import pytest
from django.urls import reverse

import approvals
from effects.web.roles import Role
from effects.worker import Worker
from tests.fixtures.gateway import Transfer

pytestmark = pytest.mark.django_db(transaction=True)


class LocalTransfer(Transfer):
    version = "local"
    local = True


def test_it_reaches_the_desk_and_runs_once_the_fault_is_gone(gateway, client):
    transfer = approvals.register(LocalTransfer())
    transfer.faults = [KeyError("no such column")]
    plan = gateway.propose(amount_minor=100)
    Worker().run(once=True)
    assert gateway.status(plan) == "approved"

    client.force_login(gateway.person("operator", Role.OPERATOR))
    desk = client.get(reverse("effects:desk")).text
    assert "no such column" in desk
    assert plan.get_absolute_url() in desk
    gateway.work()
    assert (gateway.status(plan), len(transfer.effects)) == ("applied", 1)
