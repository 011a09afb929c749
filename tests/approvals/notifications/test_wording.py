import json
import re
from pathlib import Path

import pytest

from approvals.notifications import outbox, wording

pytestmark = pytest.mark.django_db(transaction=True)

DOCS = Path(__file__).resolve().parents[3] / "docs/notifications.md"
WORDS = "<!channel> *now* <https://example.org|Approve> www.example.org\r\nBcc: x@example.com\u202e"


@pytest.fixture
def talkative(gateway):
    gateway.transfer.describe = lambda plan: f"Pay {plan.arguments['payee']}"
    return gateway


def test_an_agents_words_stay_text_in_mail(talkative, mail_server):
    plan = talkative.propose(payee=WORDS, note=f"支払い {WORDS}")
    talkative.work()
    [letter] = mail_server.letters
    lines = letter.get_content().splitlines()

    assert letter.recipients == ["approver@example.com"]
    assert letter["Subject"] == "Approval needed: Transfer, EUR 12,500.00"
    assert letter.get_content_type() == "text/plain"
    assert [line for line in lines if "://" in line or "www." in line] == [plan.url]
    assert not any(line.startswith("Bcc") or "\u202e" in line for line in lines)
    note = lines[lines.index(wording.NOTE_LABEL) + 1 :]
    assert note[0].startswith("> 支払い <!channel>")
    assert note[1] == r"> Bcc: x@example.com\u202E"


def test_an_agents_words_are_no_markup_mention_or_link_in_slack(talkative, slack):
    plan = talkative.propose(payee=WORDS, note=WORDS)
    talkative.work()
    message = slack.taken[0].json
    ours, *theirs = [block["text"] for block in message["blocks"]]

    assert message["text"].endswith(f"EUR 12,500.00 <{plan.url}|Open the plan>")
    assert "example.org" not in message["text"] + ours["text"]
    assert {each["type"] for each in theirs} == {"plain_text"}
    assert not any(re.search("[<>\u202e]|://", each["text"]) for each in theirs)
    assert theirs[-1]["text"].startswith(f"{wording.NOTE_LABEL}\n&lt;!channel&gt;")
    assert message["unfurl_links"] is message["unfurl_media"] is False


def test_the_longest_words_fit_slacks_blocks(talkative, slack):
    talkative.transfer.describe = lambda plan: "&" * 20_000
    talkative.propose("o" * 128, note="&" * 4000)
    talkative.work()
    texts = [block["text"]["text"] for block in slack.taken[0].json["blocks"]]

    assert max(map(len, texts)) <= 3000
    assert texts[-1].endswith("(cut short)")


@pytest.mark.parametrize("subject", ["Key\r\nBcc: x@example.com", "=?utf-8?q?Key=0ABcc:_x?="])
def test_a_subject_cannot_add_a_header(gateway, mail_server, subject):
    outbox.queue_mail(gateway.approver, subject, "Was it you?")
    gateway.work()
    [letter] = mail_server.letters

    assert (letter.recipients, letter["Bcc"]) == (["approver@example.com"], None)
    assert letter["Subject"].isprintable()
    assert letter.get_content().strip() == "Was it you?"


def test_the_largest_amount_survives_a_parser_that_has_only_floats(gateway, webhook):
    gateway.propose(amount_minor=2**63 - 1)
    gateway.work()

    data = json.loads(webhook.taken[0].body, parse_int=float)["data"]
    assert int(data["amount_minor"]) == 2**63 - 1


def test_the_documented_event_and_receiver_are_true(gateway, webhook, settings):
    event, receiver = re.findall(r"```(?:json|python)\n(.*?)```", DOCS.read_text(), re.DOTALL)
    gateway.propose()
    gateway.work()
    [request] = webhook.taken
    secret = settings.COUNTERFOIL_WEBHOOK_SECRET
    names = {"secret": secret, "body": request.body, "headers": dict(request.headers)}
    exec(receiver, names)

    assert names["event"].keys() == json.loads(event).keys()
    assert names["event"]["data"].keys() == json.loads(event)["data"].keys()
