import pytest

from approvals.lifecycle import amendments, propose, questions
from effects.web.roles import Role
from tests.approvals.web.reading import words


def ask(client, plan, text):
    return client.post(f"{plan.get_absolute_url()}questions/", {"question": text})


def test_both_sides_are_text_on_the_page_and_in_the_auditors_story(gateway, approver, client_of):
    plan = gateway.propose()
    assert ask(approver, plan, "Why <b>now</b>?").status_code == 302
    assert "No reply yet" in words(approver.get(plan.get_absolute_url()))
    questions.reply(gateway.agent, "one", "<i>Low</i>\u202e stock")

    auditor = client_of(gateway.person("auditor", Role.AUDITOR))
    page, story = auditor.get(plan.get_absolute_url()), auditor.get("/audit/plans/bot/one/")
    assert "The agent's reply. Unchecked" in words(page) and "Ask the agent" not in words(page)
    for each in (page, story):
        assert "approver asked the agent question 1. “Why <b>now</b>?”" in words(each)
        assert "Nobody has checked its words. “<i>Low</i>\\u202E stock”" in words(each)
        assert "<i>Low" not in each.text and "\u202e" not in each.text


@pytest.mark.parametrize(
    ("text", "cause"), [(" ", "must not be empty"), ("x" * 4001, "at most 4000 characters")]
)
def test_a_bad_question_comes_back_with_its_cause(gateway, approver, text, cause):
    page = ask(approver, plan := gateway.propose(), text)
    assert page.status_code == 422 and cause in words(page)
    assert f"{text}</textarea>" in page.text
    assert questions.about(plan) == []


def test_a_question_that_comes_too_late_is_given_back(gateway, approver):
    plan = gateway.propose()
    propose.withdraw(gateway.agent, "one")
    page = ask(approver, plan, "Why now?")
    assert page.status_code == 409 and "because it is withdrawn" in words(page)
    assert "Why now?</textarea>" in page.text


def test_an_amended_plan_leads_to_the_questions_about_those_before_it(gateway, approver):
    plan = first = gateway.propose()
    ask(approver, first, "Why so much?")
    for amount_minor in (900_000, 800_000):
        arguments = {**plan.document.arguments, "amount_minor": amount_minor}
        plan = amendments.amend(plan.id, gateway.approver, plan.digest, arguments)
        page = approver.get(plan.get_absolute_url())
        assert page.text.count("#questions") == 1
        assert f'href="{first.get_absolute_url()}#questions">Read 1 question' in page.text
    assert "The agent did not reply." in words(approver.get(first.get_absolute_url()))
