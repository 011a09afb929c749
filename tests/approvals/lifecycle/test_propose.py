import hashlib

import pytest

import approvals
from approvals.administration import agents, people
from approvals.errors import DestinationUnavailable, Duplicate, TooLarge, TooManyWaiting
from approvals.lifecycle import admit, propose, readings
from approvals.models import Agent, Plan
from effects.errors import InvalidInput, OperationConflictError, Refused
from effects.models import Event
from tests.racing import race, refusals

pytestmark = pytest.mark.django_db(transaction=True)


def other_agent(gateway, grant=None):
    agents.add("other", gateway.subject, grant or agents.Grant(), actor="test")
    return Agent.objects.get(name="other")


def test_the_plan_holds_every_input_of_the_write(gateway):
    gateway.transfer.facts = {"payee_name": "شركة"}
    plan = gateway.propose()
    assert plan.canonical == (
        '{"action":"transfer","arguments":{"amount_minor":1250000,"currency":"EUR",'
        '"payee":"SUP-42"},"expected":{"payee":1},"facts":{"payee_name":"شركة"},'
        '"schema":1,"version":"1"}'
    )
    assert plan.digest == hashlib.sha256(plan.canonical.encode()).hexdigest()
    assert gateway.propose("two").digest == plan.digest


def test_a_rerun_is_a_replay_before_during_and_after_approval(gateway):
    plan = gateway.propose()
    gateway.transfer.read = None  # A replay must not ask the destination.
    seen = [gateway.propose(note="reworded").status]
    gateway.approve(plan)
    seen.append(gateway.propose(currency="EUR").status)
    gateway.work()
    seen.append(gateway.propose().status)
    assert seen == ["awaiting_approval", "approved", "applied"]
    assert (Plan.objects.count(), gateway.transfer.sends) == (1, 1)


def test_the_same_id_with_another_amount_is_a_conflict_that_names_it(gateway):
    gateway.propose()
    with pytest.raises(OperationConflictError, match=r"arguments\.amount_minor"):
        gateway.propose(amount_minor=1)


def test_one_proposal_sent_eight_times_at_once_is_one_plan(gateway):
    arguments = {"payee": "SUP-42", "amount_minor": 100}
    results = race(*[lambda: propose.propose(gateway.agent, "one", "transfer", arguments)] * 8)
    assert sorted(replayed for _, replayed in results) == [False] + [True] * 7
    gateway.work()
    assert gateway.transfer.sends == 1


def test_two_agents_may_use_one_id_and_get_two_provider_keys(gateway):
    arguments = {"payee": "SUP-42", "amount_minor": 100}
    for agent in (gateway.agent, other_agent(gateway)):
        propose.propose(agent, "one", "transfer", arguments)
    gateway.work()
    assert set(gateway.transfer.effects) == set(map(admit.provider_key, ["bot/one", "other/one"]))


@pytest.mark.parametrize("operation_id", ["", "one\n", "-one", "a/b", "one~1-abc", "é", "x" * 129])
def test_a_malformed_id_is_refused(gateway, operation_id):
    with pytest.raises(InvalidInput, match="operation_id"):
        gateway.propose(operation_id)


def test_nothing_is_recorded_of_a_refused_proposal(gateway, settings):
    settings.COUNTERFOIL_MAX_WAITING = 1
    gateway.propose("first")
    events_before = Event.objects.count()
    with pytest.raises(TooManyWaiting):
        gateway.propose()
    gateway.transfer.facts = {"terms": "x" * 300_000}
    with pytest.raises(TooLarge):
        gateway.propose()
    gateway.transfer.facts = {"name": "a\x00b"}
    with pytest.raises(DestinationUnavailable):
        gateway.propose()
    assert (Plan.objects.count(), Event.objects.count()) == (1, events_before)


def test_an_agent_learns_nothing_of_a_destination_that_it_may_not_use(gateway):
    agents.revoke_delegation("bot", actor="test")
    plan = gateway.propose()
    assert (plan.status, plan.reason, plan.document.facts) == ("denied", "delegation_revoked", {})


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"amount_minor": 100}, "approved"),
        ({"amount_minor": 101}, "denied"),
        ({"amount_minor": 1, "currency": "JPY"}, "denied"),
    ],
)
def test_a_delegations_limit_holds_in_every_currency(gateway, arguments, status):
    agents.delegate("bot", agents.Grant(limit_minor=100, limit_currency="EUR"), actor="test")
    assert gateway.propose(**arguments).status == status


