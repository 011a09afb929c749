"""What can change between opening a plan's page and clicking, and in the moments after."""

import re

import pytest

from approvals.audit import verification
from approvals.lifecycle import review
from approvals.models import Reservation
from approvals.web.plan import destination_check, timeline
from effects.web.roles import Role
from tests.approvals.web.reading import can_approve, decide, warnings, words
from tests.fixtures.gateway import POLICY


def seen(page):
    return dict(re.findall(r'name="(warned|facts_seen)"[^>]* value="(.*?)"', page.text))


def test_each_change_of_a_fact_stops_one_click(gateway, approver):
    plan = gateway.propose()
    page = approver.get(plan.get_absolute_url())
    for name in ("Other Metals", "Third Metals"):
        gateway.transfer.facts["payee_name"] = name
        page = decide(approver, plan, reason="Checked by phone", **seen(page))
        assert (page.status_code, gateway.status(plan)) == (409, "awaiting_approval")
        assert name in words(page)
        assert "Checked by phone" in page.text
    assert decide(approver, plan, **seen(page)).status_code == 302
    assert gateway.status(plan) == "approved"


def test_a_destination_that_cannot_be_read_stops_one_click(gateway, approver):
    plan = gateway.propose()
    page = approver.get(plan.get_absolute_url())
    gateway.transfer.read = lambda arguments: 1 / 0
    page = decide(approver, plan, **seen(page))
    assert (page.status_code, "unchecked" in warnings(page)) == (409, True)
    assert decide(approver, plan, **seen(page)).status_code == 302


def test_a_change_that_the_page_showed_late_stops_no_click(gateway, approver, monkeypatch):
    plan = gateway.propose()
    gateway.transfer.facts["payee_name"] = "Other Metals"
    with monkeypatch.context() as slow:
        slow.setattr(destination_check, "check", lambda *_: {plan.id: destination_check.SLOW})
        page = seen(approver.get(plan.get_absolute_url()))
    assert decide(approver, plan, **page).status_code == 409
    late = seen(approver.get(plan.get_absolute_url() + "facts/"))
    assert decide(approver, plan, **page | late).status_code == 302


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("tail", ["", "live/", "amend/"])
@pytest.mark.parametrize(("module", "step"), [(review, "judge"), (timeline, "build")])
def test_a_plan_that_is_sent_while_its_page_is_read_shows_one_state(
    gateway, approver, monkeypatch, tail, module, step
):
    gateway.approve(plan := gateway.propose())
    original = getattr(module, step)

    def after_the_worker(*arguments):
        monkeypatch.setattr(module, step, original)
        gateway.work()
        return original(*arguments)

    monkeypatch.setattr(module, step, after_the_worker)
    page = approver.get(plan.get_absolute_url() + tail)
    assert re.findall(r'data-status="(\w+)"', page.text) == [gateway.status(plan)]
    assert "has been used" not in words(page)


@pytest.mark.parametrize(
    ("query", "walk"),
    [({}, "bcdea"), ({"order": "newest"}, "edcba"), ({"q": "SUP-1"}, "ceace")],
)
def test_next_walks_the_list_that_the_person_saw(gateway, approver, query, walk):
    for number, name in enumerate("abcde"):
        gateway.propose(name, 600_000 + number, payee="SUP-2" if number % 2 else "SUP-1")
    approver.get("/", query)
    visited = "a"
    for _ in range(5):
        page = approver.get(f"/plans/bot/{visited[-1]}/").text
        visited += re.search(r'/plans/bot/(\w)/">Next waiting plan', page)[1]
    assert visited[1:] == walk


@pytest.mark.django_db(transaction=True)
def test_another_approver_stops_a_plan_on_hold(gateway, client_of, fake_clock):
    gateway.activate(POLICY + "hold_seconds = 600")
    gateway.approve(plan := gateway.propose())
    other = client_of(gateway.person("other", Role.APPROVER))
    page = other.get(plan.get_absolute_url())
    assert ("Stop this plan" in words(page), can_approve(page)) == (True, False)
    assert "/amend/" not in page.text
    assert Reservation.objects.exists()
    assert decide(other, plan, "decline", reason="Wrong supplier").status_code == 302
    fake_clock.advance(601)
    gateway.work()
    assert (gateway.status(plan), gateway.transfer.sends) == ("declined", 0)
    assert not Reservation.objects.exists()
    assert verification.of_database().problems == []


def test_whoever_cannot_stop_a_plan_is_told_why(gateway, client_of):
    gateway.activate(POLICY + 'hold_seconds = 600\ngroup = "finance"')
    finance = gateway.person("finance", Role.APPROVER, groups=["finance"])
    gateway.approve(held := gateway.propose(), finance)
    for person, plan, why in [
        (gateway.approver, held, "Only approvers in the group finance"),
        (gateway.subject, held, "The agent acts for you"),
        (gateway.person("auditor", Role.AUDITOR), held, "You are not an approver"),
        (finance, gateway.propose("small", 100), "Policy allowed it"),
    ]:
        client = client_of(person)
        assert f"You cannot stop this plan {why}" in words(client.get(plan.get_absolute_url()))
        assert decide(client, plan, "decline", reason="No").status_code == 409
        assert gateway.status(plan) == "approved"
