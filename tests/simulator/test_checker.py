"""Written histories, for what no broken rule shows: above all, that the excuses are narrow."""

import pytest

from tests.simulator import checker, excuses
from tests.simulator.history import Entry, Moment


def at(second):
    return Moment(second, second, second)


def entry(second, kind, operation="one", actor="operation", **details):
    return Entry(at(second), actor, kind, operation, details)


def effect(request, *, claimed, left=None, arrived=None, body="{}"):
    left = left or claimed + 1
    arrived = arrived or left + 1
    return [
        entry(left, "sends", request=request, claimed=at(claimed), allowed_seconds=10, body=body),
        entry(arrived, "applies", request=request, arrived=at(arrived), sound=True),
    ]


def forgot(second, promised_until=60, **details):
    return entry(second, "has forgotten the key", promised_until=promised_until, **details)


def states(second, verdict, stopped=False):
    moments = {"looked": at(second), "heard": at(second)}
    return entry(second, "states", verdict=verdict, stopped=stopped, **moments)


def shows(second, status, request=1):
    return entry(second, "shows", status=status, result={"request": request, "sound": True})


def judge(*entries):
    history = sorted([entry(0, "executes", body="{}"), *entries], key=lambda each: each.at)
    judgement = checker.judge(history)
    return {each.property for each in judgement.violations}, dict(judgement.excused)


FIRST = effect(1, claimed=1)
CONFIRMED = shows(200, "confirmed")


def test_one_effect_truly_reported_is_no_violation():
    assert judge(*FIRST, CONFIRMED) == (set(), {})


@pytest.mark.parametrize(
    ("excuse", "entries"),
    [
        (excuses.HELD_UP, [*FIRST, forgot(70), *effect(2, claimed=20, arrived=70)]),
        (excuses.BREACH, [*FIRST, forgot(22), *effect(2, claimed=20)]),
        (excuses.BREACH, [*FIRST, entry(10, "denies its effect"), *effect(2, claimed=20)]),
        (excuses.FALSE_STATEMENT, [*FIRST, states(10, "retry"), *effect(2, claimed=20)]),
        (
            excuses.FALSE_STATEMENT,
            [*effect(1, claimed=1, left=30), states(10, "retry", True), *effect(2, claimed=20)],
        ),
    ],
)
def test_a_second_effect_is_excused_by_what_explains_it(excuse, entries):
    assert judge(*entries, CONFIRMED) == (set(), {(1, excuse): 1})


UNEXCUSED = {
    "no cause": [*FIRST, *effect(2, claimed=20)],
    "resent after the lifetime": [*FIRST, forgot(72), *effect(2, claimed=70)],
    "resent with no time to spare": [*FIRST, forgot(61), *effect(2, claimed=55, arrived=61)],
    "another operation's key": [*FIRST, forgot(22, operation="other"), *effect(2, claimed=20)],
    "key forgotten afterwards": [*FIRST, *effect(2, claimed=20), forgot(30)],
    "denied afterwards": [*FIRST, *effect(2, claimed=20), entry(30, "denies its effect")],
    "stated afterwards": [*FIRST, *effect(2, claimed=20), states(30, "retry")],
    "nobody said that the sender had stopped": [
        *effect(1, claimed=1, left=30),
        states(10, "retry"),
        *effect(2, claimed=20),
    ],
    "one lie for two effects": [
        *FIRST,
        states(10, "retry"),
        *effect(2, claimed=20),
        *effect(3, claimed=30),
    ],
}


@pytest.mark.parametrize("case", UNEXCUSED)
def test_a_second_effect_is_not_excused_by_what_does_not_explain_it(case):
    assert judge(*UNEXCUSED[case], CONFIRMED)[0] == {1}


BROKEN = {
    "other bytes": (2, [*effect(1, claimed=1, body='{"other":1}'), CONFIRMED]),
    "claimed under a pause": (2, [entry(0, "pauses", operation=None), *FIRST, CONFIRMED]),
    "confirmed with no effect": (3, [CONFIRMED]),
    "confirmed before its effect": (3, [shows(2, "confirmed"), *FIRST]),
    "confirmed with another result": (3, [*FIRST, shows(9, "confirmed", request=2)]),
    "applied after its rejection": (3, [shows(2, "rejected"), *FIRST]),
    "reopened": (3, [*FIRST, shows(9, "confirmed"), shows(10, "prepared"), CONFIRMED]),
    "forgotten by the ledger": (5, FIRST),
    "quarantined out of sight": (5, [shows(9, "quarantined")]),
    "unknown for ever": (
        5,
        [shows(9, "outcome_unknown"), entry(200, "is on the desk", may_stay_unknown=False)],
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_bad_history_breaks_its_property_and_no_other(case):
    number, entries = BROKEN[case]
    assert judge(*entries)[0] == {number}
