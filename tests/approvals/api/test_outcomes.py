"""What the agent is told when a provider's reply is neither a plain yes nor a plain no."""

import pytest

from approvals.models import Plan
from effects import TryLater
from effects.errors import ReportsFailure

pytestmark = pytest.mark.django_db(transaction=True)

FAILURE = "The reply has `ok` false."


def test_a_success_that_reports_a_failure_is_in_doubt_and_says_why(api, gateway, fake_clock):
    gateway.transfer.faults = [ReportsFailure(FAILURE)]
    api.propose(amount_minor=100)

    for status in ("unknown", "quarantined"):
        gateway.work()
        answer = api.get().json()

        assert (answer["status"], answer["reason"]) == (status, "reports_failure")
        assert FAILURE in answer["detail"] and "do not propose it again" in answer["next"]
        fake_clock.advance(seconds=2 * 86_400)
    assert gateway.transfer.sends == 1


def test_a_failure_that_a_probe_finds_is_told_too(api, gateway, fake_clock):
    def report(key):
        raise ReportsFailure(FAILURE)

    gateway.transfer.faults, gateway.transfer.receipt = ["lose the reply"], report
    api.propose(amount_minor=100)
    for _ in range(2):
        gateway.work()
        fake_clock.advance(seconds=30)

    answer = api.get().json()
    assert (answer["status"], answer["reason"]) == ("unknown", "reports_failure")
    assert FAILURE in answer["detail"]
    assert Plan.objects.values_list("reason", "detail").get() == (
        "reports_failure",
        answer["detail"],
    )


def test_being_told_to_try_later_is_a_wait_and_no_refusal(api, gateway, fake_clock):
    gateway.transfer.faults = [TryLater("Too many requests.", retry_after=30)]
    api.propose(amount_minor=100)
    gateway.work()

    answer = api.get().json()
    assert (answer["status"], answer["reason"], answer["final"]) == (
        "in_progress",
        "resting",
        False,
    )
    assert "refus" not in answer["detail"] + answer["next"]

    fake_clock.advance(seconds=60)
    gateway.work()
    assert (api.get().json()["status"], len(gateway.transfer.effects)) == ("applied", 1)


def test_a_wait_that_outlasts_the_permit_is_no_refusal_either(api, gateway, fake_clock):
    gateway.transfer.faults = [TryLater("Too many requests.")]
    api.propose(amount_minor=100)
    gateway.work()
    fake_clock.advance(seconds=30 * 86_400)
    gateway.work()

    answer = api.get().json()
    assert (answer["status"], answer["reason"]) == ("not_applied", "not_authorised")
    assert "refus" not in answer["detail"] and gateway.transfer.sends == 1
