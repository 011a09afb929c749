"""How the result of an MCP tool is read, and how a lost one is settled."""

import json
import uuid
from contextlib import nullcontext

import pytest

from approvals import actions
from approvals.connectors import catalogue, defined
from approvals.connectors.facts import Unreadable
from effects.errors import InvalidInput
from effects.models import Operation
from effects.testing import loopback
from effects.testing.loopback import Reply
from tests.approvals.connectors import notebook
from tests.approvals.connectors.samples import NOTES, REMOTE
from tests.servers import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

KEYED = """
reads = ["list"]
tools.append.arguments = { request_id = "{key:uuid}" }
tools.append.probe = { tool = "list", items = "/notes", found_when = "item.endsWith(key_uuid)" }
"""
WITH_AN_ID = notebook.TEXT | {
    "required": ["text", "request_id"],
    "properties": {"text": {"type": "string"}, "request_id": {"type": "string"}},
}


@pytest.fixture
def settle(run, gateway, fake_clock, lines):
    """`settle(text)` appends, lets a minute pass, and returns the status and the effects."""

    def settle(text):
        plan = run("notes_append", text=text)
        fake_clock.advance(60)
        gateway.work()
        return gateway.status(plan), len(lines("notes"))

    return settle


@pytest.mark.parametrize(
    ("keys", "text", "outcome"),
    [
        ("", "Error", ("quarantined", 0)),
        ('tools.append.rejected_on = ["Error: no"]', "Error", ("not_applied", 0)),
        ("refused_when = 'text.startsWith(\"Error\")'", "Error", ("not_applied", 0)),
        ('tools.append.rejected_on = ["No"]', "Note", ("quarantined", 1)),
        ('tools.append.rejected_on = [""]', "Note", ("applied", 1)),
        ("", "Errors are counted", ("applied", 0)),
        ("", '{"ok": false}', ("quarantined", 1)),
        ("applied_when = 'body.saved'", '{"saved": true}', ("applied", 1)),
        ("applied_when = 'body.saved'", "Saved", ("quarantined", 1)),
        ("applied_when = 'false'\ntools.append.applied_when = '!is_error'", "A", ("applied", 1)),
        ("", "-32602", ("quarantined", 0)),
        ('tools.append.rejected_on = [""]', "-32602", ("quarantined", 0)),
        ('tools.append.rejected_on = ["Nope"]', "-32602", ("not_applied", 0)),
        ("refused_when = 'code == -32602'", "-32602", ("not_applied", 0)),
        ("refused_when = 'code == -32602'", "A", ("applied", 1)),
        ("refused_when = 'code == -32000'", "-32000", ("not_applied", 0)),
        ("refused_when = 'is_error'", "die", ("quarantined", 1)),
    ],
)
def test_a_result_is_read_as_declared(connect, settle, keys, text, outcome):
    connect(NOTES.replace('tools.append.rejected_on = ["Refused"]', keys))
    assert settle(text) == outcome


RPC_ERROR = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Slow down"}}


@pytest.mark.parametrize(
    ("keys", "reply", "outcome"),
    [
        ("", Reply.of(429, {}), ("quarantined", 0)),
        ("retry_when = 'code == 429'", Reply(429, b"Slow down", ()), ("applied", 1)),
        ("retry_when = 'status == 429'", Reply.of(429, RPC_ERROR), ("applied", 1)),
        ("refused_when = 'code == 401'", Reply.of(401, {"error": "no"}), ("not_applied", 0)),
        ("refused_when = 'is_error'", Reply.of(502, RPC_ERROR), ("quarantined", 0)),
        ("refused_when = 'is_error'", Reply(202, b"", ()), ("quarantined", 0)),
        ("refused_when = 'is_error'", Reply.of(200, "cut off"), ("quarantined", 0)),
        ("refused_when = 'is_error'", Reply(200, b"<p>", ()), ("quarantined", 0)),
        (
            "refused_when = 'is_error'",
            Reply(200, b"data: {\n\n", (("Content-Type", "text/event-stream"),)),
            ("quarantined", 0),
        ),
    ],
)
def test_only_a_servers_own_answer_is_judged(connect, remote, settle, keys, reply, outcome):
    connect(REMOTE + keys, NOTES_URL=remote.url)
    remote.replies = [reply]
    assert settle("hello") == outcome


