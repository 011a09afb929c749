import pytest
from django.urls import reverse
from django.utils.html import strip_tags

from approvals.administration import people
from approvals.notifications import health
from effects import seam
from effects.web.roles import Role
from tests.approvals.notifications.test_notices import ASK, HOUR, person, types
from tests.racing import race

pytestmark = pytest.mark.django_db(transaction=True)

BY_PAYEE = '[[rule.stage]]\nname = "Owners"\ngroups = \'["owner-" + arguments.payee]\'\n'
LEAD = "Approvers are missing"


@pytest.fixture
def admin(gateway):
    gateway.activate(ASK + BY_PAYEE)
    return person("admin", Role.ADMIN)


def overview(client, reader):
    client.force_login(reader)
    return client.get(reverse("approvals:overview")).text


def test_many_such_plans_make_one_mail_an_hour_at_most(gateway, admin, mail_server, fake_clock):
    def mails_after(seconds):
        fake_clock.advance(seconds)
        gateway.work()
        return len(mail_server.told(LEAD))

    race(*(lambda n=n: gateway.propose(f"first-{n}", payee=f"P{n}") for n in range(3)))
    assert mails_after(0) == 1
    for number in range(3):
        gateway.propose(f"later-{number}", payee=f"Q{number}")
        assert mails_after(60) == 1
    assert [each.waiting for each in health.of_channels(seam.now())] == [0, 0, 0]
    assert mails_after(HOUR - 180) == 2
    gateway.activate("# The same rules.\n" + ASK + BY_PAYEE)
    assert [mails_after(2 * HOUR), mails_after(2 * HOUR)] == [2, 2]
    assert mail_server.told() == ["admin", "admin"]


def test_a_deactivation_is_told_each_time_unless_it_is_undone_first(
    gateway, admin, mail_server, webhook, fake_clock
):
    owner = person("owner", Role.APPROVER, groups=["owner-SUP-42"])
    gateway.propose()
    counts = []
    for active, seconds in [(True, 0), (False, 0), (True, 0), (False, 0), (True, HOUR), (False, 0)]:
        people.set_active(owner, active, actor="test")
        gateway.work()
        fake_clock.advance(seconds)
        gateway.work()
        counts.append(len(mail_server.told(LEAD)))
    fake_clock.advance(HOUR)
    gateway.work()

    assert (counts, mail_server.told(LEAD)) == ([0, 1, 1, 1, 1, 1], ["admin", "admin"])
    assert types(webhook).count("plan.dead_end") == 3


def test_with_no_channel_the_overview_tells_admins_until_it_is_mended(gateway, admin, client):
    gateway.propose("one")
    gateway.propose("two", 999_999)
    page = overview(client, admin)

    assert "bot/one and 1 more like it" in strip_tags(page)
    assert "from the group owner-SUP-42" in page
    assert LEAD not in overview(client, gateway.approver)
    person("owner", Role.APPROVER, groups=["owner-SUP-42"])
    gateway.work()
    assert LEAD not in overview(client, admin)


def test_an_admin_learns_nothing_of_a_private_one(gateway, admin, client, mail_server):
    gateway.activate(ASK + "private = true\n" + BY_PAYEE)
    gateway.propose("severance")
    gateway.work()
    page = overview(client, admin)

    assert mail_server.told() == ["admin"]
    assert "At least one private plan" in page
    for text in (page, str(mail_server.letters[0])):
        assert "severance" not in text
        assert "SUP-42" not in text
    assert "bot/severance" in overview(client, person("both", Role.ADMIN, Role.AUDITOR))