def test_a_new_id_does_not_get_round_a_business_key(gateway):
    gateway.transfer.business_key = ("payee",)
    results = race(*[lambda n=n: gateway.propose(f"try-{n}", amount_minor=n + 1) for n in range(6)])
    assert [type(each) for each in refusals(results)] == [Duplicate] * 5
    gateway.work()
    with pytest.raises(Duplicate, match="Another agent's operation has the same payee"):
        arguments = {"payee": "SUP-42", "amount_minor": 7}
        propose.propose(other_agent(gateway), "one", "transfer", arguments)
    assert gateway.transfer.sends == 1


@pytest.mark.parametrize("spelling", ["sup-42", " SUP-42", "SUP-\u200b42", "\uff33UP-42"])
def test_another_spelling_does_not_get_round_a_business_key(gateway, spelling):
    gateway.transfer.business_key = ("payee",)
    gateway.propose()
    with pytest.raises(Duplicate):
        propose.propose(gateway.agent, "two", "transfer", {"payee": spelling, "amount_minor": 7})


def test_a_business_key_is_stored_as_the_first_release_stored_it(gateway):
    gateway.transfer.business_key = ("payee", "amount_minor")
    stored = b'{"action":"transfer","arguments":["sup-42","7"]}'
    assert gateway.propose(amount_minor=7).business_key == hashlib.sha256(stored).hexdigest()


def test_a_plan_that_was_never_applied_frees_its_business_key(gateway):
    gateway.transfer.business_key = ("payee",)
    gateway.propose()
    propose.withdraw(gateway.agent, "one")
    assert gateway.propose("two").status == "awaiting_approval"


def test_withdrawing_is_repeatable_until_admission(gateway):
    gateway.propose("one", amount_minor=1)
    assert [propose.withdraw(gateway.agent, "one").status for _ in range(2)] == ["withdrawn"] * 2
    gateway.propose("two", amount_minor=2)
    gateway.work()
    with pytest.raises(Refused, match="too late"):
        propose.withdraw(gateway.agent, "two")
    assert gateway.transfer.sends == 1


def test_a_read_needs_a_delegation_and_cannot_be_mixed_up_with_a_write(gateway):
    @approvals.register
    class Balance(approvals.Action):
        name = "balance"
        read_only = True
        Arguments = approvals.Arguments

        async def query(self, arguments):
            return {"balance": 7}

    assert readings.query(gateway.agent, "balance", {}) == {"balance": 7}
    with pytest.raises(Refused, match="does not cover"):
        readings.query(other_agent(gateway, agents.Grant(["transfer"])), "balance", {})
    with pytest.raises(InvalidInput, match="must be proposed"):
        readings.query(gateway.agent, "transfer", {"payee": "SUP-42", "amount_minor": 1})
    with pytest.raises(InvalidInput, match="only reads"):
        propose.propose(gateway.agent, "one", "balance", {})


def test_another_spelling_of_the_payee_is_a_look_alike_all_the_same(gateway):
    gateway.transfer.faults = ["lose the reply"]
    gateway.propose(amount_minor=100)
    admit.admit("bot/one").send()
    again = gateway.propose("again", amount_minor=100, payee="sup-42 ")
    assert (again.status, again.reason) == ("awaiting_approval", "look_alike_unknown")


def test_a_plan_drafted_without_authority_never_runs_on_authority_regained(gateway, monkeypatch):
    make_draft = propose.make_draft

    def while_the_subject_is_away(*arguments):
        draft = make_draft(*arguments)
        people.set_active(gateway.subject, True, actor="test")
        return draft

    people.set_active(gateway.subject, False, actor="test")
    monkeypatch.setattr(propose, "make_draft", while_the_subject_is_away)
    with pytest.raises(DestinationUnavailable, match="repeat"):
        gateway.propose(amount_minor=100)
    assert gateway.propose(amount_minor=100).document.expected == {"payee": 1}
