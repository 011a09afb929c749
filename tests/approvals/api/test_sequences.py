"""Proposing, following and withdrawing a sequence over HTTP."""

import pytest

from approvals import actions
from approvals.administration import agents
from approvals.lifecycle import admit, questions
from approvals.models import Plan, Sequence
from approvals.reconciliation import decisions
from approvals.sequences.propose import Step, Write
from effects.errors import EffectRejected
from effects.ledger import pauses
from tests.approvals.api.conftest import Api, problem
from tests.fixtures.sequences import NUMBER, POLICY, as_json, mail, order, pay

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("shop")]


def put(api, *steps):
    return api.send("PUT", "sequences/buy", {"steps": as_json(*steps), "note": "For the lab."})


def get(api):
    answer = api.send("GET", "sequences/buy").json()
    assert answer["next"].endswith(".") and ". " not in answer["next"]
    return answer


def statuses(answer):
    plans = [each for step in answer["steps"] for each in (step, step["undo"]) if each]
    return [answer["status"], *(plan["status"] for plan in plans)]


def test_a_sequence_is_recorded_once_and_followed_to_its_end(api, gateway, shop):
    first = put(api)
    gateway.work()
    again = put(api)

    assert (first.status_code, first.json()["status"]) == (201, "approved")
    assert (again.status_code, again.json()["replayed"]) == (200, True)
    answer, sequence = get(api), Sequence.objects.get()
    assert statuses(answer) == ["applied", "applied", "withdrawn", "applied", "applied"]
    assert (answer["final"], answer["digest"], answer["url"]) == (
        True,
        sequence.digest,
        sequence.url,
    )
    step = answer["steps"][0]
    assert (step["id"], step["result"]) == ("order", {"number": "PO-1"})
    assert step["undo"] == api.get("buy@order.undo").json()
    assert shop.done == ["order", "pay", "mail"]
    assert problem(put(api, order(), pay(101), mail())) == (409, "conflict")
    assert problem(api.send("POST", "sequences/buy/withdraw")) == (409, "conflict")


def test_a_fault_in_any_step_names_its_field_and_records_nothing(api):
    first, second = as_json(order(), pay())
    later = {"$from": "pay", "pointer": "/number"}
    faults = [
        ("steps", "more than 20 steps", [1] * 21),
        ("steps", "must not be empty", []),
        ("steps.1", "JSON object", [first, "pay"]),
        ("steps.1.id", "earlier step", [first, first]),
        ("steps.1.action", "", [first, second | {"action": "steal"}]),
        ("steps.0.note", "attachments, id, undo", [first | {"note": ""}]),
        (
            "steps.0.undo.id",
            "arguments, attachments",
            [first | {"undo": first["undo"] | {"id": "a"}}],
        ),
        ("steps.0.attachments", "files", [first | {"attachments": [1] * 99}]),
        ("steps.0.arguments.order", "does not come before", [second, first]),
        ("steps.0.arguments.quote", "does not come before", as_json(order(later), pay())),
        ("steps.1.arguments.amount_minor", "only order may", as_json(order(), pay(NUMBER))),
    ]
    for field, words, steps in faults:
        response = api.send("PUT", "sequences/buy", {"steps": steps})
        assert (*problem(response), response.json()["field"]) == (422, "invalid", field)
        assert words in response.json()["detail"]
    oversized = put(api, order(), pay(), Step("big", Write("order", {"quote": "Q" * 300_000})))
    assert problem(oversized) == (413, "too_large")
    assert oversized.json()["detail"].startswith("steps.2: ")
    assert api.send("PUT", "sequences/a/b", {"steps": [first]}).json()["field"] == "sequence_id"
    assert not (Plan.objects.exists() or Sequence.objects.exists())


