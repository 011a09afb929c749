import pytest

from approvals.policy.rules import PolicyInput
from tests.approvals.policy.writing import CAP, policy, toml

SMALL = 'currency = "EUR"; up_to_minor = 500; then = "allow"'
SPELLINGS = ["sup-13", " SUP-13\t", "SUP -13", "SUP-\u200b13", "\uff33UP-13", "SUP-13\u00a0"]


def proposal(amount_minor=1, currency="EUR", agent="bot", **arguments):
    return PolicyInput("transfer", agent, arguments, amount_minor, currency)


def decider(read, *args, **kwargs):
    rule = read.rule_for(proposal(*args, **kwargs))
    return rule and rule.name


def test_the_first_matching_rule_decides_and_its_limit_is_inclusive():
    read = policy(SMALL, 'currency = "EUR"; then = "ask"')
    assert [decider(read, amount) for amount in (500, 501)] == ["r1", "r2"]
    assert decider(read, 1, "USD") is decider(read, None, None) is None


def test_an_agent_is_matched_in_any_capitals():
    read = policy('agent = "Bot"; then = "deny"')
    assert [decider(read, agent=name) for name in ("bot", "BOT", "bot2")] == ["r1", "r1", None]


@pytest.mark.parametrize("then", ["deny", "ask"])
@pytest.mark.parametrize("payee", SPELLINGS)
def test_another_spelling_does_not_escape_a_rule(then, payee):
    read = policy(f'arguments = {{ payee = "SUP-13" }}; then = "{then}"', SMALL)
    assert (decider(read, payee=payee), decider(read, payee="SUP-130")) == ("r1", "r2")


@pytest.mark.parametrize("payee", SPELLINGS)
def test_another_spelling_gains_nothing_by_a_rule(payee):
    named = 'arguments = { payee = "SUP-13" }; then = '
    assert decider(policy(named + '"allow"', 'then = "ask"'), payee=payee) == "r2"
    assert decider(policy(named + '"ask"', 'then = "ask"; quorum = 2'), payee=payee) == "r2"
    assert decider(policy(named + '"ask"'), payee=payee) is None


def test_a_number_does_not_escape_as_text_and_true_is_not_one():
    read = policy('arguments = { payee = 1 }; then = "deny"', SMALL)
    assert [decider(read, payee=each) for each in (1, "1", True, [1])] == ["r1", "r1", "r2", "r2"]


def test_an_allowed_plan_that_needs_a_person_goes_to_the_first_asking_rule_that_it_matches():
    read = policy(SMALL, 'agent = "other"; then = "ask"', 'then = "ask"; quorum = 2')
    assert read.route_for(proposal(), read.rules[0], escalated=True).rule.name == "r3"
    alone = policy(SMALL)
    anyone = alone.route_for(proposal(), alone.rules[0], escalated=True).rule
    assert (anyone.then, anyone.group, anyone.quorum) == ("ask", None, 1)


def test_a_currency_in_small_letters_escapes_neither_a_rule_nor_a_cap(gateway):
    large = 'currency = "EUR"; then = "deny"'
    rules = (SMALL.replace("500", "600_000"), large, 'then = "allow"')
    gateway.activate(toml(*rules, caps=[f'{CAP}; then = "deny"']))
    assert gateway.propose("large", 600_001, currency="eur").reason == "policy_denied"
    assert gateway.propose("first", 600_000, currency="eur").status == "approved"
    assert gateway.propose("second", 600_000, currency="Eur").reason == "cap_exceeded"
