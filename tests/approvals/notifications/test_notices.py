import re
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from approvals.administration import people, stand_ins
from approvals.lifecycle import admit, amendments, propose, transitions
from approvals.models import Message, Plan
from approvals.notifications import outbox
from approvals.statuses import Status
from approvals.web.plan.state import current_state
from effects import EffectRejected, seam
from effects.models import Event
from effects.running import due
from effects.web.roles import Role

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = 3600
ASK = '[[rule]]\nname = "All"\naction = "transfer"\nthen = "ask"\n'


def person(name, *roles, groups=()):
    return people.add(name, roles=roles, groups=groups, email=f"{name}@example.com", actor="test")


def stand_in(name, absent, starts_in_hours=0):
    deputy, start = person(name), seam.now() + timedelta(hours=starts_in_hours)
    stand_ins.add(deputy, absent, start, start + timedelta(days=2), actor="test")
    return deputy


def types(webhook):
    events = [each.json for each in webhook.taken]
    return [each["type"] for each in sorted(events, key=lambda each: each["timestamp"])]


def test_a_plan_is_told_on_every_channel_as_it_waits_and_ends(gateway, mail_server, slack, webhook):
    plan = gateway.propose()
    gateway.work()
    gateway.approve(plan)
    gateway.work()

    assert mail_server.told("Approval needed: Transfer, EUR 12,500.00") == ["approver"]
    assert mail_server.told("Applied: Transfer, EUR 12,500.00") == ["approver", "buyer"]
    assert [each.json["text"].partition(":")[0] for each in slack.taken] == [
        "Approval needed",
        "Applied",
    ]
    assert types(webhook) == ["plan.waiting", "plan.ended"]
    assert webhook.events()[1]["data"]["status"] == "applied"
    assert not Message.objects.exists()


def test_exactly_those_who_may_approve_are_asked(gateway, mail_server):
    gateway.activate(ASK + 'group = "finance"')
    finance = {"roles": [Role.APPROVER], "groups": ["finance"]}
    people.set_membership(gateway.subject, **finance, actor="test")
    controller = person("controller", Role.APPROVER, groups=["finance"])
    amender = person("amender", Role.APPROVER, groups=["finance"])
    person("clerk", groups=["finance"])
    people.set_active(person("leaver", Role.APPROVER, groups=["finance"]), False, actor="test")
    stand_in("deputy", controller)
    stand_in("next-deputy", controller, starts_in_hours=30)
    stand_in("buyers-deputy", gateway.subject)
    stand_in("amenders-deputy", amender)
    old = gateway.propose()
    plan = amendments.amend(old.id, amender, old.digest, {"payee": "SUP-42", "amount_minor": 9})
    gateway.work()

    def may_approve(each):
        return current_state(plan, each, seam.now()).may_approve

    assert mail_server.told("Approval needed") == ["controller", "deputy"]
    assert mail_server.told("Approval needed") == [
        each.username for each in people.everyone() if may_approve(each)
    ]


def test_a_group_that_a_new_policy_hands_the_plan_to_is_asked(gateway, mail_server):
    person("controller", Role.APPROVER, groups=["finance"])
    person("lawyer", Role.APPROVER, groups=["legal"])
    gateway.activate(ASK + 'group = "finance"')
    gateway.propose()
    for group in ("finance", "finance", "legal"):
        gateway.activate(ASK + f'group = "{group}"')
        gateway.work()

    assert mail_server.told() == ["controller", "lawyer"]


def test_the_reminder_goes_once_to_those_still_needed(gateway, mail_server, fake_clock):
    gateway.activate(ASK + "quorum = 2")
    second = person("second", Role.APPROVER)
    gateway.approve(gateway.propose())
    stand_in("deputy", second, starts_in_hours=10)
    fake_clock.advance(23 * HOUR - 1)
    gateway.work()
    assert mail_server.told("About to expire") == []

    for _ in range(3):
        fake_clock.advance(1)
        gateway.work()
    assert mail_server.told("About to expire") == ["deputy", "second"]

    fake_clock.advance(HOUR)
    gateway.work()
    assert mail_server.told("Expired") == ["approver", "buyer"]


