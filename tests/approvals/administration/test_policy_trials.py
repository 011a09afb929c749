import json

import pytest
from django.core.management import CommandError

from approvals.models import Plan
from effects.models import Event
from tests.approvals.policy.writing import toml
from tests.fixtures.orders import MATRIX, add_staff, order


@pytest.fixture
def attempt(gateway, run_command):
    add_staff(gateway)
    gateway.activate(MATRIX)

    def attempt(arguments, *options, agent="bot", **more):
        given = ("costed_order", json.dumps(arguments), "--agent", agent, *options)
        return run_command("policy", "try", *given, **more)[0]

    return attempt


def test_a_trial_names_who_would_be_asked_and_records_nothing(attempt):
    events = Event.objects.count()
    assert attempt(order(2_500_000, "sales", "plant")).splitlines()[1:] == [
        'Needs approval. The rule "Larger orders" takes it.',
        "1. Cost centres: 1 approver from each of the groups owner-sales and owner-plant",
        "   owner-sales: ana",
        "   owner-plant: ben",
        "2. Finance: 1 approver from the group cfo",
        "   cfo: cleo",
        "   After 12 hours the group board may decide too: dev",
    ]
    assert (Plan.objects.count(), Event.objects.count()) == (0, events)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (order(500_000, "sales"), 'Sent without approval. The rule "Small orders" allows it.'),
        (order(100, "sales", currency="USD"), "2. Finance"),
        (order(600_000, None), 'Denied. The rule "Larger orders" cannot decide it: in the stage'),
        (order(600_000, "moon"), "owner-moon: nobody\nAs things stand, nobody can finish it"),
    ],
)
def test_a_trial_says_what_would_happen(attempt, arguments, words):
    assert words in attempt(arguments)


def test_a_file_is_tried_with_the_facts_and_the_subject(attempt):
    text = toml("""then = "confirm"; when = 'facts.country == "DE" && subject == "buyer"'""")
    found = json.loads(attempt(order(1), "--policy", "-", "--json", stdin=text))
    assert found["stages"][0]["asked"] == [{"group": None, "people": ["buyer"]}]


def test_an_unknown_agent_is_named(attempt):
    with pytest.raises(CommandError, match="none named bto"):
        attempt(order(1), agent="bto")
