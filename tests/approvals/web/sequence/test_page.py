"""The page of a sequence, and the page of one of its plans."""

import hashlib
import re

import pytest

import approvals
from approvals.lifecycle import questions
from approvals.models import Approval, Plan
from approvals.reconciliation import decisions
from approvals.sequences.propose import Step, Write
from effects.errors import EffectRejected
from effects.ledger import pauses
from effects.web.roles import Role
from tests.approvals.web.reading import can_approve, decide, warnings, words
from tests.fixtures.sequences import POLICY, mail, order, pay

LARGE = 6_000_00
with_a_worker = pytest.mark.django_db(transaction=True)


def form_of(page):
    return dict(re.findall(r'type="hidden" name="([\w-]+)"[^>]*? value="(.*?)"', page.text))


def click(client, sequence, page, decision="approve", **fields):
    return decide(client, sequence, decision, **form_of(page) | fields)


@with_a_worker
def test_one_decision_sends_every_step_and_the_page_shows_what_was_passed(shop, gateway, approver):
    sequence = shop.propose(order(), pay(LARGE), mail())
    page = approver.get(sequence.get_absolute_url())
    for said in (
        "EUR 6,000.00 3 steps",
        'Cancel: number [number from step "order"]',
        '/number in the result of step "order" no value has been passed',
        "With no undo pay, mail",
        "The undo expires",
        'You approve step "pay", exactly as shown. Yours is the last approval',
    ):
        assert said.replace(" ", "") in words(page).replace(" ", "")
    ids = re.findall(r' id="(.+?)"', page.text)
    assert len(ids) == len(set(ids))

    assert click(approver, sequence, page).status_code == 302
    gateway.work()
    assert shop.done == ["order", "pay", "mail"]
    live = words(approver.get(f"{sequence.get_absolute_url()}live/"))
    assert "Every step was applied." in live
    assert 'PO-1 passed on: /number in the result of step "order"' in live
    assert click(approver, sequence, page).status_code == 302  # A second click.
    assert Approval.objects.count() == 1


def test_the_download_has_the_digest_that_the_page_shows(shop, approver):
    sequence = shop.propose()
    download = approver.get(f"{sequence.get_absolute_url()}sequence.json")
    assert hashlib.sha256(download.content).hexdigest() == sequence.digest


def test_an_approved_sequence_with_no_hold_is_not_shown_as_on_hold(shop, approver):
    page = words(approver.get(shop.propose().get_absolute_url()))
    assert "Waiting to be sent" in page
    assert "On hold" not in page


def test_a_sum_that_changes_the_rule_is_explained_and_is_no_split(shop, approver):
    sequence = shop.propose(order(), pay(4_900_00), pay(4_800_00, "rest"))
    page = approver.get(sequence.get_absolute_url())
    assert "it comes to EUR 9,700.00" in words(page)
    assert 'Alone, it would fall under "Small payments".' in words(page)
    assert set(warnings(page)) == {"first_payee"}


def test_waiting_steps_count_towards_a_cap_together(shop, gateway, approver):
    cap = 'name = "Day"\ncurrency = "EUR"\ntotal_minor = 10_000_00\nwindow_seconds = 86400\n'
    gateway.activate(f'{POLICY}[[cap]]\n{cap}per = "all"\nthen = "ask"\n')
    sequence = shop.propose(order(), pay(LARGE), pay(LARGE, "other", payee="SUP-90"))
    assert "EUR 12,000.00 of EUR 10,000.00" in words(approver.get(sequence.get_absolute_url()))


def test_only_a_sibling_that_is_the_same_write_is_a_look_alike(shop, approver):
    for name, second, expected in [("apart", {"order": "PO-7"}, False), ("twice", {}, True)]:
        steps = order(name), pay(LARGE, payee=name), pay(LARGE, "again", payee=name, **second)
        page = approver.get(shop.propose(*steps, id=name).get_absolute_url())
        assert ("look_alike_waiting" in warnings(page)) is expected


@with_a_worker
def test_an_undone_step_and_a_dormant_undo_are_no_look_alikes(shop, gateway, approver):
    shop.faults["pay"] = EffectRejected("No funds.")
    first = shop.propose()
    gateway.work()
    assert "all that was applied has been undone" in words(approver.get(first.get_absolute_url()))
    again = shop.propose(order(), id="again")
    assert warnings(approver.get(again.get_absolute_url())) == ["undone_before"]

    write = Write("cancel", {"number": "PO-9"})
    shop.propose(order("Q-2"), Step("big", pay(LARGE).write, write), id="waits")
    same = shop.propose(Step("cancel", write), id="same")
    assert warnings(approver.get(same.get_absolute_url())) == []


def test_a_changed_fact_stops_one_click_unless_it_is_expected_to_change(gateway, shop, approver):
    gateway.activate(POLICY + '[[rule]]\nname = "Transfers"\naction = "transfer"\nthen = "ask"\n')
    transfer = gateway.transfer
    transfer.changed_in_sequence, transfer.facts["balance"] = ("balance",), 5
    write = Write("transfer", {"payee": "SUP-42", "amount_minor": 1})
    sequence = shop.propose(order(), Step("send", write))
    transfer.facts["balance"] = 4
    page = approver.get(sequence.get_absolute_url())
    assert "stale" not in warnings(page)
    assert "the plan's other facts still hold" in words(page)
    assert "expected to change it: balance." in words(page)

    transfer.facts["payee_name"] = "Someone else"
    stopped = click(approver, sequence, page, reason="As agreed")
    assert (stopped.status_code, Approval.objects.count()) == (409, 0)
    assert 'A fact has changed since this was proposed, in step "send".' in words(stopped)
    assert "As agreed" in stopped.text
    late = approver.get(f"{sequence.get_absolute_url()}facts/")
    assert form_of(late).items() <= form_of(stopped).items() and warnings(late) == ["stale"]
    assert click(approver, sequence, stopped).status_code == 302


