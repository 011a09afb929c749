import hashlib
import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import actions
from approvals.administration import people
from approvals.lifecycle import decide as decisions
from approvals.lifecycle import propose
from approvals.models import Approval, Plan, StandIn
from approvals.web.plan import timeline
from effects import EffectRejected, events, triggers
from effects.models import Event, Incident
from effects.web.roles import Role
from tests.approvals.web.reading import can_approve, decide, warnings, words
from tests.fixtures.gateway import POLICY

with_a_worker = pytest.mark.django_db(transaction=True)


def poll(client, response):
    return client.get(html.unescape(re.search(r'id="poll" hx-get="(.+?)"', response.text)[1]))


def test_the_page_goes_from_what_will_happen_to_the_timeline(gateway, approver):
    plan = gateway.propose(note="For the new line.")
    text = words(approver.get(plan.get_absolute_url())).partition("Back to the inbox")[2]
    landmarks = [
        "Transfer of EUR 12,500.00 for SUP-42",
        "Asked by the agentbot",
        "Acting forbuyer",
        "Under the rule Other transfers",
        "Unchecked, and not part of what is signed. For the new line.",
        "Amount Minor EUR 12,500.00 1250000 minor units",
        "payee_name Example Metals",
        plan.canonical,
        plan.digest,
        "Approve EUR 12,500.00",
        "bot proposed it, acting for buyer.",
    ]
    places = [text.index(each) for each in landmarks]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("currency", "shown"), [("JPY", "JPY 2,000"), ("EUR", "EUR 20.00"), ("KWD", "KWD 2.000")]
)
def test_minor_units_are_shown_in_their_currency_beside_the_figure(
    gateway, approver, currency, shown
):
    plan = gateway.propose(amount_minor=2000, currency=currency)
    assert f" {shown} 2000 minor units" in words(approver.get(plan.get_absolute_url()))


def test_values_that_look_alike_are_told_apart(letter, approver):
    extra = {"a": "1", "b": 1, "c": "  x ", "d": [], "e": [{"f": None}], "g": "one\r\ntwo"}
    text = words(approver.get(letter(body="", extra=extra).get_absolute_url()))
    assert "Body empty text" in text
    assert "a 1 text b 1 c x starts with 2 spaces, ends with 1 space d [] empty list" in text
    assert "e Number f 1 null no value g one two 1 CRLF line end" in text


def test_hidden_characters_are_escaped_and_the_download_has_the_digest(gateway, approver):
    gateway.transfer.facts = {"payee_name": "شركة المثال", "bank\u200b": "<b>\u202e1</b>"}
    plan = gateway.propose(note="pay\u202e\u200bnow", payee="SUP\u202e42")
    response = approver.get(plan.get_absolute_url())
    for page in (response, approver.get("/")):
        assert not set(page.text) & {"\u202e", "\u200b"}
        assert "\\u202E" in page.text
        assert "hidden_characters" in warnings(page)
    assert "شركة المثال" in response.text
    assert "<b>" not in response.text
    assert "a copy of that text has another digest" in words(response)
    download = approver.get(plan.get_absolute_url() + "plan.json")
    assert hashlib.sha256(download.content).hexdigest() == plan.digest


@with_a_worker
def test_an_approved_plan_is_followed_to_its_receipt_and_then_polling_stops(gateway, approver):
    plan = gateway.propose()
    assert decide(approver, plan, reason="Checked the quote.").status_code == 302
    page = approver.get(plan.get_absolute_url())
    assert poll(approver, page).status_code == 204
    gateway.work()
    news = poll(approver, page)
    assert 'data-status="applied"' in news.text
    assert "transfer_number T-1" in words(news)
    assert "approver approved it. “Checked the quote.”" in words(news)
    assert 'id="poll"' not in news.text
    assert len(gateway.transfer.effects) == 1


