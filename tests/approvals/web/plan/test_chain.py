"""Stages, as the people who decide them meet them on the pages."""

import html
import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.administration import people
from approvals.models import Approval, Plan, StandIn
from effects.web.roles import Role
from tests.approvals.web.plan.staged import staged
from tests.approvals.web.reading import can_approve, decide, listed, part, words
from tests.fixtures.amending import Amending
from tests.fixtures.gateway import POLICY
from tests.fixtures.passkeys import enrol

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def page_of(client_of):
    return lambda person, plan: client_of(person).get(plan.get_absolute_url())


def stand_in(person, absent, *, after=0, hours=1):
    starts_at = timezone.now() + timedelta(hours=after)
    ends_at = starts_at + timedelta(hours=hours)
    StandIn.objects.create(person=person, absent=absent, starts_at=starts_at, ends_at=ends_at)


def batch_form(client, *plans):
    """Select the plans, and return the confirmation with the fields that it would post."""
    page = client.post("/plans/approve/", {"plan": [f"{p.id} {p.digest}" for p in plans]})
    fields = {
        name: [*map(html.unescape, re.findall(f'name="{name}" value="(.*?)"', page.text))]
        for name in ("plan", "stage")
    }
    return page, {**fields, "decision": "approve"}


def test_an_order_walks_its_chain(gateway, cast, client_of, page_of):
    plan = gateway.propose()
    page = page_of(cast.ana, plan)
    chain = part(page, "chain")
    assert "Owners Now Needs 1 approval from the group it: ana." in chain
    assert "Finance Later Needs 1 approval from the group cfo: cleo." in chain
    assert "Once it has waited 2 h, the group board may also decide: dev." in chain
    assert "Stage 1 of 2. It is your turn." in part(page, "outcome")
    assert "It then still needs 1 approval from the group site, and after" in words(page)
    assert not can_approve(page_of(cast.cleo, plan))
    assert listed(client_of(cast.cleo).get("/")) == []

    decide(client_of(cast.ana), plan, stage="Owners")
    assert 'It then passes to the stage "Finance".' in words(page_of(cast.ben, plan))
    decide(client_of(cast.ben), plan, stage="Owners")
    assert "stage: Finance" in words(client_of(cast.cleo).get("/"))
    page = page_of(cast.cleo, plan)
    assert "Owners Done ana has approved for the group it. ben has approved for" in words(page)
    assert "It is then sent with no further step." in words(page)
    gateway.work()
    assert gateway.transfer.sends == 0

    decide(client_of(cast.cleo), plan, stage="Finance")
    gateway.work()
    gateway.activate(POLICY)
    page = page_of(cast.ana, plan)
    assert len(gateway.transfer.effects) == 1
    assert part(page, "chain") == (
        "Owners ana has approved. ben has approved. Finance cleo has approved."
    )
    assert "The stage “Finance” is open." in part(page, "timeline")
    assert "cleo approved it in the stage “Finance”." in part(page, "timeline")


def test_a_rule_that_needs_two_names_who_can_still_approve(gateway, approver):
    gateway.activate(POLICY + "quorum = 2")
    for name in ("ana", "ben"):
        gateway.person(name, Role.APPROVER)
    gateway.approve(plan := gateway.propose())
    assert part(approver.get(plan.get_absolute_url()), "chain") == (
        "approver has approved. Needs 1 more approval: ana or ben."
    )


def test_a_stage_escalates(gateway, cast, fake_clock, client_of, page_of):
    plan = cast.past_the_owners()
    assert re.search(r"From .* UTC, the group board may", part(page_of(cast.dev, plan), "chain"))
    assert decide(client_of(cast.dev), plan).status_code == 409
    fake_clock.advance(7200)
    gateway.work()
    assert "stage: Finance, escalated to board" in words(client_of(cast.dev).get("/"))
    assert "It is then sent with no further step." in words(page_of(cast.dev, plan))
    decide(client_of(cast.dev), plan)
    page = page_of(cast.dev, plan)
    assert "dev has approved for the group board." in part(page, "chain")
    assert "The stage “Finance” has escalated to the group board." in part(page, "timeline")


