import threading

import pytest
from django.db import OperationalError, connections

from approvals.audit import verification
from effects.desk import batches, resolving, selections, views
from effects.models import Event
from tests.effects import rig
from tests.effects.desk.scenes import (
    FOUND,
    Scene,
    guarded_scene,
    history,
    status,
    wait_for_batches,
    work,
)
from tests.effects.web.people import person
from tests.fixtures.gateway import POLICY

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("fake_clock")]

SELECTION = "/desk/selection/"
TYPED = {"reason": "The provider's log has none.", "evidence_reference": "TICKET-7"}


def preview(client, move, **query):
    return client.get(SELECTION, {"move": move, **(query or {"all": "on"})})


def submit(client, shown, **typed):
    return client.post(SELECTION, {"shown": shown.context["shown"], **TYPED, **typed})


def finish(client, shown, **typed):
    address = submit(client, shown, **typed).url
    wait_for_batches()
    return client.get(address)


def listed(response):
    return [row[0].id for row in response.context["rows"]]


def test_a_whole_group_is_retried_beyond_one_page_and_no_other(operator, monkeypatch):
    monkeypatch.setattr(views, "OPERATIONS_PER_PAGE", 2)
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    scene = guarded_scene()
    scene.fail("unavailable", "eu-1", "eu-2", "us-1")
    scene.fail("after-commit-before-ack", "applied")
    totals = [("EUR", 250_000), ("USD", 125_000)]
    (group, total), _ = operator.get("/desk/").context["groups"]
    assert (group.label, total.amounts) == ("The provider answered 503", totals)

    shown = preview(operator, "retry", all="on", action=group.action, cause=group.cause)
    assert (listed(shown), shown.context["total"].amounts) == (["eu-1", "eu-2", "us-1"], totals)
    results = finish(operator, shown)
    assert (results.context["done"], results.context["total"].amounts) == (3, totals)
    work()
    assert rig.tally("pay") == {"confirmed": 3, "quarantined": 1}
    assert scene.provider.count() == 4
    assert verification.of_database().problems == []


def test_ticked_rows_are_confirmed_with_one_statement(operator):
    Scene().fail("after-commit-before-ack", "a", "b/../<b>", "c")
    rows = operator.get("/desk/").context["rows"]
    results = finish(
        operator, preview(operator, "confirm", row=[each["number"] for each in rows[:2]])
    )
    assert "<b>" not in results.text
    assert status("c") == "quarantined"
    for name in ("a", "b/../<b>"):
        last = history(name)[-1]
        assert (last.type, last.actor) == ("confirmed", "operator")
        assert last.data["evidence"].items() >= TYPED.items()


def test_a_decision_covers_only_the_operations_and_attempts_that_were_shown(operator):
    scene = Scene()
    scene.fail("before-commit", "kept", "resent")
    shown = preview(operator, "retry")
    scene.fail("before-commit", "newcomer")
    resolving.authorize_retry("resent", FOUND)
    scene.fail("after-commit-before-ack", "resent")

    assert listed(mistake := submit(operator, shown, reason="")) == ["kept"]
    assert (mistake.status_code, "TICKET-7" in mistake.text) == (422, True)
    results = finish(operator, shown)
    assert listed(results) == ["resent", "kept"]
    assert "sent again after you looked" in results.text
    work()
    assert sorted(each.arguments["id"] for each in scene.provider.effects) == ["kept", "resent"]
    assert listed(preview(operator, "check", batch=results.context["batch_id"])) == ["resent"]


def test_sending_the_form_again_or_reloading_the_result_repeats_nothing(operator):
    scene = Scene(lookup="prompt")
    scene.fail("before-commit", "a", "b")
    shown = preview(operator, "check")
    assert finish(operator, shown).context["done"] == 2
    before = (Event.objects.count(), scene.calls())
    again = finish(operator, shown)
    assert "Nothing was repeated" in again.text
    assert (again.context["done"], (Event.objects.count(), scene.calls())) == (2, before)


