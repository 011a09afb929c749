import pytest

from approvals.expressions import EACH, Condition, Expression
from approvals.policy.patterns import Above, GroupPerValue, join_condition, split_condition
from approvals.policy.rules import NAMES

ABOVE = Above(2_000_000, "EUR")


@pytest.mark.parametrize(
    ("amount_minor", "currency", "holds"),
    [(2_000_000, "EUR", False), (2_000_001, "EUR", True), (1, "KWD", True), (None, None, True)],
)
def test_only_an_amount_that_is_known_to_be_small_is_not_above(amount_minor, currency, holds):
    data = {"amount_minor": amount_minor, "currency": currency}
    assert Condition(ABOVE.source, NAMES, "when").holds(data) is holds


@pytest.mark.parametrize("above", [None, ABOVE, Above(5, "JPY", or_other_currency=False)])
@pytest.mark.parametrize("rest", ["", 'payee == ")" || (agent == "b")', "true // why"])
def test_a_condition_is_read_back_as_it_was_written(above, rest):
    assert split_condition(join_condition(above, rest)) == (above, rest)


@pytest.mark.parametrize(
    "source",
    [
        "amount_minor > 5",
        'currency != "EUR" && amount_minor > 5',
        f"({ABOVE.source}) && (true) || (false)",
        f"{ABOVE.source} && false",
    ],
)
def test_a_condition_that_only_looks_alike_is_left_whole(source):
    assert split_condition(source) == (None, source)


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        (GroupPerValue(("lines", EACH, "centre"), 'o"\\é-'), ['o"\\é-a']),
        (GroupPerValue(("site", "number"), "site-", is_number=True), ["site-7"]),
        (GroupPerValue(("tags", EACH)), ["x", "y"]),
    ],
)
def test_groups_for_each_value_are_written_and_read_back(groups, names):
    arguments = {"lines": [{"centre": "a"}], "site": {"number": 7}, "tags": ["x", "y"]}
    assert Expression(groups.source, NAMES, "groups").value({"arguments": arguments}) == names
    assert GroupPerValue.read(groups.source) == groups
    assert GroupPerValue.read(f'{groups.source} + ["cfo"]') is None
