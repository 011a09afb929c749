import pytest
from django.apps import apps

from approvals.administration import people
from approvals.lifecycle import propose
from approvals.models import Channel, Message
from approvals.notifications import delivery
from effects.web.roles import Role
from tests.approvals.notifications.test_asking import UPGRADE
from tests.approvals.notifications.test_notices import ASK, person

pytestmark = pytest.mark.django_db(transaction=True)

OPEN = ASK.replace("All", "Payroll") + 'group = "hr"\n'
PRIVATE = OPEN + "private = true\n"
CONTENT = ["severance", "Transfer", "transfer", "12,500", "1250000", "SUP-42", "Payroll", "leaving"]


def assert_nothing_shared(slack, webhook):
    assert slack.taken
    for request in [*slack.requests, *webhook.requests]:
        assert [word for word in CONTENT if word in request.body.decode()] == []
    assert webhook.events()
    for event in webhook.events():
        assert {name for name, value in event["data"].items() if value} == {"status", "private"}
        assert event["data"]["url"] is None


def test_only_its_readers_get_its_content(gateway, mail_server, slack, webhook):
    gateway.activate(PRIVATE)
    clerk = person("clerk", Role.APPROVER, groups=["hr"])
    plan = gateway.propose("severance", note="leaving")
    gateway.work()
    gateway.approve(plan, clerk)
    gateway.work()

    assert mail_server.told() == ["buyer", "clerk", "clerk"]
    assert "leaving" in mail_server.letters[0].get_content()
    assert slack.taken[0].json["text"].startswith("Approval needed: a private plan")
    assert_nothing_shared(slack, webhook)


@pytest.mark.parametrize("before_the_upgrade", [False, True])
def test_messages_queued_before_it_became_private_tell_nothing(
    gateway, slack, webhook, before_the_upgrade
):
    gateway.activate(OPEN)
    gateway.propose("severance", note="leaving")
    if before_the_upgrade:
        Message.objects.filter(channel=Channel.WEBHOOK).update(plan=None)
        UPGRADE.link_webhooks_to_plans(apps, None)
    gateway.activate(PRIVATE)
    for message in Message.objects.all():  # A worker that gets there before the plan's review.
        delivery.deliver(Channel(message.channel), message.id)
    gateway.work()

    assert_nothing_shared(slack, webhook)


def test_queued_mail_does_not_go_to_someone_who_may_no_longer_read_it(gateway, mail_server):
    gateway.activate(OPEN + "quorum = 2")
    clerk = person("clerk", Role.APPROVER, groups=["hr"])
    gateway.approve(gateway.propose("severance"), clerk)
    people.set_membership(clerk, roles=[Role.APPROVER], groups=[], actor="test")
    assert Message.objects.filter(person=clerk, event_type="approval.void").exists()
    gateway.activate(PRIVATE)
    gateway.work()
    propose.withdraw(gateway.agent, "severance")
    gateway.work()

    assert mail_server.told() == ["buyer"]