@with_a_worker
def test_a_stale_ending_names_the_fact_with_both_values(gateway, approver):
    evidence = {"changes": [{"fact": "bank_account", "before": "DE01", "after": "DE02"}]}
    refusal = EffectRejected("The account changed.", True, reason="stale", evidence=evidence)
    gateway.transfer.faults = [refusal]
    gateway.approve(plan := gateway.propose())
    gateway.work()
    text = words(approver.get(plan.get_absolute_url()))
    assert "Not applied, because a fact had changed. The account changed." in text
    assert "after before fact 1 DE02 DE01 bank_account" in text


def test_declining_needs_a_reason_which_is_then_shown(gateway, approver):
    plan = gateway.propose()
    refused = decide(approver, plan, "decline")
    assert refused.status_code == 422
    assert "A reason is required" in words(refused)
    decide(approver, plan, "decline", reason="Wrong\r\nsupplier.")
    assert Plan.objects.get().detail == "Declined by approver: Wrong\nsupplier."
    assert "approver declined it." in words(approver.get(plan.get_absolute_url()))


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"digest": "0" * 64}, 409),
        ({"digest": ""}, 409),
        ({"digest": "\x00"}, 422),
        ({"decision": "maybe"}, 422),
        ({"reason": "kept" + "x" * 4000}, 422),
        ({"reason": "kept\x00"}, 422),
    ],
)
def test_a_bad_form_decides_nothing_and_keeps_the_reason(gateway, approver, fields, status):
    response = decide(approver, gateway.propose(), **{"reason": "kept"} | fields)
    assert response.status_code == status
    assert re.search(r"<textarea[^>]*>\nkept", response.text)
    assert not Approval.objects.exists()


def test_a_scanner_that_follows_every_link_changes_nothing(gateway, approver, client):
    plan, before = gateway.propose(), Event.objects.count()
    query = f"?decision=approve&digest={plan.digest}&step=confirm&plan={plan.id}+{plan.digest}"
    tails = ("", "live/", "facts/", "amend/", "plan.json")
    for path in ("/", "/plans/approve/", *(plan.get_absolute_url() + tail for tail in tails)):
        for method in ("get", "head"):
            assert getattr(approver, method)(path + query).status_code in (200, 302)
            assert getattr(client, method)(path + query).url.startswith("/accounts/login/")
    assert Event.objects.count() == before
    assert gateway.status(plan) == "awaiting_approval"


def test_the_subject_is_told_why_even_as_approver_and_superuser(gateway, client_of):
    people.set_membership(gateway.subject, roles=[Role.APPROVER], groups=[], actor="test")
    gateway.subject.is_superuser = True
    gateway.subject.save()
    plan, subject = gateway.propose(), client_of(gateway.subject)
    page = subject.get(plan.get_absolute_url())
    assert not can_approve(page)
    assert "The agent acts for you, so someone else must decide." in words(page)
    amendment = {"digest": plan.digest, "argument-amount_minor": "1", "step": "confirm"}
    several = {"plan": f"{plan.id} {plan.digest}", "decision": "approve"}
    assert decide(subject, plan).status_code == 409
    assert subject.post(plan.get_absolute_url() + "amend/", amendment).status_code == 409
    assert subject.post("/plans/approve/", several).status_code == 409
    assert gateway.status(plan) == "awaiting_approval"


@pytest.mark.parametrize(("roles", "status"), [([Role.AUDITOR], 409), ([], 403)])
def test_an_approver_who_loses_the_role_after_loading_is_refused(gateway, approver, roles, status):
    plan = gateway.propose()
    assert can_approve(approver.get(plan.get_absolute_url()))
    people.set_membership(gateway.approver, roles=roles, groups=[], actor="test")
    response = decide(approver, plan)
    assert (response.status_code, gateway.status(plan)) == (status, "awaiting_approval")
    assert "That was not recorded" in words(response)
    assert ("You are not an approver" if roles else "role was taken away") in words(response)


def test_a_stranger_learns_nothing_of_a_plan_nor_whether_it_exists(gateway, approver, client_of):
    url, stranger = gateway.propose().get_absolute_url(), client_of(gateway.person("stranger"))
    for tail in ("", "live/", "facts/", "amend/", "plan.json"):
        assert stranger.get(url + tail).status_code == 403
    assert stranger.get("/plans/bot/no%00ne/").status_code == 403
    assert approver.get("/plans/bot/no%00ne/").status_code == 404


