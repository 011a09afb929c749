"""A version changes with a definition's meaning, and with nothing else."""

import pytest

from approvals import actions
from approvals.lifecycle import propose
from effects.testing.loopback import Reply, Silence
from tests.approvals.connectors.samples import ARGUMENTS, KEYED, PROBE, REFUND

FACTS = '[actions.refund.facts]\nurl = "${PAY_URL}/f"\nvalues = { a = "body.a", b = "body.b" }\n'
FILE = REFUND + "applied_when = 'body.status == \"ok\"'\n" + PROBE + KEYED + FACTS
# What the first release computes for REFUND + PROBE + KEYED at https://pay.example.com.
FIRST_RELEASE = "aedebc49bfeb4140"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"Refund"', '"Money back"\ndescription = "Pays."'),
        ("title =", 'timeout_seconds = 5\nat_once = 2\nhide = ["/a"]\ntitle ='),
        ("title =", "settle_within_seconds = 60\ntitle ="),
        ("rejected_on", 'reference = "body.id"\nrejected_on'),
        ("Authorization", "authorization"),
        ("Idempotency-Key", "IDEMPOTENCY-KEY"),
        ('-Key"', '-Key"\nlifetime_seconds = 3600'),
        ("'body.status == \"ok\"'", "\"body.status=='ok' // As the provider's guide says.\""),
        ('["refund_id", "amount_minor"]', '["amount_minor", "refund_id"]'),
        ('{ type = "string" }', '{ type = ["string"], description = "Ours." }'),
        ('"body.b" }', '"body.b" }\nrecheck = ["b", "a"]'),
    ],
)
def test_these_changes_keep_the_version(refund, old, new):
    assert old in FILE
    assert refund(FILE.replace(old, new)).version == refund(FILE).version


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"ok"', '"o k"'),
        ('"currency" }', '"currency", unit = "major" }'),
        ('-Key"', '-Key"\nlifetime_seconds = 86400'),
        ("title =", "business_key_exact = true\ntitle ="),
        ('"body.b" }', '"body.b" }\nrecheck = []'),
        ('"EUR"', '"USD"'),
        ("rejected_on", 'body = { title = "a", n = "{amount_minor}" }\nrejected_on'),
    ],
)
def test_these_changes_make_another(refund, old, new):
    assert old in FILE
    assert refund(FILE.replace(old, new)).version != refund(FILE).version


def test_the_first_releases_version_outlives_a_new_title_but_not_a_new_address(refund):
    text, url = REFUND + PROBE + KEYED, "https://pay.example.com"
    for each in (text.replace("title =", "at_once = 1\ntitle ="), text.replace("Refund", "Back")):
        assert refund(each, PAY_URL=url).version != FIRST_RELEASE
        assert actions.find("refund", FIRST_RELEASE)
    refund(text.replace("/refunds", "/payouts"), PAY_URL=url)
    assert actions.find("refund", FIRST_RELEASE) is None


@pytest.mark.django_db(transaction=True)
def test_a_corrected_title_changes_nothing_for_open_work(refund, provider, gateway, fake_clock):
    refund(REFUND + PROBE)
    gateway.activate('[[rule]]\nname = "All"\nthen = "ask"\n')
    lost, _ = propose.propose(gateway.agent, "lost", "refund", ARGUMENTS)
    waiting, _ = propose.propose(gateway.agent, "w", "refund", ARGUMENTS | {"refund_id": "R-2"})
    provider.replies = [Silence(), Reply.of(404, {})]
    gateway.approve(lost)
    gateway.work()
    assert gateway.status(lost) == "unknown"

    refund((REFUND + PROBE).replace('"Refund"', '"Money back"'))
    provider.replies = [Reply.of(200, {"refund_id": "R-1", "amount": 1})] * 2
    gateway.approve(waiting)
    fake_clock.advance(60)
    gateway.work()
    assert [gateway.status(lost), gateway.status(waiting)] == ["applied", "applied"]
    assert len(provider.writes) == 2
