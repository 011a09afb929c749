"""A sequence is told once to each person and channel, however many plans it has."""

import pytest

from approvals.administration import people
from approvals.lifecycle import questions
from approvals.models import Channel, Message
from approvals.notifications import delivery
from approvals.sequences.propose import Step, Write
from effects.desk import resolving
from effects.errors import EffectRejected
from effects.web.roles import Role
from tests.approvals.notifications.test_asking import mailed  # noqa: F401
from tests.approvals.notifications.test_notices import HOUR, person, types
from tests.effects.desk.scenes import STOPPED
from tests.fixtures.sequences import POLICY, order, pay

# ruff: noqa: F811 - `mailed` is a fixture.

pytestmark = pytest.mark.django_db(transaction=True)

ALL = 'action = ["order", "cancel", "pay", "mail"]\n'
ASK = f'[[rule]]\nname = "All"\n{ALL}then = "ask"\n'
PAYMENTS = '[[rule]]\nname = "Payments"\naction = "pay"\nthen = "ask"\n'


def leads(slack):
    return [each.json["text"].partition(":")[0] for each in slack.taken]


def test_it_is_told_once_as_it_waits_and_once_as_it_ends(
    shop, gateway, mail_server, slack, webhook
):
    gateway.activate(ASK)
    sequence = shop.propose(note="For the lab.")
    gateway.work()
    shop.approve(sequence)
    gateway.work()

    title = "Sequence of 3 steps (Order, Pay, Mail)"
    assert mail_server.told(f"Approval needed: {title}") == ["approver"]
    assert mail_server.told(f"Applied: {title}") == ["approver", "buyer"]
    assert len(mail_server.letters) == 3
    request = mail_server.letters[0].get_content()
    assert all(each in request for each in (sequence.url, "EUR 1.00)", "> For the lab."))
    assert leads(slack) == ["Approval needed", "Applied"]
    assert all(sequence.url in each.json["text"] for each in slack.taken)
    assert types(webhook) == ["sequence.waiting", "sequence.ended"]
    ended = webhook.events()[1]["data"]
    assert (ended["url"], ended["stands"]) == (sequence.url, ["order", "pay", "mail"])
    assert ended["steps"][0]["undo"]["reason"] == "not_needed"


def test_what_policy_alone_decides_goes_only_to_the_webhook(
    shop, gateway, mail_server, slack, webhook
):
    shop.propose()
    gateway.work()
    gateway.activate(PAYMENTS.replace('"ask"', '"deny"') + ASK)
    shop.propose(order("Q-2"), pay(), id="denied")
    gateway.work()

    assert (mail_server.letters, slack.taken) == ([], [])
    assert types(webhook) == ["sequence.ended"] * 2
    assert [each["data"]["status"] for each in webhook.events()] == ["applied", "denied"]


def test_someone_is_asked_again_only_once_their_last_turn_is_over(shop, gateway, mailed):
    stages = (
        '[[rule.stage]]\nname = "A"\ngroup = "sales"\n[[rule.stage]]\nname = "B"\ngroup = "cfo"\n'
    )
    gateway.activate(PAYMENTS + stages + ASK + 'group = "cfo"\n')
    sal, fay = (person(n, Role.APPROVER, groups=[g]) for n, g in (("sal", "sales"), ("fay", "cfo")))
    early, late = shop.propose(), shop.propose(order("Q-2"), pay(), id="late")
    assert mailed() == ["fay", "fay", "sal", "sal"]

    shop.approve(late, sal)
    assert mailed() == []
    shop.approve(early, fay)
    shop.approve(early, sal)
    assert mailed("Approval needed") == ["fay"]


