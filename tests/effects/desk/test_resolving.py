from dataclasses import replace

import pytest
from django.db import connection, transaction

import effects
from effects import OutcomeProbeResult, ProbeStatus, registry
from effects.contracts import AttemptOutcome
from effects.desk import resolving
from effects.errors import NotFound, Refused
from effects.ledger import claims, incidents, outcomes
from effects.ledger.resolutions import Statement
from effects.ledger.values import Outcome
from effects.models import Incident, Operation
from tests.effects.desk.scenes import FOUND, STOPPED, Scene, history, status, work
from tests.racing import race

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

MOVES = [resolving.confirm, resolving.reject, resolving.authorize_retry]
NOT_APPLIED = MOVES[1:]


def refusal(move, statement=FOUND, **options):
    with pytest.raises(Refused) as refused:
        move("one", statement, **options)
    return refused.value.code


def answering(*answers):
    """A probe that gives these answers in turn, and then the last for ever."""
    waiting = list(answers)

    def probe(arguments, idempotency_key):
        answer = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return answer() if callable(answer) else OutcomeProbeResult(answer, {"wrong": True})

    return probe


def test_a_confirmed_operation_replays_the_operators_result():
    scene = Scene()
    scene.lose(committed=True)
    resolving.confirm("one", FOUND, output={"id": "pay-1"}, provider_operation_id="pay-1")

    result = scene.execute()
    assert (result.status, result.output) == ("confirmed", {"id": "pay-1"})
    assert result.evidence["evidence_reference"] == "TICKET-7"
    assert (history()[-1].type, history()[-1].actor) == ("confirmed", "operator")
    assert scene.calls() == ["send"]


def test_a_rejected_operation_is_never_sent_again():
    scene = Scene()
    scene.lose(committed=False)
    resolving.reject("one", FOUND)
    work()
    assert (scene.execute().status, scene.calls()) == ("rejected", ["send"])


def test_a_retry_is_sent_by_the_worker_even_past_the_limit_of_attempts():
    scene = Scene(max_attempts=1)
    scene.lose(committed=False)
    resolving.authorize_retry("one", FOUND)
    assert scene.provider.count() == 0
    work()
    assert (status(), scene.provider.count()) == ("confirmed", 1)


@pytest.mark.parametrize("field", ["actor", "reason", "evidence_reference"])
@pytest.mark.parametrize("text", ["", " \n", None, "a\x00b", "x" * 2001])
def test_a_statement_needs_each_of_its_three_parts(field, text):
    with pytest.raises(effects.InvalidInput, match=f"^{field}"):
        replace(FOUND, **{field: text})


def test_a_pasted_credential_stays_out_of_the_history():
    Scene().lose(committed=True)
    resolving.confirm("one", Statement("operator", "Seen.", "https://x.test/?token=abcdef123"))
    assert "abcdef123" not in history()[-1].body + Operation.objects.get().evidence


@pytest.mark.parametrize("move", MOVES)
def test_no_move_is_taken_while_a_sender_holds_a_live_lease(move):
    scene = Scene(lookup="prompt", fence=True)
    scene.claim()
    assert refusal(move, STOPPED) == "in_progress"
    assert (status(), scene.calls()) == ("dispatched", [])


@pytest.mark.parametrize("move", MOVES)
def test_a_final_status_never_changes(move):
    Scene().lose(committed=True)
    resolving.confirm("one", FOUND)
    with pytest.raises(Refused, match="already confirmed by operator"):
        move("one", FOUND)


@pytest.mark.parametrize("move", NOT_APPLIED)
def test_a_lost_lease_does_not_prove_that_the_sender_has_stopped(move, fake_clock):
    claim = Scene(outcome_probe=answering(ProbeStatus.NOT_COMMITTED)).claim()
    fake_clock.advance(31)
    assert refusal(move) == "sender_may_be_alive"
    assert claims.may_still_send(registry.find("pay", "1"), [claim]) == [False]
    assert move("one", STOPPED).status in ("rejected", "prepared")


def test_a_sender_that_is_proved_dead_needs_no_statement(fake_clock, monkeypatch):
    Scene().claim()
    monkeypatch.setattr(fake_clock, "is_dead", lambda process: True)
    assert resolving.reject("one", FOUND).status == "rejected"


def test_a_sender_that_stops_during_the_probe_may_have_sent_after_its_answer(fake_clock):
    def finish_meanwhile():
        outcomes.record(scene.registration, [(claim, Outcome(AttemptOutcome.UNKNOWN))])
        return OutcomeProbeResult(ProbeStatus.NOT_COMMITTED)

    scene = Scene(outcome_probe=answering(finish_meanwhile))
    claim = scene.claim()
    fake_clock.advance(31)
    assert refusal(resolving.authorize_retry) == "sender_may_be_alive"


def test_a_fences_answer_stands_in_for_the_statement(fake_clock):
    scene = Scene(lookup="prompt", fence=True)
    claim = scene.claim()
    fake_clock.advance(31)
    assert resolving.reject("one", FOUND).status == "rejected"
    assert scene.calls() == ["probe", "fence"]
    with pytest.raises(effects.EffectRejected):
        scene.provider.send(claim.arguments, idempotency_key=claim.provider_key)


@pytest.mark.parametrize("trouble", ["an outage", "an expired key"])
def test_a_fence_that_proves_nothing_does_not(trouble, fake_clock):
    scene = Scene(fence=True, key_lifetime_seconds=60)
    scene.claim()
    fake_clock.advance(31 if trouble == "an outage" else 61)
    if trouble == "an outage":
        scene.provider.inject("outage")
    assert refusal(resolving.reject) == "sender_may_be_alive"