def test_an_approval_covers_no_plan_that_the_page_did_not_name(shop, gateway, approver):
    sequence = shop.propose(order(), pay(LARGE))
    page = approver.get(sequence.get_absolute_url())
    gateway.activate(POLICY.replace('"mail"]\nthen = "allow"', '"mail"]\nthen = "ask"'))
    assert (click(approver, sequence, page).status_code, Approval.objects.count()) == (409, 0)


def test_taking_back_asking_and_declining(shop, gateway, approver):
    sequence = shop.propose(order(), pay(LARGE))
    url = sequence.get_absolute_url()
    decide(approver, sequence)
    assert "Take my approval back" in words(approver.get(url))
    decide(approver, sequence, "take_back")
    assert can_approve(approver.get(url))

    approver.post(f"{url}questions/", {"question": "Why so much?"})
    questions.reply(gateway.agent, "buy@pay", "As quoted.")
    assert re.search("Why so much.*As quoted", words(approver.get(url)))

    assert decide(approver, sequence, "decline").status_code == 422
    decide(approver, sequence, "decline", reason="Too dear.")
    assert 'Step "pay" was declined. Nothing was sent.' in words(approver.get(url))


def test_an_expiry_shows_before_a_worker_records_it(shop, approver, fake_clock):
    shop.gateway.activate(POLICY.replace('"ask"', '"ask"\nexpires_seconds = 3600'))
    sequence = shop.propose(order(), pay(LARGE))
    fake_clock.advance(3600)
    page = approver.get(sequence.get_absolute_url())
    assert 'Step "pay" expired. Nothing was sent.' in words(page)
    assert not can_approve(page) and 'data-status="approved"' not in page.text


def test_who_may_read_and_who_may_decide(shop, gateway, client_of):
    url = shop.propose(order(), pay(LARGE)).get_absolute_url()
    auditor = client_of(gateway.person("auditor", Role.AUDITOR))
    assert "You cannot decide this sequence" in words(auditor.get(url))
    assert auditor.get("/sequences/bot/other/").status_code == 404
    outsider = client_of(gateway.person("outsider"))
    for part in ("", "live/", "facts/", "sequence.json", "questions/"):
        assert outsider.get(url + part).status_code == 403


def test_a_steps_own_page_leads_to_the_sequence_and_decides_nothing(shop, approver):
    sequence = shop.propose(order(), pay(LARGE))
    step = Plan.objects.get(id="bot/buy@pay")
    page = approver.get(step.get_absolute_url())
    assert f'href="{sequence.get_absolute_url()}"' in page.text
    assert 'name="decision"' not in page.text and "/amend/" not in page.text
    assert decide(approver, step).status_code == 409
    assert approver.get(f"{step.get_absolute_url()}amend/").status_code == 409
    undo = words(approver.get("/plans/bot/buy@order.undo/"))
    assert "Sent only if it is needed" in undo and "Cleared to be sent" not in undo


def test_a_reference_is_words_in_a_headline_and_a_cell_in_a_table(shop, gateway, approver):
    class Ship(approvals.Action):
        name, from_results, headline = "ship", ("to", "parcels"), "Ship {to}"

        class Arguments(approvals.Arguments):
            to: str
            parcels: list[dict[str, str]]

        def send(self, plan, idempotency_key):
            return {}

    approvals.register(Ship)
    whole = {"$from": "order", "pointer": ""}
    arguments = {"to": {"$from": "order", "pointer": "/<b>"}, "parcels": [{"label": whole}]}
    page = approver.get(
        shop.propose(order(), Step("s", Write("ship", arguments))).get_absolute_url()
    )
    assert 'Ship [<b> from step "order"]' in words(page) and "<b>" not in page.text
    assert re.search(r'<td data-label="label"><span class="taken">The whole result', page.text)


@with_a_worker
def test_a_second_click_on_decline_does_not_decline_the_undo(shop, gateway, approver):
    pauses.pause("pay", actor="test")
    sequence = shop.propose()
    gateway.work()
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"')
    page = approver.get(sequence.get_absolute_url())
    clicks = [click(approver, sequence, page, "decline", reason="Too dear.") for _ in range(2)]
    assert shop.statuses(sequence)[:3] == ["awaiting_approval", "applied", "awaiting_approval"]
    assert [each.status_code for each in clicks] == [302, 409]
    click(approver, sequence, clicks[1], "decline", reason="Keep the order.")
    assert shop.statuses(sequence)[0] == "partly_applied"


@with_a_worker
def test_a_correction_stands_above_the_claim_that_all_was_undone(shop, gateway, approver):
    shop.faults["pay"] = EffectRejected("No funds.")
    url = shop.propose().get_absolute_url()
    gateway.work()
    payment = Plan.objects.get(id="bot/buy@pay")
    decisions.correct(payment, actor="olga", outcome="applied", reason="Seen.", evidence="Bank")
    said = 'may not show what stands. Step "pay" was corrected to applied. It stopped'
    assert said in words(approver.get(url))


def test_the_headline_keeps_the_amounts_of_different_actions_apart(shop, gateway, approver):
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"')
    transfer = Step("send", Write("transfer", {"payee": "SUP-42", "amount_minor": LARGE}))
    page = approver.get(shop.propose(order(), pay(LARGE), transfer).get_absolute_url())
    assert "EUR 6,000.00 Pay EUR 6,000.00 Transfer 3 steps" in words(page)
    assert "Together: EUR 12,000.00." in words(page)
