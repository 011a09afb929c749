import threading
from collections import Counter
from dataclasses import replace

import pytest
from django.db import connections

from effects import OutcomeProbeResult, ProbeStatus, registry
from effects.contracts import CallLimit
from effects.desk import bulk, narration, probe_limits, resolving
from effects.desk.resolving import Decision
from effects.errors import Refused
from effects.ledger import incidents
from effects.ledger.resolutions import Verdict
from effects.models import Event, Incident, Operation
from tests.effects import rig
from tests.effects.desk.scenes import FOUND, Scene, history, status, work
from tests.racing import race
from tests.servers import DEADLINE_SECONDS

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

NAMES = [f"n{number:02}" for number in range(40)]


def run(verdict, names, statement=FOUND):
    decision = Decision(verdict, "operator", None if verdict is Verdict.CHECK else statement)
    results = bulk.run(decision, dict.fromkeys(names, 1))
    return {each.operation.id: each.refusal and each.refusal.code for each in results}


def in_doubt(names, **terms):
    """Lose the requests, and only then give the contract its probe or fence."""
    Scene().fail("before-commit", *names)
    return Scene(**terms)


def limit_calls(at_once):
    registry.add(replace(registry.find("pay", "1"), limit=CallLimit("bank", at_once)))


@pytest.fixture
def hanging(monkeypatch):
    monkeypatch.setattr(resolving, "QUESTION_TIMEOUT_SECONDS", 0.01)
    gate = rig.Gate(rig.answering(ProbeStatus.UNKNOWN))
    yield gate
    gate.opened.set()
    for thread in gate.threads:
        thread.join()


def test_each_operation_has_its_own_result_and_none_is_applied_twice(fake_clock):
    scene = Scene(lookup="lagging")
    scene.fail("before-commit", "lost", "resent", "settled")
    scene.fail("after-commit-before-ack", "applied")
    scene.claim("silent")
    resolving.confirm("settled", FOUND)
    resolving.authorize_retry("resent", FOUND)
    scene.fail("before-commit", "resent")
    fake_clock.advance(120)

    assert run(Verdict.RETRY, ["lost", "resent", "settled", "applied", "silent"]) == {
        "lost": None,
        "resent": "sent_again",
        "settled": "settled",
        "applied": "settled_by_provider",
        "silent": "sender_may_be_alive",
    }
    work()
    assert sorted(each.arguments["id"] for each in scene.provider.effects) == ["applied", "lost"]


def test_two_operators_retrying_one_group_apply_each_once():
    scene = in_doubt(NAMES, lookup="prompt")
    first, second = race(*[lambda: run(Verdict.RETRY, NAMES)] * 2)
    work()
    assert all([first[name], second[name]].count(None) == 1 for name in NAMES)
    assert sorted(each.arguments["id"] for each in scene.provider.effects) == NAMES


@pytest.mark.parametrize(("limit", "at_once"), [(None, bulk.CALLS_AT_ONCE), (2, 2)])
def test_a_slow_provider_is_asked_many_at_once_within_its_limit(limit, at_once):
    together = threading.Barrier(at_once, timeout=DEADLINE_SECONDS)
    running, most = [], []

    def probe(arguments, idempotency_key):
        running.append(None)
        most.append(len(running))
        together.wait()
        running.pop()
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)

    names = NAMES[: 2 * at_once]
    in_doubt(names, outcome_probe=probe)
    if limit:
        limit_calls(limit)
    assert run(Verdict.REJECT, names) == dict.fromkeys(names)
    assert (len(most), max(most)) == (len(names), at_once)


@pytest.mark.parametrize("question", ["outcome_probe", "fence"])
def test_a_hanging_provider_is_given_up_on_and_the_rest_stay_as_they_were(hanging, question):
    in_doubt(NAMES, lookup="prompt", fence=True)
    registration = registry.find("pay", "1")
    registry.add(
        replace(registration, contract=replace(registration.contract, **{question: hanging}))
    )

    results = run(Verdict.REJECT, NAMES)
    assert len(hanging.threads) < bulk.CALLS_AT_ONCE + probe_limits.FAILURES_IN_A_ROW
    assert set(results.values()) == {None, "not_answering"}
    for name, code in results.items():
        asked = {"probed", "fenced"} <= {event.type for event in history(name)}
        assert (status(name), asked) == (("quarantined", False) if code else ("rejected", True))