@pytest.mark.parametrize("move", NOT_APPLIED)
def test_the_providers_word_beats_the_operators(move, fake_clock):
    scene = Scene(lookup="lagging")
    scene.lose(committed=True)
    fake_clock.advance(120)
    assert refusal(move, STOPPED) == "settled_by_provider"
    work()
    assert (status(), scene.provider.count()) == ("confirmed", 1)


@pytest.mark.parametrize("move", NOT_APPLIED)
def test_what_the_provider_is_still_working_on_is_not_ruled_out(move):
    Scene(outcome_probe=answering(ProbeStatus.PENDING)).lose(committed=False)
    assert refusal(move, STOPPED) == "pending"


def test_a_wrong_result_that_has_just_come_to_light_is_shown_before_any_decision():
    scene = Scene(outcome_probe=answering(ProbeStatus.UNKNOWN, ProbeStatus.COMMITTED))
    scene.lose(committed=True)
    assert refusal(resolving.reject) == "provider_holds_a_result"
    operation = Operation.objects.get()
    assert (operation.status, operation.reason) == ("quarantined", "postcondition_failed")
    assert operation.evidence_value == {"result": {"wrong": True}}
    assert refusal(resolving.authorize_retry) == "flawed"
    assert resolving.reject("one", FOUND).status == "rejected"


def test_a_receipt_settles_a_check_unless_a_wrong_result_was_seen():
    scene = Scene(outcome_probe=answering(ProbeStatus.UNKNOWN))
    scene.lose("lost", committed=False)
    scene.provider.inject("schema-drift")
    scene.execute("wrong")
    Scene(outcome_probe=answering(ProbeStatus.REFUSED))
    assert resolving.check("lost", actor="operator").status == "rejected"
    assert not resolving.check("wrong", actor="operator").final


def test_a_retry_needs_authority_when_it_is_authorised_and_again_when_it_is_sent():
    allowed = [True]
    scene = Scene(guard=lambda arguments, idempotency_key: allowed[-1])
    scene.lose(committed=False)
    allowed.append(False)
    assert refusal(resolving.authorize_retry) == "not_authorised"
    allowed.append(True)
    resolving.authorize_retry("one", FOUND)
    allowed.append(False)
    work()
    assert (status(), scene.calls()) == ("rejected", ["send"])


def test_a_retry_authorised_where_the_guard_is_unknown_still_meets_it_at_the_send():
    scene = Scene(guard=lambda arguments, idempotency_key: True)
    scene.lose(committed=False)
    registry.registrations.clear()
    registry.guards.clear()
    resolving.authorize_retry("one", FOUND)
    assert (scene.execute().reason, scene.calls()) == ("not_authorised", ["send"])


@pytest.mark.parametrize("move", MOVES)
def test_evidence_about_one_attempt_does_not_settle_the_next(move):
    scene = Scene()
    scene.lose(committed=False)
    resolving.authorize_retry("one", FOUND)
    scene.lose(committed=True)
    assert refusal(move, attempts_seen=1) == "sent_again"


def test_a_slow_probe_does_not_settle_a_later_attempt():
    def retried_meanwhile():
        resolving.authorize_retry("one", FOUND)
        scene.lose(committed=True)
        return OutcomeProbeResult(ProbeStatus.REFUSED)

    unknown = ProbeStatus.UNKNOWN
    scene = Scene(outcome_probe=answering(unknown, retried_meanwhile, unknown))
    scene.lose(committed=False)
    assert refusal(resolving.reject) == "sent_again"
    assert status() == "outcome_unknown"


def test_operators_at_once_give_one_outcome():
    Scene().lose(committed=True)
    results = race(*(lambda move=move: move("one", FOUND) for move in MOVES * 2))
    assert sorted(type(each).__name__ for each in results) == ["Operation"] + ["Refused"] * 5
    types = [event.type for event in history()]
    assert sum(map(types.count, ["confirmed", "rejected", "retry_authorised"])) == 1


def test_a_check_confirms_what_the_provider_now_shows(fake_clock):
    Scene(lookup="lagging").lose(committed=True)
    assert resolving.check("one", actor="operator").status == "outcome_unknown"
    fake_clock.advance(120)
    assert resolving.check("one", actor="operator").status == "confirmed"


def test_the_provider_is_never_asked_inside_a_transaction():
    inside = []

    def probe():
        inside.append(connection.in_atomic_block)
        return OutcomeProbeResult(ProbeStatus.UNKNOWN)

    Scene(outcome_probe=answering(probe)).lose(committed=True)
    with transaction.atomic(), pytest.raises(effects.UsageError):
        resolving.check("one", actor="operator")
    assert inside == [False]


def test_a_success_after_a_rejection_is_an_incident_until_someone_acknowledges_it(fake_clock):
    scene = Scene()
    claim = scene.claim()
    fake_clock.advance(31)
    resolving.reject("one", STOPPED)
    outcomes.record(scene.registration, [(claim, Outcome(AttemptOutcome.SUCCEEDED, output="{}"))])
    incident = Incident.objects.get()
    assert (status(), incident.kind) == ("rejected", "contradicting_evidence")

    results = race(*[lambda: incidents.acknowledge(incident.id, actor="operator")] * 2)
    assert sorted(type(each).__name__ for each in results) == ["Incident", "Refused"]
    assert [event.type for event in history()].count("incident_acknowledged") == 1
    with pytest.raises(NotFound):
        incidents.acknowledge(10**30, actor="operator")
