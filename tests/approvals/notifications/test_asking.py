from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps

from approvals.administration import agreement, people, stand_ins
from approvals.administration.change_kinds import ActivatePolicy
from approvals.lifecycle import admit, decide
from approvals.models import Asked, Message, StandIn
from effects import seam
from effects.running import due
from effects.web.roles import Role
from tests.approvals.notifications.test_notices import ASK, HOUR, person, stand_in, types
from tests.fixtures.passkeys import enrol
from tests.quorum import quorum_of
from tests.racing import race

pytestmark = pytest.mark.django_db(transaction=True)

UPGRADE = import_module("approvals.migrations.0011_asked_before_the_upgrade")
STAGES = """
[[rule.stage]]
name = "Owners"
groups = '["sales", "legal"]'

[[rule.stage]]
name = "Finance"
group = "cfo"
"""
FALLBACK = 'fallback_group = "board"\nfallback_seconds = 7200\n'
REMIND = "remind_seconds = 3600\n"
GROUPS = {"sal": "sales", "sam": "sales", "lee": "legal", "fay": "cfo", "bo": "board"}


@pytest.fixture
def cast(gateway):
    gateway.activate(ASK + STAGES)
    return {name: person(name, Role.APPROVER, groups=[group]) for name, group in GROUPS.items()}


@pytest.fixture
def mailed(gateway, mail_server, fake_clock):
    """Let time pass and the worker run. Return who got mail with this subject meanwhile."""

    def mailed(lead="", *, after=0):
        mail_server.letters.clear()
        fake_clock.advance(after)
        gateway.work()
        return mail_server.told(lead)

    return mailed


def reach_finance(gateway, cast):
    plan = gateway.propose()
    gateway.approve(plan, cast["sal"])
    gateway.approve(plan, cast["lee"])
    return plan


def test_each_is_told_once_when_their_turn_comes(
    gateway, cast, mailed, fake_clock, slack, mail_server
):
    gateway.activate(ASK + STAGES + FALLBACK)
    plan = gateway.propose()
    assert mailed() == ["lee", "sal", "sam"]
    gateway.approve(plan, cast["sal"])
    assert mailed(after=3 * HOUR) == []
    gateway.approve(plan, cast["lee"])
    assert mailed() == ["fay"]
    subject = mail_server.letters[0]["Subject"]
    assert subject == "Approval needed: Transfer, EUR 12,500.00 (stage: Finance)"
    assert mailed(after=2 * HOUR - 1) == []
    assert mailed(after=1) == ["bo"]
    assert mailed(after=HOUR) == []
    assert ["(stage: Finance)" in each.json["text"] for each in slack.taken] == [False, True, True]


def test_the_webhook_hears_of_each_stage_and_its_fallback(gateway, cast, mailed, webhook):
    gateway.activate(ASK + STAGES + FALLBACK)
    reach_finance(gateway, cast)
    mailed(after=2 * HOUR)

    data = [each.json["data"] for each in webhook.taken]
    told = {(each["stage"], each["fallback_group"]) for each in data}
    assert told == {("Owners", None), ("Finance", None), ("Finance", "board")}
    assert types(webhook) == ["plan.waiting"] * 3


def test_someone_in_two_stages_gets_only_the_request_that_stands(gateway, cast, mailed):
    person("both", Role.APPROVER, groups=["sales", "cfo"])
    reach_finance(gateway, cast)
    assert mailed() == ["both", "fay"]


def test_a_newcomer_and_a_stand_in_are_told_and_the_shared_channel_is_not(
    gateway, cast, mailed, slack
):
    gateway.propose()
    mailed()
    person("new", Role.APPROVER, groups=["legal"])
    stand_in("deputy", cast["lee"], starts_in_hours=2)
    stand_in("fays-deputy", cast["fay"])

    assert mailed() == ["new"]
    assert mailed(after=2 * HOUR) == ["deputy"]
    assert len(slack.taken) == 1


@pytest.mark.parametrize("cancelled", [False, True])
def test_the_end_of_a_stand_in_asks_the_seat_again_and_says_why(
    gateway, cast, mailed, mail_server, cancelled
):
    deputy, now = person("deputy"), seam.now()
    stand_ins.add(deputy, cast["lee"], now, now + timedelta(hours=2), actor="test")
    plan = gateway.propose()
    gateway.approve(plan, cast["sal"])
    gateway.approve(plan, deputy)
    assert mailed() == ["fay"]
    if cancelled:
        stand_ins.cancel(StandIn.objects.get(), actor="test")

    assert mailed("Approval needed", after=0 if cancelled else 2 * HOUR) == ["lee"]
    assert mail_server.told("Your approval no longer counts") == ["deputy"]


def test_taking_back_asks_the_earlier_stage_and_tells_the_later_approver_why(
    gateway, cast, mailed, mail_server
):
    gateway.activate(ASK + "hold_seconds = 600\n" + STAGES)
    plan = reach_finance(gateway, cast)
    gateway.approve(plan, cast["fay"])
    assert mailed(after=60) == []
    decide.revoke(plan.id, cast["sal"])

    assert mailed() == ["fay", "sal", "sam"]
    [letter] = [each for each in mail_server.letters if each.recipients == ["fay@example.com"]]
    assert letter["Subject"].startswith("Your approval no longer counts")
    assert "sal took their approval back." in letter.get_content()
    gateway.approve(plan, cast["sam"])
    assert mailed() == ["fay"]