def test_an_operator_may_decide_without_a_hanging_provider_and_the_history_says_so(hanging):
    in_doubt(NAMES, outcome_probe=hanging)
    assert run(Verdict.REJECT, NAMES, replace(FOUND, probe_optional=True)) == dict.fromkeys(NAMES)
    told = Counter(
        (
            "probed" in [each.type for each in events],
            "without" in narration.narrate(events[-1]).text,
        )
        for events in map(history, NAMES)
    )
    assert set(told) == {(True, False), (False, True)}


def test_a_result_says_when_the_provider_was_not_asked(monkeypatch):
    monkeypatch.setattr(probe_limits, "OPEN_CALLS_PER_ACTION", 0)
    scene = in_doubt(["one"], lookup="prompt")
    decision = Decision(Verdict.REJECT, "operator", replace(FOUND, probe_optional=True))
    [result] = bulk.run(decision, {"one": 1})
    assert (result.asked, scene.calls(), status()) == (
        "The provider was not asked.",
        [],
        "rejected",
    )


def test_a_provider_that_answers_is_asked_even_if_the_probe_is_optional(fake_clock):
    Scene(lookup="lagging").lose(committed=True)
    fake_clock.advance(120)
    optional = replace(FOUND, probe_optional=True)
    assert run(Verdict.RETRY, ["one"], optional) == {"one": "settled_by_provider"}


def test_calls_that_have_timed_out_count_against_their_action_until_they_end(hanging, monkeypatch):
    monkeypatch.setattr(probe_limits, "OPEN_CALLS_PER_ACTION", 2)
    in_doubt(["one"], outcome_probe=hanging)
    for _ in range(2):
        resolving.check("one", actor="operator")
        hanging.reached()
    with pytest.raises(Refused, match="busy"):
        resolving.check("one", actor="operator")
    with probe_limits.slot("another") as is_free:
        assert is_free

    hanging.opened.set()
    for thread in hanging.threads:
        thread.join()
    assert resolving.reject("one", FOUND).status == "rejected"


@pytest.mark.parametrize("limit", [None, 1])
def test_no_database_connection_is_held_while_the_provider_is_asked(limit):
    own, held = connections["default"], []

    def question(arguments, idempotency_key):
        held.append(own.connection or connections["default"].connection)
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)

    scene = in_doubt(["one"])
    contract = replace(scene.contract, outcome_probe=question, fence=question)
    registry.add(replace(registry.find("pay", "1"), contract=contract))
    if limit:
        limit_calls(limit)
    resolving.reject("one", FOUND)
    assert held == [None, None]


def test_a_run_that_is_closed_leaves_the_rest():
    in_doubt(NAMES[:3])
    results = bulk.run(Decision(Verdict.CONFIRM, "operator", FOUND), dict.fromkeys(NAMES[:3], 1))
    next(results)
    results.close()
    assert rig.tally("pay") == {"confirmed": 1, "quarantined": 2}


def test_a_preview_foretells_refusals_and_changes_nothing(fake_clock):
    barred = []

    def guard(arguments, idempotency_key):
        if barred:
            incidents.raise_incident("one", "test", "A guard may write.")
        return arguments["id"] not in barred

    scene = Scene(lookup="prompt", guard=guard)
    scene.fail("before-commit", "lost", "lapsed")
    scene.claim("silent")
    fake_clock.advance(31)
    scene.claim("sending")
    barred.append("lapsed")
    names = ["lost", "lapsed", "silent", "sending"]
    before = (Event.objects.count(), list(Operation.objects.values()), scene.calls())

    foretold = bulk.preview(Verdict.RETRY, dict.fromkeys(names, 1))
    assert (Event.objects.count(), list(Operation.objects.values()), scene.calls()) == before
    assert not Incident.objects.exists()
    codes = {each.operation.id: each.refusal and each.refusal.code for each in foretold}
    assert list(codes.values()) == [None, "not_authorised", "sender_may_be_alive", "in_progress"]
    assert run(Verdict.RETRY, names) == codes