def test_it_is_withdrawn_only_as_a_whole_and_only_by_its_agent(api, gateway):
    put(api)
    other = Api(agents.add("other", gateway.subject, actor="test"))

    assert problem(other.send("GET", "sequences/buy")) == (404, "not_found")
    assert problem(other.send("POST", "sequences/buy/withdraw")) == (404, "not_found")
    assert problem(api.withdraw("buy@pay")) == (409, "conflict")
    assert problem(api.propose("buy@pay")) == (422, "invalid")
    for _ in range(2):
        assert set(statuses(api.send("POST", "sequences/buy/withdraw").json())) == {"withdrawn"}


def test_with_no_worker_an_ended_sequence_shows_no_open_step(api, shop):
    shop.faults["order"] = EffectRejected("No stock.")
    put(api)
    admit.admit("bot/buy@order").send()

    assert api.get("buy@mail").json()["status"] == "withdrawn"
    answer = get(api)
    assert statuses(answer) == ["not_applied", "not_applied", *["withdrawn"] * 3]
    assert (answer["reason"], "No stock." in answer["detail"]) == ("refused", True)


def test_with_no_worker_it_expires(api, fake_clock):
    put(api, order(), pay(9_000_00))
    fake_clock.advance(30 * 86_400)

    answer = get(api)
    assert answer["status"] == "expired"
    assert all(step["final"] for step in answer["steps"]) and answer["ended_at"]


def test_next_says_what_stands_at_each_turn(api, gateway, shop, fake_clock):
    put(api)
    admit.admit("bot/buy@order").send()
    gateway.activate(POLICY.replace("5_000_00", "1"))
    gateway.work()
    assert get(api)["next"].startswith('Step "order" has been applied; an approver must decide')

    shop.approve(Sequence.objects.get())
    shop.faults |= {"pay": "lose the reply", "mail": EffectRejected("No such address.")}
    gateway.work()
    assert 'step "pay" may already have been applied' in get(api)["next"]

    fake_clock.advance(2)
    gateway.work()
    answer = get(api)
    assert answer["status"] == "partly_applied"
    assert answer["next"].startswith('Step "pay" is applied, and stands, but step "mail" was not')
    assert "do not propose the sequence or any of its steps again" in answer["next"]
    assert "was applied and has been undone" in answer["steps"][0]["next"]
    assert all("never propose or withdraw this alone" in step["next"] for step in answer["steps"])


def test_a_question_about_a_step_is_answered_at_that_step(api, gateway):
    put(api, order(), pay(9_000_00))
    questions.ask("bot/buy@pay", gateway.approver, "Why so much?")
    assert "POST /api/v1/operations/buy@pay/replies" in get(api)["next"]

    assert api.reply("It is for a year.", "buy@pay").status_code == 201
    answer = get(api)
    assert answer["steps"][1]["questions"][0]["reply"] == "It is for a year."
    assert "an approver must decide" in answer["next"]


def test_it_says_what_holds_it_up(api, shop, monkeypatch):
    put(api)
    pauses.pause(actor="test", reason="An audit.")
    assert (get(api)["reason"], "it waits" in get(api)["next"]) == ("paused", True)

    monkeypatch.delitem(actions.registered, "mail")
    assert get(api)["reason"] == "version_not_registered"
    assert "withdraw the sequence" in get(api)["next"]


def test_the_actions_say_which_arguments_may_come_from_a_result(api):
    listed = {a["name"]: a["from_results"] for a in api.send("GET", "actions").json()["actions"]}

    assert (listed["pay"], listed["order"]) == (["order"], [])


def test_what_stands_is_doubted_once_a_step_is_corrected(api, gateway, shop):
    shop.faults["pay"] = EffectRejected("No funds.")
    put(api, order(), pay())
    gateway.work()
    assert get(api)["detail"].endswith("No step stands.")

    refused = Plan.objects.get(id="bot/buy@pay")
    decisions.correct(refused, actor="olga", outcome="applied", reason="Seen.", evidence="Bank")
    assert get(api)["detail"].endswith(
        'No step stands. But that may be wrong. Step "pay" was corrected to applied.'
    )
