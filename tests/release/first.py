"""The history in `first_release/`, and the work that it leaves open."""

from approvals.lifecycle import propose
from tests.approvals.audit import scenes
from tests.fixtures.passkeys import SIGNED_POLICY, enrol


def make_history(gateway, clock):
    scenes.make_history(gateway, clock)
    gateway.activate(SIGNED_POLICY)
    gateway.transfer.faults = [TimeoutError()]
    gateway.propose("in-doubt", 400)
    gateway.work()
    enrol(gateway.approver).approve(gateway.propose("signed", 2**63 - 1))


def carry_on(gateway):
    arguments = {"payee": "SUP-SMALL", "amount_minor": 100}
    _, replayed = propose.propose(gateway.agent, "small", "transfer", arguments)
    gateway.work()
    return {"replayed": replayed}
