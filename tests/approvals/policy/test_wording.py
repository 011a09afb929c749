import pytest

from approvals.policy import parsing, wording
from tests.approvals.policy.writing import ACTIONS, CAP, policy
from tests.fixtures.orders import MATRIX


def test_every_condition_and_term_of_a_rule_is_put_in_words():
    read = policy(
        'action = "transfer"; agent = ["a", "b"]; arguments = { payee = ["A", "B"] }; '
        'currency = "JPY"; up_to_minor = 2000; then = "ask"; group = "finance"; quorum = 2; '
        "hold_seconds = 90; expires_seconds = 172_800"
    )
    (line,) = wording.rules(read, ACTIONS)
    assert line.when == (
        "Transfer of JPY 2,000 or less from the agent a or b where payee is “A” or “B”"
    )
    assert line.terms == (
        "Needs 2 approvers from the group finance within 2 days. "
        "An approval can be taken back for 90 seconds."
    )


def test_a_cap_is_put_in_words():
    (line,) = wording.caps(policy(caps=[f'{CAP}; then = "deny"']), ACTIONS)
    assert line.when == "All actions: at most EUR 10,000.00 within 24 hours, for each agent"


@pytest.mark.parametrize(
    ("seconds", "words"), [(1, "1 second"), (5400, "90 minutes"), (86_401, "86,401 seconds")]
)
def test_a_period_is_never_rounded(seconds, words):
    assert wording.period(seconds) == words


def test_stages_conditions_and_privacy_are_put_in_words():
    _, line = wording.rules(parsing.parse(MATRIX), {})
    assert [(each.terms, each.when) for each in line.stages] == [
        ("1 approver for each cost centre in lines, from the group “owner-” + its value.", ""),
        (
            "1 approver from the group cfo; reminded every 90 seconds; "
            "after 12 hours the group board may decide too.",
            "Only if the amount is above EUR 20,000.00 (or not in EUR).",
        ),
    ]
    (line,) = wording.rules(policy('then = "confirm"; private = true; when = "facts.new"'), {})
    assert line.when == "Any action if this holds: facts.new"
    assert line.terms.startswith("Needs the confirmation of the person that the agent acts for")
    assert "Private" in line.terms
