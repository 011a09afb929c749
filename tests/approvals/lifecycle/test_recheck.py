"""Facts that are read again before every send."""

import pytest

import approvals
from approvals import actions
from approvals.audit import verification
from approvals.errors import DestinationUnavailable
from approvals.models import Plan
from approvals.traits import Traits
from effects import registry
from effects.contracts import CallLimit
from effects.errors import EffectRejected, InvalidInput, UsageError
from effects.models import Operation
from tests.fixtures.gateway import Transfer

pytestmark = pytest.mark.django_db(transaction=True)


class Rechecked(Transfer):
    version = "2"
    recheck = ("account",)

    def __init__(self):
        super().__init__()
        self.facts, self.expected = {"account": "DE01", "name": "Example Metals"}, {}
        self.trouble = None

    def read(self, arguments):
        if self.trouble:
            raise self.trouble
        return super().read(arguments)


class AsyncRead(Rechecked):
    async def read(self, arguments):
        return super().read(arguments)


class Local(Rechecked):
    local, probe, provider_idempotency_guaranteed = True, None, False


@pytest.fixture
def transfer(gateway):
    return approvals.register(Rechecked())


def outcome():
    return Plan.objects.values_list("status", "reason").get()


@pytest.mark.parametrize("kind", [Rechecked, AsyncRead, Local])
def test_a_fact_that_changed_after_the_approval_stops_the_send(gateway, kind):
    transfer = approvals.register(kind())
    gateway.approve(gateway.propose())
    transfer.facts["account"] = "XX99"
    gateway.work()
    assert (outcome(), transfer.sends) == (("not_applied", "stale"), 0)
    assert Operation.objects.get().evidence_value == {
        "in_the_plan": {"account": "DE01"},
        "before_sending": {"account": "XX99"},
    }
    assert not verification.of_database().problems


@pytest.mark.parametrize(
    ("signed", "now", "sends"),
    [
        (5, 5.0, 1),
        ({"a": [1.0], "b": None}, {"b": None, "a": [1]}, 1),
        (5, "5", 0),
        (1, True, 0),
        ([0], [False], 0),
        (2**53 + 1, float(2**53), 0),
        ([1, 2], [2, 1], 0),
        ([1], [1, 2], 0),
        ({}, {"a": None}, 0),
        ("DE01", "de01", 0),
    ],
)
def test_only_a_difference_in_meaning_is_a_change(gateway, transfer, signed, now, sends):
    transfer.facts["account"] = signed
    gateway.propose(amount_minor=1)
    transfer.facts = {"account": now, "name": "Not rechecked"}
    gateway.work()
    assert transfer.sends == sends


@pytest.mark.parametrize("trouble", [None, InvalidInput("There is no such payee.")])
def test_a_fact_or_a_record_that_is_gone_is_a_change(gateway, transfer, trouble):
    transfer.facts["account"] = None
    gateway.propose(amount_minor=1)
    transfer.facts, transfer.trouble = {}, trouble
    gateway.work()
    assert (outcome(), transfer.sends) == (("not_applied", "stale"), 0)


@pytest.mark.parametrize("trouble", [ConnectionError(), EffectRejected("403")])
def test_a_fact_that_cannot_be_read_delays_the_send(fake_clock, gateway, transfer, trouble):
    gateway.propose(amount_minor=1)
    transfer.trouble = trouble
    gateway.work()
    assert (outcome(), transfer.sends) == (("in_progress", None), 0)
    transfer.trouble = None
    fake_clock.advance(60)
    gateway.work()
    assert (outcome(), transfer.sends) == (("applied", None), 1)


def test_after_a_lost_reply_a_change_stops_resends_and_settles_nothing(
    fake_clock, gateway, transfer
):
    transfer.faults = [TimeoutError()]
    gateway.propose(amount_minor=1)
    gateway.work()
    transfer.facts["account"] = "XX99"
    for _ in range(3):
        fake_clock.advance(transfer.settle_within_seconds / 2)
        gateway.work()
    assert (outcome()[0], transfer.sends) == ("quarantined", 1)


def test_to_recheck_an_unknown_fact_refuses_the_proposal_and_names_it(gateway, transfer):
    transfer.recheck = ("acount",)
    with pytest.raises(DestinationUnavailable, match=r"names acount, .* They are: account, name\."):
        gateway.propose()
    assert not Plan.objects.exists()


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"recheck": "account"}, "tuple of fact names"), ({"read": actions.Action.read}, "no read")],
)
def test_a_recheck_that_cannot_work_is_refused_at_the_start(attributes, message):
    with pytest.raises(UsageError, match=message):
        approvals.register(type("Faulty", (Rechecked,), attributes))


def test_the_ledger_is_given_the_limit_on_calls(gateway):
    limit = CallLimit("bank", 1)
    approvals.register(type("Limited", (Rechecked, Traits), {"call_limit": limit}))
    assert registry.find("transfer", "2").limit == limit
