import re

import pytest

from approvals.policy.parsing import PolicyError, parse
from approvals.policy.rules import PolicyInput, RuleFailed

RULE = '[[rule]]\nname = "Orders"\nthen = "ask"\n'
STAGE = '[[rule.stage]]\nname = "Owners"\n'
PROPOSAL = PolicyInput(
    "order",
    "bot",
    {"lines": [{"centre": "it"}, {"centre": "lab"}, {"centre": "it"}], "code": "AB"},
    2**63 - 1,
    "EUR",
    {"country": "DE"},
    "SUP-42",
    "buyer",
)


def route(text, *, escalated=False):
    policy = parse(text)
    rule = policy.rule_for(PROPOSAL)
    return rule and policy.route_for(PROPOSAL, rule, escalated=escalated)


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ('arguments.lines.exists(l, l.centre == "lab")', True),
        ('facts.country == "DE" && payee == "SUP-42" && currency == "EUR"', True),
        ('agent == "bot" && subject == "buyer"', True),
        ("amount_minor > 9223372036854775806", True),
        ('arguments.code == "ab"', False),
    ],
)
def test_a_condition_sees_the_whole_plan_and_compares_exactly(when, holds):
    assert bool(route(f"{RULE}when = '{when}'")) is holds


def test_a_condition_is_not_evaluated_for_another_actions_plan():
    other = RULE.replace("Orders", "Other") + "action = 'pay'\nwhen = 'arguments.missing > 1'\n"
    assert route(other + RULE).rule.name == "Orders"


def test_stages_that_apply_keep_their_order_and_name_each_group_once():
    stages = route(
        f"""{RULE}{STAGE}groups = 'arguments.lines.map(l, "owner-" + l.centre)'
        [[rule.stage]]
        name = "Legal"
        when = 'facts.country != "DE"'
        [[rule.stage]]
        name = "Finance"
        group = "cfo"
        """
    ).stages
    assert [(each.name, each.groups) for each in stages] == [
        ("Owners", ("owner-it", "owner-lab")),
        ("Finance", ("cfo",)),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("when = 'arguments.missing > 1'", "when failed"),
        ("when = 'arguments.code'", "neither true nor false"),
        ("when = 'amount_minor + 1 > 0'", "overflow"),
        (f"{STAGE}when = 'facts.missing'", 'in the stage "Owners", when failed'),
        (f"{STAGE}when = 'false'", "none of its stages applies"),
        (f"{STAGE}groups = '[]'", "gave no group"),
        (f"{STAGE}groups = 'arguments.code'", "not a list of names"),
        (f"{STAGE}groups = '[1]'", "not a list of names"),
        (f"""{STAGE}groups = '[""]'""", "not a list of names"),
        (f"""{STAGE}groups = '["counterfoil:approver"]'""", "not a list of names"),
    ],
)
def test_a_rule_that_cannot_decide_is_named_and_never_skipped(text, cause):
    with pytest.raises(RuleFailed, match=f'"Orders".*{cause}'):
        route(f'{RULE}{text}\n[[rule]]\nname = "All"\nthen = "allow"')


def test_an_escalated_confirmation_is_followed_by_the_asking_rule_on_the_stricter_terms():
    text = f'[[rule]]\nname = "Own"\nthen = "confirm"\npasskey = true\n{RULE}group = "cfo"'
    assert [each.role for each in route(text).stages] == ["subject"]
    escalated = route(text, escalated=True)
    assert [(each.role, each.groups) for each in escalated.stages] == [
        ("subject", ()),
        ("approver", ("cfo",)),
    ]
    assert escalated.rule.passkey


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"{RULE}when = 'amount > 1'", 'Rule 1 ("Orders"): when: is not valid CEL'),
        (f"{RULE}when = '1 + 1'", "must be true or false"),
        (f"{RULE}group = 'cfo'\n{STAGE}", "a rule with stages has no group or quorum"),
        (RULE.replace("ask", "allow") + STAGE, "stage has no effect unless"),
        (RULE.replace("ask", "confirm") + "group = 'cfo'", "group has no effect unless"),
        (f"{RULE}stage = []", "from 1 to 20 stages"),
        (f"{RULE}[rule.stage]\nname = 'x'", "[[rule.stage]], in double brackets"),
        (RULE + STAGE * 2, 'Stage 2 ("Owners"): an earlier stage has the same name'),
        (f"{RULE}{STAGE}quorum = 0", 'Stage 1 ("Owners"): quorum'),
        (f"{RULE}{STAGE}grup = 'x'", "Did you mean group?"),
        (f"{RULE}{STAGE}groups = ['a']", "groups is an expression in quotes"),
        (f"{RULE}{STAGE}group = 'a'\ngroups = '[agent]'", "not both"),
        (f"{RULE}{STAGE}fallback_group = 'a'", "fallback_seconds together"),
        (RULE + STAGE.replace("Owners", "Confirmation"), "that name is kept"),
        ("[administration]\nquorum = 0", "under [administration], quorum"),
        ("[[administration]]\nquorum = 2", "in single brackets"),
    ],
)
def test_a_mistake_is_refused_with_its_place(text, problem):
    with pytest.raises(PolicyError, match=re.escape(problem)):
        parse(text)
