import pytest

from approvals.administration import agents, people, staffing
from approvals.policy import lint
from effects.web.roles import Role
from tests.approvals.policy.writing import ACTIONS, CAP, policy

UP_TO = 'action = "order"; currency = "EUR"; up_to_minor = '


def warnings(*rules, caps=()):
    denying = [keys if "then" in keys else f'{keys}; then = "deny"' for keys in rules]
    return lint.warnings(policy(*denying, caps=caps), ACTIONS)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ([UP_TO + "500", UP_TO + "500"], 'Rule 2 ("r2") can never match: "r1" comes first'),
        (['action = "order"', UP_TO + "1"], '"r1" comes first'),
        (['agent = ["A", "b"]', 'agent = "a"; action = "note"'], '"r1" comes first'),
        (['action = "order"', 'action = "note"', 'action = ["note", "order"]'], '"r2" and "r1"'),
        (['arguments = { payee = ["A", "B"] }', 'arguments = { payee = "B" }'], '"r1" comes'),
        (['then = "allow"', 'then = "ask"'], "It only says who approves"),
        (['action = "note"; currency = "EUR"'], "can never match: note has no amount or currency"),
        (['action = ["note", "order"]; currency = "EUR"'], "can never match note: note has no"),
        (['action = "order"; currency = "USD"'], "order does not accept USD"),
        ([UP_TO + "0"], "every amount is above 0"),
        (['action = "transfer"; arguments = { payee = 42 }'], "does not accept payee = 42"),
        (['arguments = { speed = ["slow", "Fast"] }'], 'can never match speed = "Fast"'),
        ([], "denies everything"),
    ],
)
def test_a_rule_that_can_never_match_is_named_with_the_reason(rules, words):
    (warning,) = warnings(*rules)
    assert words in warning


@pytest.mark.parametrize(
    "rules",
    [
        [UP_TO + "500", UP_TO + "501", 'action = "order"'],
        ['agent = "a"', 'agent = ["a", "b"]', 'action = "note"'],
        [
            'arguments = { payee = "A" }',
            'arguments = { payee = ["A", "B"] }',
            'action = "transfer"',
        ],
        ['action = ["note", "order", "transfer"]', 'then = "deny"'],  # For actions added later.
        ['currency = "USD"', 'currency = "EUR"'],
    ],
)
def test_rules_that_can_match_draw_no_warning(rules):
    assert warnings(*rules) == []


def test_a_cap_that_another_currency_gets_past_draws_a_warning():
    cap = f'{CAP}; then = "ask"'
    (warning,) = warnings('then = "allow"', caps=[cap])
    assert warning == 'Cap 1 ("c1") counts only EUR; "r1" allows transfer in any currency.'
    assert warnings('currency = "EUR"; then = "allow"', caps=[cap]) == []
    idle = f'{cap}; action = "order"'.replace("EUR", "USD")
    assert "can never count anything" in warnings('then = "ask"', caps=[idle])[0]


def test_only_active_approvers_count_towards_a_quorum(gateway):
    read = policy('then = "ask"; group = "finance"; quorum = 2')
    gateway.person("first", Role.APPROVER, groups=["finance"])
    gateway.person("auditor", Role.AUDITOR, groups=["finance"])
    second = gateway.person("second", Role.APPROVER, groups=["finance"])
    assert staffing.warnings(read) == []

    people.set_active(second, False, actor="test")
    assert staffing.warnings(read) == [
        'Rule 1 ("r1") needs 2 approvals, but the group "finance" has 1 active approver.'
    ]


def test_a_quorum_that_needs_the_agents_own_subject_draws_a_warning(gateway):
    agents.add("own", gateway.approver, actor="test")
    (warning,) = staffing.warnings(policy('then = "ask"'))
    assert "approver may not approve what their own agent own proposes" in warning
    assert staffing.warnings(policy('then = "ask"; agent = "BOT"')) == []


def test_an_unknown_or_revoked_agent_draws_a_warning(gateway):
    agents.revoke("bot", actor="test")
    unknown, revoked = staffing.warnings(policy('then = "deny"; agent = ["bto", "bot"]'))
    assert unknown.endswith('"bto", which does not exist.')
    assert revoked.endswith('"bot", which is revoked.')
