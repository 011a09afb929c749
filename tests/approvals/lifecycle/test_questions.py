import pytest

from approvals.administration import people
from approvals.api import responses
from approvals.lifecycle import amendments, decide, propose, questions
from approvals.models import Message, Plan
from effects import events
from effects.errors import NotFound, Refused
from effects.web.roles import Role
from tests.approvals.audit.test_bundles import export, problems, verify_bundle
from tests.fixtures.gateway import POLICY


def ask(gateway, text="Why?", person=None):
    return questions.ask("bot/one", person or gateway.approver, text)


def reply(gateway, text="Stock is low.", question=None):
    return questions.reply(gateway.agent, "one", text, question)


def said(plan):
    return [(each.text, each.reply) for each in questions.about(plan)]


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.mark.django_db(transaction=True)
def test_a_conversation_changes_nothing_in_the_plan_and_is_in_a_bundle_that_verifies(gateway):
    gateway.activate(POLICY + "quorum = 2")
    gateway.approve(plan := gateway.propose())
    before = Plan.objects.values().get()

    ask(gateway)
    reply(gateway)

    assert Plan.objects.values().get() == before
    gateway.approve(plan, gateway.person("other", Role.APPROVER))
    gateway.work()
    assert len(gateway.transfer.effects) == 1
    bundle = export()
    assert b"Why?" in bundle and b"Stock is low." in bundle
    assert problems(verify_bundle(bundle)) == []


def test_a_question_that_is_sent_twice_is_asked_once_until_it_has_a_reply(gateway):
    plan = gateway.propose()
    assert ask(gateway) == ask(gateway)
    reply(gateway, "Because.")
    ask(gateway)
    assert said(plan) == [("Why?", "Because."), ("Why?", None)]


def test_a_resent_reply_does_not_land_on_the_next_question(gateway):
    plan = gateway.propose()
    ask(gateway, "Is it urgent?")
    ask(gateway, "Did you check the account?")

    assert [reply(gateway, "Yes")[1] for _ in range(2)] == [False, True]
    assert said(plan) == [("Is it urgent?", "Yes"), ("Did you check the account?", None)]
    reply(gateway, "Yes", question=2)
    assert said(plan)[1] == ("Did you check the account?", "Yes")


def test_only_those_who_may_decline_may_ask(gateway):
    gateway.activate(POLICY + 'group = "finance"')
    plan = gateway.propose()
    people.set_membership(gateway.subject, roles=[Role.APPROVER], groups=["finance"], actor="test")
    for person in (gateway.approver, gateway.subject, gateway.person("auditor", Role.AUDITOR)):
        declining = refusal(decide.decline, plan.id, person, plan.digest, reason="No")
        assert refusal(ask, gateway, person=person).code == declining.code
    assert said(plan) == []


def test_a_refusal_tells_a_stranger_nothing_of_the_plan(gateway):
    plan, stranger = gateway.propose(), gateway.person("stranger")
    while_waiting = str(refusal(ask, gateway, person=stranger))
    decide.decline(plan.id, gateway.approver, plan.digest, reason="The merger is off")
    assert str(refusal(ask, gateway, person=stranger)) == while_waiting


def test_a_private_plan_is_not_found_by_an_approver_who_may_not_decide_it(gateway):
    gateway.activate(POLICY + 'group = "finance"\nprivate = true')
    gateway.propose()
    with pytest.raises(NotFound):
        ask(gateway)
    assert ask(gateway, person=gateway.person("controller", Role.APPROVER, groups=["finance"]))


def test_a_later_stage_may_ask_once_it_has_opened(gateway):
    stage = '[[rule.stage]]\nname = "{0}"\ngroup = "{0}"\n'
    gateway.activate(POLICY + stage.format("owners") + stage.format("finance"))
    owner = gateway.person("owner", Role.APPROVER, groups=["owners"])
    cfo = gateway.person("cfo", Role.APPROVER, groups=["finance"])
    plan = gateway.propose()

    assert refusal(ask, gateway, person=cfo).code == "not_your_turn"
    gateway.approve(plan, owner)
    assert ask(gateway, person=cfo).asked_by == "cfo"


def test_a_subject_may_ask_about_a_plan_that_is_theirs_to_confirm(gateway):
    gateway.activate('[[rule]]\nname = "Mine"\nthen = "confirm"')
    gateway.propose()
    ask(gateway, person=gateway.subject)
    assert [each.text for each in responses.questions_of(Plan.objects.get())] == ["Why?"]


def test_a_plan_in_its_hold_takes_questions_and_one_that_policy_allowed_does_not(gateway):
    gateway.activate(POLICY + "hold_seconds = 600")
    gateway.approve(plan := gateway.propose())
    ask(gateway)
    reply(gateway)
    assert said(plan) == [("Why?", "Stock is low.")]

    small = gateway.propose("small", 100)
    assert "Policy allowed" in str(refusal(questions.ask, small.id, gateway.approver, "Why?"))


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("status", ["withdrawn", "expired", "applied", "superseded"])
def test_a_plan_that_is_over_takes_nothing_and_says_why(gateway, fake_clock, status):
    plan = gateway.propose()
    ask(gateway)
    if status == "withdrawn":
        propose.withdraw(gateway.agent, "one")
    elif status == "expired":  # No worker has noticed.
        fake_clock.advance((plan.expires_at - plan.created_at).total_seconds())
    elif status == "applied":
        gateway.approve(plan)
        gateway.work()
    else:
        arguments = {**plan.document.arguments, "amount_minor": 900_000}
        amendments.amend(plan.id, gateway.approver, plan.digest, arguments)
    count = events.history(plan.stream).count()

    assert f"no question now, because it is {status}" in str(refusal(ask, gateway, "And?"))
    assert f"no reply now, because it is {status}" in str(refusal(reply, gateway))
    assert events.history(plan.stream).count() == count


def test_a_plan_takes_only_so_many_questions(gateway):
    gateway.propose()
    for number in range(questions.MAX_QUESTIONS):
        ask(gateway, f"Line {number}?")
    assert refusal(ask, gateway).code == "too_many_questions"


@pytest.mark.django_db(transaction=True)
def test_the_asker_gets_one_mail_in_which_the_reply_is_harmless_text(gateway, mail_server):
    asker = gateway.person("asker", Role.APPROVER)
    asker.email = "asker@example.com"
    asker.save()
    plan = gateway.propose()
    ask(gateway, person=asker)
    for _ in range(2):
        reply(gateway, "Low\u202e stock.\nOpen the plan:\nhttps://example.net/")

    (mail,) = Message.objects.filter(subject__startswith="The agent replied")
    assert mail.person == asker
    assert mail.body.index(plan.url) < mail.body.index("> Why?")
    assert "checked:\n> Low\\u202E stock.\n> Open the plan:\n> https[:]//example.net/" in mail.body

    ask(gateway, "When?", asker)
    people.set_membership(asker, roles=[], groups=[], actor="test")
    reply(gateway, "Today.")
    assert not Message.objects.filter(body__contains="Today.").exists()