def test_taking_back_during_the_hold_voids_the_later_stage(gateway, cast, client_of, page_of):
    gateway.activate(staged("hold_seconds = 600"))
    plan = gateway.propose()
    assert "to take it back" not in words(page_of(cast.ana, plan))
    cast.past_the_owners()
    assert "You then have 10 min to take it back" in words(page_of(cast.cleo, plan))
    decide(client_of(cast.cleo), plan)
    assert "later stages become void" in words(page_of(cast.ana, plan))
    assert "later stages become void" not in words(page_of(cast.cleo, plan))

    decide(client_of(cast.ana), plan, "take_back")
    page = page_of(cast.cleo, plan)
    assert "So the later approval by cleo is void." in part(page, "chain")
    assert "cleo has approved" not in words(page)
    assert "An approval no longer counts." in part(page, "timeline")
    assert "Your approval is void" in words(client_of(cast.cleo).get("/?tab=decided"))


def test_an_open_page_learns_that_nobody_is_left(gateway, cast, client_of):
    plan, ana = gateway.propose(), client_of(cast.ana)
    poll = re.search(r'id="poll" hx-get="(.*?)"', ana.get(plan.get_absolute_url()).text)[1]
    assert ana.get(html.unescape(poll)).status_code == 204
    people.set_membership(cast.ben, roles=[Role.APPROVER], groups=[], actor="test")
    gateway.work()
    news = words(ana.get(html.unescape(poll)))
    assert "nobody can finish it" in news
    assert "Needs 1 approval from the group site: nobody is left." in news


def test_someone_who_is_needed_later_is_warned(gateway, cast, client_of, page_of):
    people.set_membership(cast.cleo, roles=[Role.APPROVER], groups=["it", "cfo"], actor="test")
    plan = gateway.propose()
    assert "needed in a later stage" not in words(page_of(cast.cleo, plan))  # The board is left.
    people.set_membership(cast.dev, roles=[], groups=[], actor="test")
    assert "needed in a later stage" in words(page_of(cast.cleo, plan))
    assert "needed in a later stage" not in words(page_of(cast.ana, plan))
    page, fields = batch_form(client_of(cast.cleo), plan)
    assert "A person counts in one stage only." in words(page)
    assert fields["plan"] == []


@pytest.mark.parametrize("shown", ["Owners", ""])
def test_a_form_of_one_stage_does_not_count_for_another(gateway, cast, client_of, shown):
    plan, cleo = cast.past_the_owners(), client_of(cast.cleo)
    refused = decide(cleo, plan, stage=shown, reason="As agreed.")
    assert (refused.status_code, gateway.status(plan)) == (409, "awaiting_approval")
    assert "at another stage" in words(refused)
    assert "As agreed." in refused.text
    assert 'name="stage" value="Finance"' in refused.text


def test_a_stage_whose_name_has_two_lines_can_be_approved(gateway, cast, client_of):
    gateway.activate(staged().replace('"Finance"', r'"Finance\nand legal"'))
    decide(client_of(cast.cleo), plan := cast.past_the_owners(), stage="Finance\r\nand legal")
    assert gateway.status(plan) == "approved"


def test_a_batch_approves_only_the_stages_that_it_showed(gateway, cast, client_of, paid):
    paid(), paid(payee="SUP-17")
    both = client_of(gateway.person("both", Role.APPROVER, groups=["it", "site", "cfo"]))
    plans = [gateway.propose("one"), gateway.propose("two", 900_000, payee="SUP-17")]
    page, fields = batch_form(both, *plans)
    assert words(page).count('Stage: Owners. It then passes to the stage "Finance".') == 2
    cast.past_the_owners()
    assert "at another stage" in words(both.post("/plans/approve/", fields))
    given = Approval.objects.filter(person__username="both")
    assert list(given.values_list("plan", "stage")) == [("bot/two", "Owners")]