def test_a_retry_that_a_new_policy_has_ended_is_left_out_beforehand(operator, gateway):
    def lose(name, amount_minor):
        gateway.transfer.faults = [TimeoutError()]
        gateway.approve(plan := gateway.propose(name, amount_minor))
        gateway.work()
        return plan.id

    old = lose("old", 1_250_000)
    gateway.activate(POLICY + "\n# Revised.")
    new = lose("new", 1_300_000)
    shown = preview(operator, "retry")
    [(left_out, _)] = shown.context["left_out"]
    assert (left_out.operation.id, "is no longer active" in shown.text) == (old, True)
    assert (listed(shown), shown.context["total"].amounts) == ([new], [("EUR", 1_300_000)])
    assert listed(finish(operator, shown)) == [new]


def test_the_preview_names_senders_that_may_be_running(operator, fake_clock):
    scene = Scene()
    scene.claim("a")
    scene.claim("b")
    fake_clock.advance(31)
    shown = preview(operator, "reject")
    assert [count for _, count in shown.context["senders"]] == [2]
    assert finish(operator, shown).context["refused"] == 2
    assert finish(operator, preview(operator, "reject"), sender_stopped="on").context["done"] == 2


def test_no_request_waits_for_the_provider_and_batches_are_bounded(operator, monkeypatch):
    Scene().fail("before-commit", "a", "b")
    probe = rig.Gate(Scene(lookup="prompt").provider.probe)
    Scene(outcome_probe=probe)
    monkeypatch.setattr(batches, "_running", threading.BoundedSemaphore(1))
    try:
        address = submit(operator, preview(operator, "reject")).url
        probe.reached()
        assert "0 of 2 have a result" in operator.get(address).text
        refused = submit(operator, preview(operator, "confirm"))
        assert (refused.status_code, "Other batches are running" in refused.text) == (409, True)
    finally:
        probe.opened.set()
        wait_for_batches()
    assert "Finished" in operator.get(address).text
    assert rig.tally("pay") == {"rejected": 2}


@pytest.mark.parametrize("sign", ["silence", "a dead process"])
def test_a_batch_that_was_cut_short_says_so(operator, monkeypatch, fake_clock, sign):
    def decide_only_the_first(decision, operation_id, *rest):
        if operation_id != "a":
            raise OperationalError("The database has gone.")
        return decide(decision, operation_id, *rest)

    Scene().fail("before-commit", "a", "b")
    decide = resolving.decide
    monkeypatch.setattr(resolving, "decide", decide_only_the_first)
    address = finish(operator, preview(operator, "reject")).request["PATH_INFO"]
    if sign == "silence":
        fake_clock.advance(121)
    else:
        monkeypatch.setattr(fake_clock, "is_dead", lambda process: True)

    results = operator.get(address)
    assert "stopped before its end" in results.text
    assert (listed(results), results.context["in_doubt"]) == (["b", "a"], 1)


def test_a_selection_that_is_too_large_says_what_it_leaves(operator, monkeypatch):
    monkeypatch.setattr(selections, "MAX_OPERATIONS", 2)
    Scene().fail("before-commit", "a", "b", "c")
    shown = preview(operator, "reject")
    assert (listed(shown), "Select the other 1 afterwards" in shown.text) == (["a", "b"], True)


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"move": "reject"}, 302),
        ({"move": "send", "all": "on"}, 302),
        ({"move": "reject", "row": ["x", "9" * 30, "-1", "²", "999999"]}, 302),
        ({"move": "reject", "all": "on", "action": "\x00"}, 302),
        ({"move": "reject", "all": "on", "cause": ""}, 302),
        ({"move": "reject", "batch": "\x00"}, 404),
    ],
)
def test_a_selection_of_nothing_offers_no_decision(operator, query, code):
    Scene().lose(committed=False)
    assert operator.get(SELECTION, query).status_code == code


def test_an_altered_list_is_refused(operator):
    Scene().lose(committed=False)
    altered = "x" + preview(operator, "reject").context["shown"]
    assert operator.post(SELECTION, {"shown": altered, **TYPED}).status_code == 422
    assert status() == "quarantined"


def test_an_auditor_reads_the_results_and_cannot_act(operator):
    Scene().lose(committed=False)
    address = finish(operator, preview(operator, "check")).request["PATH_INFO"]
    operator.force_login(person("auditor"), "django.contrib.auth.backends.ModelBackend")
    main = operator.get(address).text.partition("<main")[2]
    assert ("Finished" in main, "<form" in main) == (True, False)
