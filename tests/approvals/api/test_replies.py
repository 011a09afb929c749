import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.lifecycle import amendments, questions
from approvals.models import Plan
from tests.approvals.api.conftest import ORDER, problem


@pytest.fixture
def asked(api, gateway):
    assert api.propose().json()["questions"] == []
    questions.ask("bot/one", gateway.approver, "Why {url}?")
    return Plan.objects.get()


def test_a_question_is_in_every_answer_and_a_reply_is_safe_to_repeat(api, asked):
    answer = api.get().json()
    (question,) = answer["questions"]
    assert question.pop("asked_at")
    assert question == {
        "id": 1,
        "text": "Why {url}?",
        "asked_by": "approver",
        "reply": None,
        "replied_at": None,
    }
    assert "/api/v1/operations/one/replies" in answer["next"] and asked.url in answer["next"]
    assert api.propose().json()["questions"] == api.get().json()["questions"]

    first, again = api.reply("Stock is low."), api.reply("Stock is low.")

    assert (first.status_code, again.status_code) == (201, 200)
    assert again.json() == first.json() | {"replayed": True}
    assert first.json()["questions"][0]["reply"] == "Stock is low."
    assert "replies" not in first.json()["next"]
    api.withdraw()
    assert api.reply("Stock is low.").json()["status"] == "withdrawn"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "text"),
        ({"text": " \n"}, "text"),
        ({"text": 1}, "text"),
        ({"text": "a\0"}, "text"),
        ({"text": "x" * 4001}, "text"),
        ({"text": "x", "question": 2}, "question"),
        ({"text": "x", "question": 0}, "question"),
        ({"text": "x", "question": True}, "question"),
        ({"text": "x", "question": "1"}, "question"),
        ({"text": "x", "arguments": {}}, "arguments"),
    ],
)
def test_a_bad_reply_names_its_fault(api, asked, body, field):
    response = api.send("POST", "operations/one/replies", body)
    assert (*problem(response), response.json()["field"]) == (422, "invalid", field)
    assert questions.about(asked)[0].reply is None


def test_a_question_takes_one_reply(api, asked):
    api.reply("First")
    assert problem(api.reply("Second")) == (409, "conflict")
    assert problem(api.reply("Second", question=1)) == (409, "conflict")
    assert questions.about(asked)[0].reply == "First"


def test_after_an_amendment_the_conversation_starts_afresh(api, asked, gateway):
    new = amendments.amend(
        asked.id, gateway.approver, asked.digest, ORDER | {"amount_minor": 900_000}
    )

    late = api.reply("Stock is low.")
    assert problem(late) == (409, "conflict") and new.operation_id in late.json()["detail"]
    assert api.get().json()["questions"] == api.get(new.operation_id).json()["questions"] == []
    questions.ask(new.id, gateway.approver, "Is that enough?")
    assert api.reply("Yes.", new.operation_id).status_code == 201


def test_no_question_is_looked_for_where_there_can_be_none(api):
    api.propose()
    with CaptureQueriesContext(connection) as queries:
        api.propose("small", amount_minor=100)
        api.get("small")
        api.withdraw()
    assert not [each for each in queries if "reply_given" in each["sql"]]
