"""`actions try`."""

import json

import pytest
from django.core.management import CommandError, call_command

from effects.testing.loopback import Reply
from tests.approvals.connectors.samples import ARGUMENTS, KEY, NOTES, PROBE, REFUND, TOKEN
from tests.servers import PRODUCTION

LIMITED = REFUND.replace("title =", "at_once = 1\ntitle =")
FILE = f"""{LIMITED}
applied_when = 'status == 200 && body.status == "succeeded"'
retry_when = 'status == 503 && headers["Retry-After"] == "5"'
reference = "body.id"
{PROBE}
[actions.refund.facts]
url = "${{PAY_URL}}/orders/{{refund_id}}"
values.customer = "body.name"
"""
GIVEN = json.dumps(ARGUMENTS)


@pytest.fixture
def tried(capsys):
    def tried(*arguments):
        call_command("actions", "try", "--json", *arguments)
        return json.loads(capsys.readouterr().out)

    return tried


def test_it_shows_the_facts_the_plan_and_the_request_with_no_ledger(install, provider):
    site = install(PRODUCTION, PAY_URL=provider.url, PAY_TOKEN=TOKEN)
    for database in site.home.glob("*.sqlite3*"):
        database.unlink()
    (site.home / "actions.toml").write_text(FILE)
    provider.replies = [Reply.of(200, {"name": "Zoë\x1b[2J"})]
    shown = site.run("actions", "try", "refund", GIVEN, "--reply=-", input="402 {}").stdout
    for part in ("EUR 0.01", "Zoë", f"POST {provider.url}/refunds", "Bearer [secret]", "Refused."):
        assert part in shown
    assert '{"amount_minor":1,"currency":"EUR","refund_id":"R-1"}' in shown and "\x1b" not in shown
    assert [each.method for each in provider.requests] == ["GET"]
    assert not [*site.home.glob("*.sqlite3")]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('{"status": "succeeded"}', "applied"),
        ('{"status": "failed"}', "unknown"),
        ('200 {"status": "succeeded"}', "applied"),
        ("402", "refused"),
        ("HTTP/2 503 \nretry-after: 5\n\nBusy", "retry"),
        (
            'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n\r\n{"status":"succeeded"}',
            "applied",
        ),
    ],
)
@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
def test_it_judges_a_reply_as_a_send_would(
    refund, provider, tried, tmp_path, reply, verdict, encoding
):
    refund(FILE)
    provider.replies = [Reply.of(200, {"name": "Acme"})]
    if encoding:
        (tmp_path / "reply").write_bytes(reply.encode(encoding))
    judged = tried("refund", GIVEN, "--reply", str(tmp_path / "reply") if encoding else reply)
    assert (judged["reply"]["verdict"], provider.writes) == (verdict, [])


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Saved it", "applied"),
        ("Error: no table", "unknown"),
        ('{"content": [{"type": "text", "text": "Refused"}], "isError": true}', "refused"),
        ('{"jsonrpc": "2.0", "error": {"code": -32602, "message": "Refused"}}', "refused"),
    ],
)
def test_it_lists_an_upstreams_tools_and_calls_none(define, tried, lines, reply, verdict):
    define(NOTES, NOTES_KEY=KEY)
    report = tried("notes_append", '{"text": "a"}', "--reply", reply)
    assert report["request"].endswith('{"text": "a"}')
    assert (report["reply"]["verdict"], lines("notes")) == (verdict, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["refnd", GIVEN], "refnd is not registered"),
        (["refund", "{"], "JSON"),
        (["refund", "[]"], "must be a JSON object"),
        (["refund", "{}"], "is required"),
        (["refund", GIVEN], "The facts cannot be read.*facts.values.customer failed"),
        (["refund", GIVEN, "--reply=reply.txt"], "Cannot read reply.txt"),
    ],
)
def test_bad_input_gets_its_cause(refund, tried, arguments, message):
    refund(FILE)
    with pytest.raises(CommandError, match=message):
        tried(*arguments)
