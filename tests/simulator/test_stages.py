"""Written histories, for the rules of counting that no broken rule shows."""

import pytest

from tests.simulator import checker
from tests.simulator.history import Policy, Stage, digest
from tests.simulator.test_checker import at, entry

BODY = '{"action":"bank","arguments":{}}'
STAGES = (Stage("Owners", ("a", "b")), Stage("Finance", ("cfo",), 1, 0, "board", 10))
GROUPS = {"ann": ["a"], "bob": ["b"], "fay": ["cfo"], "bo": ["board"], "buyer": ["cfo"]}


def deed(second, kind, **details):
    return entry(second, kind, None, **details)


def seats(second, person, groups=(), roles=("approver",)):
    return deed(second, "seats", person=person, roles=roles, groups=groups)


def approves(second, person, seat=None):
    terms = {"digest": digest(BODY), "valid_seconds": None}
    return entry(second, "approves", person=person, seat=seat or person, **terms)


def names(second, key, until=100):
    return deed(second, "names a stand-in", person="deputy", seat="fay", until=until, key=key)


def broken(*entries, amount_minor=9):
    policy = Policy(0, 9, confirm_up_to_minor=1, stages=STAGES, admin_quorum=2)
    history = [
        deed(0, "activates", policy=policy),
        deed(0, "delegates", agent="bot", subject="buyer", limit_minor=None, until=None),
        *(seats(0, name, groups) for name, groups in GROUPS.items()),
        *(seats(0, name, roles=["admin"]) for name in ("one", "two", "three")),
        seats(0, "deputy", roles=[]),
        entry(1, "proposes", agent="bot", amount_minor=amount_minor, body=BODY),
        entry(50, "shows", actor="plan", status="in_progress"),
        entry(51, "sends", request=1, claimed=at(50), body=BODY),
        *entries,
    ]
    judgement = checker.judge(sorted(history, key=lambda each: each.at))
    return {each.property for each in judgement.violations} - {5}


OWNERS = [approves(2, "ann"), approves(3, "bob")]
WHOLE = [*OWNERS, approves(4, "fay")]
BY_DEPUTY = [*OWNERS, approves(4, "deputy", "fay")]
MET = {
    "in order": WHOLE,
    "by the fallback on time": [*OWNERS, approves(13, "bo")],
    "by a stand-in": [names(1, 1), *BY_DEPUTY],
    "a giver leaves after admission": [*WHOLE, seats(52, "ann")],
}
UNMET = {
    "a group is missing": [approves(2, "ann"), approves(4, "fay")],
    "out of order": [approves(2, "ann"), approves(3, "fay"), approves(4, "bob")],
    "the fallback timed from the proposal": [*OWNERS, approves(12, "bo")],
    "by the subject": [*OWNERS, approves(4, "buyer")],
    "taken back and given again": [*WHOLE, entry(5, "revokes", person="ann"), approves(6, "ann")],
    "left and rejoined": [*WHOLE, seats(5, "ann"), seats(6, "ann", ["a"])],
    "reactivated": [
        *WHOLE,
        deed(5, "deactivates", person="ann"),
        deed(6, "reactivates", person="ann"),
    ],
    "a stand-in ran out": [names(1, 1, until=50), *BY_DEPUTY],
    "a stand-in named again": [
        names(1, 1),
        *BY_DEPUTY,
        deed(5, "cancels a stand-in", key=1),
        names(6, 2),
    ],
}


@pytest.mark.parametrize("case", MET)
def test_a_plan_that_met_its_stages_has_authority(case):
    assert broken(*MET[case]) == set()


@pytest.mark.parametrize("case", UNMET)
def test_a_plan_that_did_not_has_none(case):
    assert broken(*UNMET[case]) == {2}


def test_only_the_subject_confirms():
    assert broken(approves(2, "buyer"), amount_minor=1) == set()
    assert broken(*WHOLE, amount_minor=1) == {2}


@pytest.mark.parametrize(
    ("agreeing", "meanwhile", "found"),
    [
        (["one", "two"], [], set()),
        (["one", "one"], [], {9}),
        (["two", "three"], [], {9}),
        (["one", "deputy"], [], {9}),
        (["one", "two"], [deed(7, "disagrees", plan="p", person="two")], {9}),
        (["one", "two"], [seats(7, "two"), seats(8, "two", roles=["admin"])], {9}),
    ],
)
def test_a_change_needs_its_author_and_other_admins_throughout(agreeing, meanwhile, found):
    wish = deed(4, "wants", author="one", wish="this")
    agreements = [deed(5, "agrees", plan="p", person=name) for name in agreeing]
    change = deed(9, "changes", author="one", plan="p", what="this")
    assert broken(*WHOLE, wish, *agreements, *meanwhile, change) == found
