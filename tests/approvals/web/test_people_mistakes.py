"""What admins see after a slip, or after a colleague's change."""

import html
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError

from approvals.administration import agents, people, stand_ins
from approvals.authority import delegations
from effects.web.roles import Role
from tests.approvals.web.test_people_and_agents import add_agent, name_stand_in, opened, submit

pytestmark = pytest.mark.usefixtures("signed_in_admin")


def shown(response):
    """What the form of this response would send, untouched."""
    return {field.name: field.value() or "" for field in response.context["form"]}


def words(response):
    return html.unescape(response.text)


def test_a_stale_person_form_saved_twice_undoes_nothing(client, gateway):
    path = f"/people/{gateway.approver.pk}/"
    stale = opened(client, path) | {"email": "typed@example.com", "group": "legal"}
    people.set_membership(
        gateway.approver, roles=[Role.AUDITOR], groups=[], email="new@example.com", actor="other"
    )

    refusal = client.post(path, stale)
    assert "E-mail address: typed@example.com. Roles: Approver: decides plans." in words(refusal)
    assert client.post(path, stale).status_code == 409
    assert client.post(path, shown(refusal)).status_code == 302
    entry = people.entry(people.find("approver"))
    assert (entry.roles, entry.email) == ([Role.AUDITOR], "new@example.com")
    assert entry.groups == ["legal"]


@pytest.mark.parametrize(
    "present", [agents.Grant(["transfer"], 10_000, "EUR"), agents.Grant(["transfer"])]
)
def test_a_stale_delegation_form_saved_twice_undoes_nothing(client, present):
    stale = opened(client, "/agents/bot/delegate/") | {"limit": "EUR 90,000.00"}
    delegation = agents.delegate("bot", present, actor="other")

    refusal = client.post("/agents/bot/delegate/", stale)
    assert "those added later. Limit for one plan: EUR 90,000.00." in words(refusal)
    assert client.post("/agents/bot/delegate/", shown(refusal)).status_code == 302
    assert delegations.latest("bot") == delegation


@pytest.mark.parametrize(
    ("who", "loses", "reason"),
    [
        ("approver", "account", "approver is not an active approver."),
        ("approver", "role", "approver is not an active approver."),
        ("buyer", "account", "buyer is deactivated."),
    ],
)
def test_a_stand_in_without_authority_is_not_listed_as_in_force(
    fake_clock, client, gateway, who, loses, reason
):
    fake_clock.time = datetime(2040, 12, 1, tzinfo=UTC)
    end = datetime(2040, 12, 31, tzinfo=UTC)
    stand_ins.add(gateway.subject, gateway.approver, fake_clock.time, end, actor="test")
    assert ">In force<" in client.get("/people/").text

    if loses == "role":
        people.set_membership(people.find(who), roles=[], groups=[], actor="test")
    else:
        people.set_active(people.find(who), False, actor="test")
    for path in ("/people/", f"/people/{gateway.approver.pk}/", f"/people/{gateway.subject.pk}/"):
        page = client.get(path).text
        assert (">In force<" in page, ">Not in force<" in page) == (False, True)
        assert reason in page


def test_a_stand_in_is_shown_to_end_on_its_last_day(fake_clock, client, gateway):
    fake_clock.time = datetime(2040, 12, 1, tzinfo=UTC)
    name_stand_in(client, gateway, "2040-12-20", "2040-12-30")
    last_second_in_berlin = 'datetime="2040-12-30T22:59:59+00:00"'

    listing = client.get("/people/").text
    assert (listing.count(last_second_in_berlin), ">Planned<" in listing) == (1, True)
    # Once in the table, and once in the history.
    assert client.get(f"/people/{gateway.approver.pk}/").text.count(last_second_in_berlin) == 2


def test_a_group_that_differs_only_in_capitals_is_warned_of(client, gateway, run_command):
    warning = '"Finance" and "finance" are different groups'
    assert "Warning" not in run_command("person", "add", "first", "--group", "finance")[1]
    assert warning in run_command("person", "add", "second", "--group", "Finance")[1]
    assert warning in words(submit(client, "/people/add/", name="third", group="Finance"))
    saved = submit(client, f"/people/{gateway.approver.pk}/", group="Finance")
    assert warning in words(client.get(saved["Location"]))


@pytest.mark.parametrize("group", ["cfo", "board"])
def test_a_group_that_only_a_stage_names_is_offered_and_compared(
    client, gateway, run_command, group
):
    gateway.activate("""
        [[rule]]
        name = "Everything"
        then = "ask"
        [[rule.stage]]
        name = "Last"
        group = "cfo"
        fallback_group = "board"
        fallback_seconds = 3600
    """)
    assert f'value="{group}"' in client.get("/people/add/").text
    _, warnings = run_command("person", "add", "new", "--group", group.upper())
    assert f'and "{group}" are different groups' in warnings


@pytest.mark.parametrize(("currency", "warned"), [("USD", True), ("EUR", False)])
def test_a_limit_in_a_currency_that_the_action_refuses_is_warned_of(
    client, gateway, run_command, monkeypatch, currency, warned
):
    monkeypatch.setattr(gateway.transfer, "money", (gateway.transfer.money[0], "EUR"))
    limit = ("--limit", "50", "--currency", currency)
    answers = [
        run_command("agent", "add", "other", "--for", "buyer", *limit)[1],
        add_agent(client, gateway, limit=f"{currency} 50").text,
        client.get(submit(client, "/agents/bot/delegate/", limit=f"{currency} 50").url).text,
    ]
    warning = f"The limit is in {currency}, which transfer does not accept"
    assert [warning in answer for answer in answers] == [warned] * 3


def test_a_limit_of_zero_is_refused_in_plain_words(client, gateway, run_command):
    advice = "must be above zero. For no limit, leave it out"
    assert f"This {advice}." in add_agent(client, gateway, limit="EUR 0").text
    with pytest.raises(CommandError, match=advice):
        run_command("agent", "add", "other", "--for", "buyer", "--limit", "0", "--currency", "EUR")