def test_it_is_recalled_once_and_warned_of_once(shop, gateway, mailed, webhook):
    def staged(rule, hours):
        terms = f'expires_seconds = {5 * HOUR}\n[[rule.stage]]\nname = "One"\ngroup = "cfo"\n'
        return f"{rule}{terms}remind_seconds = {hours * HOUR}\n"

    gateway.activate(staged(PAYMENTS, 2) + staged(ASK, 3))
    person("fay", Role.APPROVER, groups=["cfo"])
    shop.propose()

    assert mailed("Approval needed") == ["fay"]
    assert mailed("Still waiting", after=2 * HOUR) == ["fay"]
    assert mailed(after=HOUR) == []
    assert mailed("About to expire", after=HOUR) == ["fay"]
    assert mailed(after=60) == []
    assert mailed("Expired", after=HOUR) == ["buyer"]
    assert types(webhook) == [f"sequence.{e}" for e in ("waiting", "reminder", "expiring", "ended")]


def test_a_reply_about_a_step_leads_to_the_sequence(shop, gateway, mailed, mail_server):
    sequence = shop.propose(order(), pay(9_000_00))
    questions.ask("bot/buy@pay", gateway.approver, "Why?")
    mailed()
    questions.reply(gateway.agent, "buy@pay", "Stock is low.")

    assert mailed("The agent replied: Sequence") == ["approver"]
    assert f"{sequence.url}#questions" in mail_server.letters[0].get_content()


def test_a_void_decision_and_the_dead_end_that_it_leaves_are_told_once(
    shop, gateway, mailed, webhook
):
    gateway.activate(ASK + 'group = "cfo"\n')
    fay = person("fay", Role.APPROVER, groups=["cfo"])
    shop.approve(shop.propose(), fay)
    people.set_membership(fay, roles=[Role.APPROVER], groups=[], actor="test")

    assert mailed("Your approval no longer counts") == ["fay"]
    assert types(webhook).count("sequence.dead_end") == 1


def test_operators_hear_of_a_quarantined_step_and_of_what_stands(
    shop, gateway, mailed, mail_server, webhook
):
    person("olga", Role.OPERATOR)
    shop.faults |= {"pay": TimeoutError(), "cancel": EffectRejected("Shipped.")}
    sequence = shop.propose()
    assert mailed() == []

    assert mailed("Quarantined", after=72 * HOUR) == ["olga"]
    text = mail_server.letters[0].get_content()
    assert sequence.url in text and 'It is at step "pay". Steps applied before: "order".' in text
    event = webhook.taken[0].json
    assert (event["type"], event["data"]["sequence_id"]) == ("plan.quarantined", "buy")

    resolving.reject("bot/buy@pay", STOPPED)
    assert mailed("Partly applied") == ["buyer", "olga"]
    assert 'Step "order" is applied, and stands.' in mail_server.letters[0].get_content()
    assert webhook.taken[1].json["data"]["stands"] == ["order"]


def test_one_private_step_hides_what_was_queued_about_the_whole(
    shop, gateway, mail_server, slack, webhook
):
    person("clerk", Role.APPROVER, groups=["hr"])
    shop.propose(order(), pay(9_000_00), id="severance")  # Its first step does not wait.
    gateway.activate(PAYMENTS + 'group = "hr"\nprivate = true\n' + POLICY)
    for message in Message.objects.all():  # A worker that gets there before the review.
        delivery.deliver(Channel(message.channel), message.id)
    gateway.work()

    assert mail_server.told() == ["clerk"]
    assert slack.taken and webhook.taken
    for request in [*slack.requests, *webhook.requests]:
        assert [
            w for w in ("severance", "Pay", "SUP-42", "9,000") if w in request.body.decode()
        ] == []


def test_the_longest_sequence_fits_slack_and_its_words_stay_text(shop, gateway, slack):
    gateway.activate(ASK)
    shop.actions["order"].describe = lambda plan: plan.arguments["quote"]
    words = "<!channel> https://example.com " + "&" * 900
    steps = [Step(f"{n:040}", Write("order", {"quote": f"{words}{n}"})) for n in range(20)]
    shop.propose(*steps, note=words)
    gateway.work()

    (message,) = (each.json for each in slack.taken)
    texts = [block["text"]["text"] for block in message["blocks"]]
    assert len(texts) <= 50 and max(map(len, texts)) <= 3000
    assert "&lt;!channel&gt; https[:]//" in texts[1]
