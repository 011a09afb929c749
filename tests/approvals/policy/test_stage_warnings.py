import pytest

from approvals import traits
from approvals.administration import people, policy_preview
from approvals.policy import lint, parsing
from effects.web.roles import Role
from tests.approvals.policy.writing import ACTIONS, CAP, toml
from tests.fixtures.orders import MATRIX, CostedOrder, add_staff

KNOWN = ACTIONS | {"costed_order": CostedOrder()}
ASK = 'action = "costed_order"; then = "ask"'
STAGE = f'{ASK}; [[rule.stage]]; name = "S"; '


def warnings(*rules, caps=()):
    return lint.warnings(parsing.parse(toml(*rules, caps=caps), KNOWN), KNOWN)


def when(source, keys=ASK):
    return f"{keys}; when = '{source}'"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (when("arguments.urgnt"), "reads arguments.urgnt in its condition, but there is no such"),
        (when("arguments.lines.exists(l, l.quantty > 0)"), "Did you mean quantity?"),
        (when('arguments["lines"][0].?qty.hasValue()'), "arguments.lines[].qty"),
        (when("arguments.lines.filter(a, true).all(b, b.no.more)"), "arguments.lines[].no in"),
        (when("arguments.lines.quantity > 1"), "arguments.lines.quantity"),
        (when("arguments.urgent", 'action = ["note", "costed_order"]; then = "ask"'), "in note."),
        (STAGE + "groups = 'arguments.lines.map(l, l.centre)'", 'groups of the stage "S"'),
        (STAGE + "when = 'amount_minor > 5'", "without its currency"),
        (when("arguments.amount_minor > 5"), "without its currency"),
        (
            STAGE + 'when = \'currency == "EUR" && amount_minor > 5\'; [[rule.stage]]; name = "T"',
            'skip the stage "S"',
        ),
        (when('currency == "eur"'), 'Write a code such as "EUR"'),
        (when('currency == "USD"', 'action = "order"; then = "ask"'), "can be in USD"),
        (when('currency != "EUR" || amount_minor > 0'), "limit of 0"),
        (STAGE + "remind_seconds = 86_400", 'never reminds in the stage "S"'),
        (STAGE + 'fallback_group = "b"; fallback_seconds = 90_000', "takes 25 hours"),
    ],
)
def test_a_mistake_in_a_condition_or_a_stage_is_named(rule, words):
    (warning,) = warnings(rule)
    assert words in warning


@pytest.mark.parametrize(
    "rule",
    [
        when('arguments.lines.exists(l, l.quantity > 0 && l.cost_centre.startsWith("a"))'),
        when('[{"x": 1}].exists(arguments, arguments.x > 0) && facts.anything'),
        when("has(arguments.urgent)", 'then = "ask"'),
        when("amount_minor > 5", f'{ASK}; currency = "EUR"'),
        when("amount_minor > 5", 'action = "order"; then = "ask"'),  # It takes only EUR.
    ],
)
def test_a_sound_condition_draws_no_warning(rule):
    assert warnings(rule) == []


def test_a_fact_is_checked_where_facts_are_declared(monkeypatch):
    declared = traits.Traits()
    declared.fact_names = ["country"]
    monkeypatch.setattr(traits, "of", lambda action: declared)
    (warning,) = warnings(when('facts.contry == "DE" || facts.country == "FR"'))
    assert "Did you mean country?" in warning


def test_a_rule_with_a_condition_hides_only_one_with_the_same_condition():
    assert warnings(when("arguments.urgent"), ASK) == []
    assert "comes first" in warnings(when("arguments.urgent"), when("arguments . urgent"))[0]
    assert "comes first" in warnings(ASK, when("arguments.urgent"))[0]


@pytest.mark.parametrize(
    ("keys", "source"),
    [
        (ASK, 'currency != "EUR" || amount_minor > 2000000'),
        (f'{ASK}; currency = "EUR"', "amount_minor > 2000000"),
    ],
)
def test_a_rule_whose_stages_are_all_for_large_amounts_is_named(keys, source):
    rule = when(source, f'{keys}; [[rule.stage]]; name = "S"')
    allow = 'currency = "EUR"; then = "allow"; up_to_minor = {}'.format
    (warning,) = warnings(allow(500_000), rule)
    assert "denies a plan of EUR 5,000.01: none of its stages applies" in warning
    assert warnings(allow(2_000_000), rule) == []
    assert warnings(f'{rule}; [[rule.stage]]; name = "Always"') == []


def test_a_cap_of_nothing_draws_a_warning():
    assert "total of 0" in warnings(ASK, caps=[f'{CAP}; then = "ask"'.replace("1_000_000", "0")])[0]


@pytest.fixture
def staff(gateway):
    return add_staff(gateway)


def all_warnings(text):
    return policy_preview.warnings(parsing.parse(text))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"cfo"', '"CFO"', 'names the group "CFO", but people are in "cfo"'),
        ('"cfo"', '"cfo"\nquorum = 2', 'in the stage "Finance", but the group "cfo" has 1 active'),
        ('"board"', '"nobody"', 'falls back to the group "nobody"'),
        ('"owner-"', '"head-"', 'needs groups that start with "head-"'),
        ("43_200", "43_200\n[administration]\nquorum = 2", "has no active admins"),
    ],
)
def test_a_stage_that_nobody_can_fill_is_named(staff, old, new, words):
    assert all_warnings(MATRIX) == []
    assert words in all_warnings(MATRIX.replace(old, new))[0]


def test_a_person_serves_in_one_stage_only(staff):
    groups = ["cfo", "owner-office"]
    people.set_membership(staff["cleo"], roles=[Role.APPROVER], groups=groups, actor="test")
    assert all_warnings(MATRIX) == []  # The board can step in.
    (warning,) = all_warnings(MATRIX.partition("fallback_group")[0])
    assert 'too few people for the stage "Finance" for a plan that needs "owner-office"' in warning


def test_stages_that_may_exclude_each_other_can_share_a_person(staff):
    stage = '[[rule.stage]]; name = "{0}"; group = "cfo"; when = \'payee == "{0}"\''
    assert all_warnings(toml(f"{ASK}; {stage.format('A')}; {stage.format('B')}")) == []
