"""Written histories, for what no broken rule shows: above all, that the excuses are narrow."""

import pytest

from tests.simulator import checker, excuses
from tests.simulator.history import Entry, Moment, Policy
from tests.simulator.mix import Terms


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


def by_worker(second, kind, operation=None, **details):
    return entry(second, kind, operation, actor="worker", **details)


def plan(name):
    body = '{"action":"bank","arguments":{}}'
    return [
        entry(1, "proposes", name, agent="bot", amount_minor=1, body=body),
        entry(1, "shows", name, actor="plan", status="approved"),
    ]


def ends(second, status, name="one"):
    return entry(second, "shows", name, actor="plan", status=status)


def call(second, name="one", *, claimed, thread=None, froze=False):
    details = {"sends": True, "claimed": at(claimed), "thread": thread or name, "froze": froze}
    return by_worker(second, "calls", name, **details)


def attempt(claimed, name="one", *, recorded=None, called=None, **details):
    """The plan's first attempt. Unless a request is added, its connection was refused."""
    return [
        ends(claimed, "in_progress", name),
        by_worker(claimed, "claims", name, attempt=1),
        call(called or claimed, name, claimed=claimed, **details),
        by_worker(recorded or claimed + 3, "records", name, attempt=1, error="Not now."),
    ]


def request(second, answer):
    body = plan("one")[0]["body"]
    return [entry(second, "sends", request=1, claimed=at(2), body=body), entry(second, answer)]


def judge_plans(*entries, at_once=2):
    """Which of the properties about when to send are broken."""
    history = [
        by_worker(0, "starts", at_once=at_once),
        entry(0, "connects", None, terms=Terms("bank", counted=False)),
        entry(0, "activates", None, policy=Policy(5, 5, expires_seconds=1000)),
        entry(0, "delegates", None, agent="bot", limit_minor=None, until=None),
        *plan("one"),
        *plan("two"),
        *entries,
    ]
    judgement = checker.judge(sorted(history, key=lambda each: each.at))
    return {each.property for each in judgement.violations} - {5}


GIVEN_UP = {
    "refused connections": [*attempt(2), ends(9, "not_applied")],
    "put off": [*attempt(2), *request(3, "is put off"), ends(9, "quarantined")],
    "another process died": [*attempt(2), entry(3, "dies", None), ends(9, "quarantined")],
    "proved absent": [*attempt(2), *request(3, "hears nothing"), ends(9, "not_applied")],
    "expired early": [ends(999, "expired")],
    "left to expire": [entry(100, "stops the faults", None), ends(1001, "expired")],
}
RIGHTLY_ENDED = {
    "refused": [*attempt(2), *request(3, "is turned away"), ends(9, "not_applied")],
    "no answer": [*attempt(2), *request(3, "hears 503"), ends(9, "quarantined")],
    "its sender died": [*attempt(2), by_worker(3, "dies"), ends(9, "quarantined")],
    "its lease ran out": [*attempt(2, recorded=12), ends(19, "quarantined")],
    "delegation ended": [
        *attempt(2),
        entry(8, "ends the delegation", None, agent="bot"),
        ends(9, "not_applied"),
    ],
    "the outage outlasted it": [entry(900, "stops the faults", None), ends(1001, "expired")],
}


@pytest.mark.parametrize("case", GIVEN_UP)
def test_a_plan_may_not_be_given_up_while_it_could_safely_be_sent(case):
    assert judge_plans(*GIVEN_UP[case]) == {6}


@pytest.mark.parametrize("case", RIGHTLY_ENDED)
def test_a_refusal_a_doubt_or_the_end_of_its_authority_may_stop_a_plan(case):
    assert judge_plans(*RIGHTLY_ENDED[case]) == set()


def test_a_sender_may_hold_only_the_claims_that_it_sends_at_once():
    assert judge_plans(*attempt(2), *attempt(2, "two")) == set()
    assert judge_plans(*attempt(2), *attempt(5, "two"), at_once=1) == set()
    assert judge_plans(*attempt(2), *attempt(4, "two"), at_once=1) == {7}
    assert judge_plans(*attempt(2), *attempt(2, "two", thread="one")) == {7}


@pytest.mark.parametrize(
    ("claimed", "called", "froze", "broken"),
    [
        (6, 6, False, {8}),
        (4, 6, False, {8}),
        (4, 6, True, set()),
        (4, 4, False, set()),
        (23, 23, False, set()),
    ],
)
def test_a_retry_after_holds_back_other_plans_once_it_is_recorded(claimed, called, froze, broken):
    asked = entry(3, "is asked to wait", seconds=20, words="Not now.")
    other = attempt(claimed, "two", called=called, froze=froze)
    assert judge_plans(*attempt(2, recorded=5), asked, *other) == broken