@pytest.mark.parametrize(
    ("error", "is_missing"),
    [("ENOENT: a", True), ("Note not found", True), ("EACCES: a", False), ("no such host", False)],
)
def test_only_a_missing_record_is_a_fact(connect, remote, tmp_path, error, is_missing):
    (tmp_path / "has-list").touch()
    facts = 'reads = ["list"]\ntools.append.facts = { tool = "list", values.gone = "is_error" }'
    append = connect(REMOTE + facts, NOTES_URL=remote.url)["notes_append"]
    (tmp_path / "list-error").write_text(error)
    with nullcontext() if is_missing else pytest.raises(Unreadable):
        assert append.read({"text": "a"}).facts == {"gone": True}


def test_an_upstream_gets_a_fresh_token_after_a_401(connect, remote, settle):
    tokens = (f"token-{number}" for number in range(9))
    issuer = loopback.serving(lambda _: Reply.of(200, {"access_token": next(tokens)}), lambda: None)
    with issuer as url:
        auth = f'[auth.a]\ntoken_url = "{url}"\nclient_id = "i"\nclient_secret = "s"\n'
        connect(f'{auth}[upstreams.notes]\nurl = "{remote.url}/mcp"\nauth = "a"')
        remote.replies = [Reply.of(401, {})]
        assert settle("hello") == ("applied", 1)
    calls = [each.headers["Authorization"] for each in remote.requests if b"hello" in each.body]
    assert len(calls) == len(set(calls)) == 2


def test_the_key_travels_in_an_argument_and_a_read_tool_finds_it(
    connect, remote, settle, lines, tmp_path
):
    (tmp_path / "has-list").touch()
    (tmp_path / "schema.json").write_text(json.dumps(WITH_AN_ID))
    append = connect(REMOTE + KEYED, NOTES_URL=remote.url)["notes_append"]
    assert list(append.schema()["properties"]) == append.schema()["required"] == ["text"]
    with pytest.raises(InvalidInput, match="request_id: is filled in by the gateway"):
        append.validate({"text": "a", "request_id": "mine"})
    remote.inject("after-commit-before-ack", when=lambda request: b"lost" in request.body)
    assert settle("lost") == ("applied", 1)
    assert uuid.UUID(lines("notes")[0].split()[1]).version == 4


@pytest.mark.extended
def test_a_late_result_is_kept_and_the_tool_is_not_cancelled(
    connect, run, gateway, lines, tmp_path, monkeypatch
):
    connect()
    monkeypatch.setattr(defined, "GRACE_SECONDS", -59)  # The ledger's deadline is one second.
    catalogue.load()
    plan = run("notes_append", text="slow")
    wait_until(lambda: gateway.status(plan) == "applied")
    actions.named("notes_environment").query({})
    assert lines("notes") == ["slow"] and not (tmp_path / "cancelled").exists()
    assert "slow" in Operation.objects.get().output


def test_a_tool_that_only_rewords_its_schema_keeps_its_version(connect, settle, tmp_path):
    version = connect()["notes_append"].version
    reworded = notebook.TEXT | {"properties": {"text": {"type": ["string"], "title": "Text"}}}
    (tmp_path / "schema.json").write_text(json.dumps(reworded))
    assert settle("hello") == ("applied", 1)
    assert connect()["notes_append"].version == version


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("retry_when = 'headers.a'", "retry_when: is not valid CEL"),
        ("tools.append.refused_when = '('", "tools.append.refused_when: is not valid CEL"),
        (KEYED.replace('reads = ["list"]', ""), "tools.append.probe.tool: must be among"),
        (KEYED.replace("key_uuid", "arguments.text"), "tools.append.probe.found_when: must use"),
        ("tools.append.idempotency = {}", "tools.append.idempotency: needs a header, or {key}"),
        ("at_once = 1\ntools.append.at_once = 2", "tools.append.at_once: cannot be set"),
        ("at_once = 0", "at_once: must be greater"),
        ('reads = ["a"]\ntools.a.payee = "b"', "tools.a: is among the reads"),
    ],
)
def test_a_mistake_stops_the_start_before_the_tools_are_known(define, keys, message):
    with pytest.raises(catalogue.DefinitionError) as raised:
        define(REMOTE + keys)
    assert f"upstreams.notes.{message}" in str(raised.value)


def test_facts_that_get_no_answer_are_unreadable_for_now(connect, remote, tmp_path):
    (tmp_path / "has-list").touch()
    facts = 'reads = ["list"]\ntools.append.facts = { tool = "list", values.gone = "is_error" }'
    append = connect(REMOTE + facts, NOTES_URL=remote.url)["notes_append"]
    remote.replies = [Reply.of(200, {})] * 3
    with pytest.raises(Unreadable):
        append.read({"text": "a"})