def test_a_short_life_is_reminded_of_at_its_half_and_a_decided_plan_never(
    gateway, slack, fake_clock
):
    gateway.activate(ASK + "expires_seconds = 600")
    gateway.propose("waits")
    gateway.approve(gateway.propose("decided"))
    reminders = []
    for seconds in (299, 1):
        fake_clock.advance(seconds)
        gateway.work()
        reminders.append([each.json["text"] for each in slack.taken if b"About to" in each.body])

    assert reminders[0] == []
    assert len(reminders[1]) == 1
    assert "/waits/" in reminders[1][0]


def test_a_stale_request_is_dropped_for_people_and_kept_for_programs(
    gateway, mail_server, slack, webhook
):
    gateway.propose()
    propose.withdraw(gateway.agent, "one")
    gateway.work()

    assert mail_server.told() == mail_server.told("Withdrawn") == ["buyer"]
    assert len(slack.taken) == 1
    assert types(webhook) == ["plan.waiting", "plan.ended"]


def test_someone_who_lost_the_role_meanwhile_is_not_asked(gateway, mail_server):
    gateway.propose()
    people.set_membership(gateway.approver, roles=[], groups=[], actor="test")
    gateway.work()

    assert mail_server.told() == []


def test_what_policy_settles_alone_goes_only_to_the_webhook(gateway, mail_server, slack, webhook):
    gateway.propose("allowed", 100)
    gateway.work()
    gateway.activate(ASK.replace("ask", "deny"))
    gateway.propose("denied")
    gateway.work()

    assert [each["data"]["status"] for each in webhook.events()] == ["applied", "denied"]
    assert (mail_server.letters, slack.requests) == ([], [])


def test_the_subject_hears_when_an_allowed_plan_fails(gateway, mail_server):
    gateway.transfer.faults = [EffectRejected("The account is closed.", receipt=True)]
    gateway.propose("allowed", 100)
    gateway.work()

    assert mail_server.told("Not applied") == ["buyer"]
    assert "The account is closed." in mail_server.letters[0].get_content()


def test_operators_hear_of_a_quarantine_once(gateway, mail_server, fake_clock):
    person("operator", Role.OPERATOR)
    gateway.transfer.faults = [TimeoutError()] * 100
    plan = gateway.propose("allowed", 100)
    for _ in range(4):
        gateway.work()
        fake_clock.advance(48 * HOUR)

    assert gateway.status(plan) == "quarantined"
    assert mail_server.told() == mail_server.told("Quarantined") == ["operator"]


def test_a_commit_that_fails_takes_its_messages_with_it(gateway, mail_server, webhook):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        gateway.propose()
        assert outbox.queue_webhook("audit.checkpoint", {})
        assert outbox.queue_mail(gateway.approver, "A passkey was added", "Was it you?")
        assert Message.objects.count() == 4
        raise ZeroDivisionError

    assert not Message.objects.exists()


def test_with_no_channel_nothing_costs_a_query(gateway):
    plan, now = gateway.propose(), seam.now()
    with CaptureQueriesContext(connection) as queries:
        transitions.move([transitions.Move(plan, Status.AWAITING_APPROVAL, None, "")], now)
        transitions.move([transitions.Move(plan, Status.EXPIRED, None, "")], now)
        assert not outbox.queue_webhook("audit.checkpoint", {})
        assert not outbox.queue_mail(gateway.approver, "Subject", "Text")

    statements = [each["sql"] for each in queries if "pg_notify" not in each["sql"]]
    assert ["UPDATE approvals_plan" in each for each in statements] == [True, True]


def test_with_no_channel_a_review_reads_and_writes_nothing_for_notifications(gateway):
    gateway.activate(ASK + "quorum = 3")
    with CaptureQueriesContext(connection) as queries:
        gateway.approve(gateway.propose())
        assert not list(admit.due_reviews(due.Search(seam.now(), 10)))

    tables = re.compile("approvals_(asked|message|reminder|deadendmail)")
    assert [each["sql"] for each in queries if tables.search(each["sql"])] == []


def test_a_scanner_that_opens_every_link_changes_nothing(gateway, mail_server, slack, client):
    plan = gateway.propose()
    gateway.work()
    sent = mail_server.letters[0].get_content() + slack.taken[0].body.decode()
    before = Event.objects.count(), list(Plan.objects.values())

    assert set(re.findall(r"https?://[^\s|]+", sent)) == {plan.url}
    assert client.get(plan.url).status_code == 302
    client.force_login(gateway.approver)
    assert client.get(plan.url).status_code == client.head(plan.url).status_code == 200
    assert (Event.objects.count(), list(Plan.objects.values())) == before