def test_of_two_open_pages_one_expires_with_no_worker_and_one_is_withdrawn(gateway, approver):
    expiring, withdrawn = gateway.propose("a"), gateway.propose("b")
    page = approver.get(expiring.get_absolute_url())
    Plan.objects.filter(id=expiring.id).update(expires_at=timezone.now())
    propose.withdraw(gateway.agent, "b")
    assert 'data-status="expired"' in poll(approver, page).text
    assert gateway.status(expiring) == "awaiting_approval"
    for plan, why in ((expiring, "not approved in time"), (withdrawn, "The agent withdrew it")):
        response = decide(approver, plan, reason="My words")
        assert response.status_code == 409
        assert why in words(response)
        assert "My words" in response.text
        assert not can_approve(response)


def test_an_approved_plan_is_edited_by_no_route_and_its_copy_inherits_nothing(
    gateway, approver, admin_client
):
    def propose(operation_id, amount_minor):
        body = {
            "action": "transfer",
            "arguments": {"payee": "SUP-42", "amount_minor": amount_minor},
        }
        url, headers = (
            f"/api/v1/operations/{operation_id}",
            {"Authorization": f"Bearer {gateway.token}"},
        )
        return approver.put(url, body, "application/json", headers=headers)

    gateway.approve(plan := gateway.propose("one", 600_000))
    edit = {"digest": plan.digest, "argument-amount_minor": "60000", "step": "confirm"}
    assert propose("one", 6_000_000).status_code == 409
    assert approver.post(f"{plan.get_absolute_url()}amend/", edit).status_code == 409
    assert (
        admin_client.post(
            "/admin/approvals/plan/bot_2Fone/change/", {"amount_minor": 1}
        ).status_code
        == 403
    )
    assert Plan.objects.values_list("canonical", "status").get() == (plan.canonical, "approved")

    assert propose("copy", 600_000).json()["status"] == "awaiting_approval"
    assert Plan.objects.get(id="bot/copy").digest == plan.digest
    assert Approval.objects.get().plan_id == plan.id


def test_the_loser_of_a_race_sees_who_decided_what(gateway, approver):
    plan = gateway.propose()
    decisions.decline(plan.id, gateway.person("other", Role.APPROVER), plan.digest, reason="No.")
    response = decide(approver, plan)
    assert response.status_code == 409
    assert "Declined by other: No." in words(response)


@pytest.mark.parametrize("quorum", [1, 2])
@pytest.mark.parametrize("decision", ["approve", "decline"])
def test_a_second_click_is_not_called_a_failure(gateway, approver, decision, quorum):
    gateway.activate(f"{POLICY}quorum = {quorum}")
    plan = gateway.propose()
    for _ in range(2):
        assert decide(approver, plan, decision, reason="As agreed.").status_code == 302
    assert f"You had {decision}d this plan already" in words(approver.get(plan.get_absolute_url()))
    assert Approval.objects.count() == (decision == "approve")


def test_approving_again_a_plan_that_has_since_ended_is_refused(gateway, approver):
    gateway.activate(f"{POLICY}quorum = 2")
    gateway.approve(plan := gateway.propose())
    propose.withdraw(gateway.agent, "one")
    assert decide(approver, plan).status_code == 409
    decide(approver, plan, "take_back")
    assert "nothing to take back" in words(approver.get(plan.get_absolute_url()))


@with_a_worker
def test_an_open_page_stops_promising_a_hold_that_the_policy_has_dropped(gateway, approver):
    gateway.activate(f"{POLICY}hold_seconds = 60")
    page = approver.get(gateway.propose().get_absolute_url())
    assert "to take it back" in words(page)
    gateway.activate(POLICY)
    gateway.work()
    assert "It is then sent with no further step" in words(poll(approver, page))