def test_someone_whose_approval_no_longer_counts_is_asked_again(gateway, mailed):
    gateway.activate(ASK + "quorum = 2")
    plan = gateway.propose()
    gateway.approve(plan)
    assert mailed("Approval needed") == []
    gateway.activate(ASK + "quorum = 2\npasskey = true")
    assert mailed("Approval needed") == ["approver"]
    device = enrol(gateway.approver)
    device.approve(plan)
    assert mailed("Approval needed") == []
    device.remove()
    assert mailed("Approval needed") == ["approver"]


def test_someone_whose_stand_in_has_approved_is_not_asked(gateway, mailed):
    gateway.activate(ASK + "quorum = 2")
    person("second", Role.APPROVER)
    gateway.approve(gateway.propose(), stand_in("deputy", gateway.approver))
    assert mailed() == ["second"]


def test_a_new_name_for_the_stage_mails_nobody_and_a_new_group_only_its_people(
    gateway, cast, mailed
):
    gateway.propose()
    mailed()
    gateway.activate(ASK + STAGES.replace("Owners", "Budget"))
    assert mailed() == []
    gateway.activate(ASK + STAGES.replace("legal", "board"))
    assert mailed() == ["bo"]


def test_only_the_subject_is_asked_to_confirm(gateway, mailed):
    gateway.activate(ASK.replace("ask", "confirm"))
    gateway.propose()
    assert mailed() == ["buyer"]


def test_a_change_asks_the_other_admins_and_not_their_stand_ins(gateway, mailed):
    first = person("first", Role.ADMIN)
    stand_in("deputy", person("second", Role.ADMIN, Role.APPROVER))
    gateway.activate(quorum_of(2))
    agreement.submit(ActivatePolicy(text=ASK), first)
    assert mailed() == ["second"]


def test_reminders_repeat_until_the_stage_is_met(gateway, cast, mailed, webhook):
    gateway.activate(ASK + STAGES.replace('"Owners"\n', f'"Owners"\n{REMIND}'))
    plan = gateway.propose()
    mailed()
    assert mailed(after=HOUR - 1) == []
    assert mailed("Still waiting", after=1) == ["lee", "sal", "sam"]
    mailed(after=HOUR / 2)
    gateway.approve(plan, cast["sal"])
    assert mailed(after=HOUR / 2) == ["lee"]
    assert mailed(after=9 * HOUR) == ["lee"]
    assert mailed(after=HOUR - 1) == []
    gateway.approve(plan, cast["lee"])
    assert mailed(after=2 * HOUR) == ["fay"]
    assert mailed(after=2 * HOUR) == []
    assert types(webhook).count("plan.reminder") == 3


def test_nobody_is_reminded_as_they_are_first_asked_or_twice_before_expiry(
    gateway, cast, mailed, mail_server
):
    gateway.activate(ASK + STAGES + FALLBACK + REMIND)
    reach_finance(gateway, cast)
    mailed()
    assert mailed(after=2 * HOUR) == ["bo", "fay"]
    assert mail_server.told("Still waiting") == ["fay"]
    assert mailed(after=21.5 * HOUR) == mail_server.told("About to expire") == ["bo", "fay"]
    assert mailed("Still waiting", after=2 * HOUR) == []


def test_a_dead_receiver_builds_no_backlog_of_reminders(
    gateway, cast, mailed, mail_server, slack, webhook
):
    gateway.activate(ASK + STAGES + REMIND)
    mail_server.closed, slack.status, webhook.status = True, 503, 503
    reach_finance(gateway, cast)
    for _ in range(3):
        mailed(after=HOUR)
    mail_server.closed, slack.status, webhook.status = False, 200, 200

    assert mailed(after=600) == ["fay"]
    assert len(slack.taken) == 1
    assert types(webhook) == ["plan.waiting", "plan.waiting", "plan.reminder"]


@pytest.mark.parametrize(("hours", "lead"), [(1, "Still waiting"), (23.5, "About to expire")])
def test_two_workers_remind_once(gateway, cast, mailed, mail_server, fake_clock, hours, lead):
    gateway.activate(ASK + STAGES + REMIND)
    reach_finance(gateway, cast)
    mailed()
    fake_clock.advance(hours * HOUR)
    [job] = admit.due_reviews(due.Search(seam.now(), 10))
    race(job.run, job.run)
    assert mailed(lead) == ["fay"]

    job.run()  # A worker that comes late, when the reminder has left the outbox.
    assert mailed() == []


def test_an_upgrade_mails_only_those_who_were_not_asked_before(gateway, cast, mailed, slack):
    gateway.activate(ASK + 'group = "sales"\nquorum = 2')
    stand_in("deputy", cast["sam"])
    plan = gateway.propose()
    gateway.approve(plan, cast["sal"])
    mailed()
    Asked.objects.all().delete()
    UPGRADE.record_who_was_asked(apps, None)
    people.set_membership(cast["bo"], roles=[Role.APPROVER], groups=["sales"], actor="test")
    decide.revoke(plan.id, cast["sal"])

    assert mailed() == ["bo", "sal"]
    assert (len(slack.taken), Message.objects.count()) == (1, 0)