def test_plans_follow_a_stand_in_who_begins_and_ends(gateway, cast, fake_clock, client_of, page_of):
    deputy, plan = gateway.person("deputy"), gateway.propose()
    stand_in(deputy, cast.ana, after=1)
    assert client_of(deputy).get("/").status_code == 302
    fake_clock.advance(3700)
    assert listed(client_of(deputy).get("/")) == ["one"]
    assert "ana or deputy (for ana)" in part(page_of(deputy, plan), "chain")
    decide(client_of(deputy), plan)
    assert "for the group it, standing in for ana." in words(page_of(cast.ana, plan))
    assert listed(client_of(cast.ana).get("/")) == []

    fake_clock.advance(3600)
    gateway.work()
    assert listed(client_of(cast.ana).get("/")) == ["one"]
    assert "Void deputy lost the authority to approve" in part(page_of(cast.ana, plan), "chain")


def test_an_amender_is_warned_that_too_few_would_be_left(gateway, approver):
    gateway.activate(POLICY + "quorum = 2")
    gateway.person("other", Role.APPROVER)
    form = Amending(approver, gateway.propose()).type("amount_minor", "9,000.00").press()
    assert "nobody can finish it" in words(form.response)
    assert Plan.objects.count() == 1

    gateway.person("third", Role.APPROVER)
    form.press("step", "edit").press()
    assert "Needs 2 approvals: other and third." in words(form.response)
    assert "nobody can finish it" not in words(form.response)


def test_an_amendment_starts_the_chain_again(gateway, cast, client_of, page_of):
    form = Amending(client_of(cast.cleo), cast.past_the_owners())
    form.type("amount_minor", "9,000.00").press()
    assert "Needs 1 approval from the group cfo: nobody is left." in words(form.response)
    form.press("step", "confirm")
    page = page_of(cast.ana, Plan.objects.get(predecessor=form.plan))
    assert can_approve(page)
    assert "has approved" not in part(page, "chain")


def test_an_amender_is_told_that_the_new_plan_would_be_denied(gateway, approver):
    gateway.activate(POLICY + 'currency = "EUR"\nup_to_minor = 2_000_000')
    form = Amending(approver, gateway.propose()).type("amount_minor", "90,000.00").press()
    assert "would be denied, so it cannot be made. No rule" in words(form.response)


def test_each_stage_signs_its_own_name(gateway, cast, visitor):
    gateway.activate(staged("passkey = true"))
    plan = gateway.propose()
    for person, stage in [(cast.ana, "Owners"), (cast.ben, "Owners"), (cast.cleo, "Finance")]:
        device, client = enrol(person), visitor(person)
        fields = {"decision": "approve", "digest": plan.digest}
        options = client.post(plan.get_absolute_url() + "challenge/", fields).json()
        decide(client, plan, stage=stage, assertion=device.get(options))
        assert f'"stage": "{stage}"' in json.dumps(Approval.objects.get(person=person).signature)
    gateway.work()
    assert len(gateway.transfer.effects) == 1


def test_a_private_plan_is_in_no_list_of_an_outsider(gateway, cast, approver, client_of, page_of):
    gateway.activate(staged("private = true"))
    plan = gateway.propose(payee="SUP-SECRET")
    assert "Private." in words(page_of(cast.cleo, plan))
    for query in ("?tab=waiting", "?tab=all", "?tab=all&q=secret", "?tab=waiting&agent=bot"):
        assert listed(client_of(cast.cleo).get(f"/{query}")) == ["one"]
        page = approver.get(f"/{query}")
        assert (listed(page), page.context["counts"]) == ([], {"mine": 0, "waiting": 0})
    assert approver.get(plan.get_absolute_url()).status_code == 404
    page, _ = batch_form(approver, plan)
    results = approver.post("/plans/approve/", {"plan": f"{plan.id} x", "decision": "approve"})
    for each in (page, results):
        assert "There is no such plan." in words(each)
        assert "SUP-SECRET" not in each.text