def test_a_stand_in_declines_under_their_own_name(gateway, client_of):
    deputy, now = gateway.person("deputy"), timezone.now()
    dates = {"starts_at": now, "ends_at": now + timedelta(days=1)}
    StandIn.objects.create(person=deputy, absent=gateway.approver, **dates)
    decide(client_of(deputy), plan := gateway.propose(), "decline", reason="No.")
    declined = events.history(plan.stream).get(type="declined")
    assert (declined.actor, declined.data["on_behalf_of"]) == ("deputy", "approver")
    assert Plan.objects.get().declined_by == deputy


def test_a_stand_in_with_no_role_decides_inside_the_dates_only(gateway, client_of):
    deputy, now = gateway.person("deputy"), timezone.now()
    dates = {"starts_at": now - timedelta(days=1), "ends_at": now + timedelta(days=1)}
    StandIn.objects.create(person=deputy, absent=gateway.approver, **dates)
    first, second, client = gateway.propose("a"), gateway.propose("b"), client_of(deputy)
    assert first.get_absolute_url() in client.get("/").text
    assert ">Inbox</a>" in client.get("/").text
    decide(client, first)
    text = words(client.get(first.get_absolute_url()))
    assert "deputy approved it, standing in for approver." in text
    StandIn.objects.update(ends_at=now)
    assert decide(client, second).status_code == 403
    assert gateway.status(second) == "awaiting_approval"


@with_a_worker
def test_an_approval_can_be_taken_back_during_its_hold_and_not_after_sending(gateway, approver):
    gateway.activate(POLICY + "hold_seconds = 3600")
    gateway.approve(plan := gateway.propose())
    assert "left to take your approval back" in words(approver.get(plan.get_absolute_url()))
    decide(approver, plan, "take_back")
    assert can_approve(approver.get(plan.get_absolute_url()))

    gateway.activate(POLICY)
    decide(approver, plan)
    gateway.work()
    late = decide(approver, plan, "take_back")
    assert late.status_code == 409
    assert "Too late" in words(late)
    assert len(gateway.transfer.effects) == 1


def test_another_approval_does_not_replace_the_form(gateway, approver):
    gateway.activate(POLICY + "quorum = 2")
    plan = gateway.propose()
    page = approver.get(plan.get_absolute_url())
    gateway.approve(plan, gateway.person("other", Role.APPROVER))
    news = poll(approver, page)
    assert "other has approved." in words(news)
    assert 'id="decision"' not in news.text


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("change", [{"canonical": "{}"}, {"amount_minor": 7}])
def test_an_altered_plan_has_no_form_and_raises_one_incident(gateway, approver, change):
    plan = gateway.propose()
    with triggers.lifted():
        Plan.objects.update(**change)
    for _ in range(2):
        response = approver.get(plan.get_absolute_url())
    assert "This plan has been altered" in response.text
    assert not can_approve(response)
    assert Incident.objects.get().kind == "plan_altered"
    assert warnings(approver.get("/")) == ["plan_altered"]
    assert approver.get(plan.get_absolute_url() + "amend/").status_code == 409


def test_the_page_says_when_no_registered_version_can_send_the_plan(gateway, approver):
    plan = gateway.propose()
    actions.registered["transfer"] = {"2": gateway.transfer}
    assert "not_registered" in warnings(approver.get(plan.get_absolute_url()))


@pytest.mark.django_db(transaction=True)
def test_a_long_or_damaged_history_still_has_both_ends(gateway):
    plan = gateway.propose()
    drafts = [events.Draft(plan.stream, "noted", plan.created_at, None, {})] * 100
    events.append_all([*drafts, events.Draft(plan.stream, "withdrawn", plan.created_at, None, {})])
    with triggers.lifted():
        Event.objects.filter(stream=plan.stream, type="awaiting_approval").update(body="{")
    shown = timeline.build(plan)
    assert shown.lines[0].sentence == "bot proposed it, acting for buyer."
    assert "cannot be read" in shown.lines[1].sentence
    assert shown.lines[-1].sentence == "The agent withdrew it."
    assert len(shown.lines) + shown.left_out == 103
