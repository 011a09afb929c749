import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals import actions
from approvals.connectors import catalogue, upstreams
from approvals.lifecycle import readings
from effects import NotSent
from effects.errors import InvalidInput
from effects.models import Operation
from tests.approvals.connectors import notebook
from tests.approvals.connectors.samples import KEY, NOTES, REMOTE
from tests.servers import wait_until

through_the_ledger = pytest.mark.django_db(transaction=True)


def is_running(pid):
    state = subprocess.run(["ps", "-ostat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_only_the_tools_that_the_file_lists_are_reads(connect):
    tools = connect()
    assert tools["notes_environment"].read_only
    assert not tools["notes_append"].read_only  # Whatever its hint says.
    assert not tools["notes_append"].settles_itself
    with pytest.raises(InvalidInput, match=r"arguments\.text: is required"):
        tools["notes_append"].validate({})


def test_loading_starts_nothing_and_needs_no_secret_for_the_same_version(connect, define, lines):
    version = connect()["notes_append"].version
    assert define(NOTES, NOTES_KEY="")["notes_append"].version == version
    [pid] = lines("starts")
    assert not is_running(pid)


@through_the_ledger
@pytest.mark.parametrize(
    ("text", "status", "effects"),
    [
        ("hello", "applied", 1),
        ("garble", "applied", 1),
        ("Refused: full", "not_applied", 0),
        ("Broke halfway", "quarantined", 1),
        ("die", "quarantined", 1),
        ("flood", "quarantined", 1),
        ("ask again", "quarantined", 1),
    ],
)
def test_a_call_is_made_once_and_only_a_listed_error_is_a_refusal(
    connect, run, gateway, fake_clock, lines, text, status, effects
):
    connect()
    plan = run("notes_append", text=text)
    fake_clock.advance(60)
    gateway.work()
    assert (gateway.status(plan), lines("notes")) == (status, [text] * effects)


@pytest.mark.extended
def test_a_call_without_an_answer_ends_at_its_deadline(connect, lines):
    append = connect(NOTES + "timeout_seconds = 3")["notes_append"]
    with pytest.raises(TimeoutError, match="within 3 seconds"):
        append.query({"text": "keep silent"})
    assert lines("notes") == ["keep silent"]


def test_a_reply_that_is_too_long_says_so_and_ends_no_other_call(connect, lines):
    append = connect()["notes_append"]
    with ThreadPoolExecutor(2) as pool:
        flood = pool.submit(append.query, {"text": "flood"})
        wait_until(lambda: lines("notes"))
        assert not append.query({"text": "hello"})["isError"]
    with pytest.raises(InvalidInput, match="longer than 3,145,728 bytes"):
        flood.result()
    assert len(lines("starts")) == 2  # One listed the tools, and one took both calls.


def test_one_server_serves_every_thread_and_is_replaced_when_it_dies(connect):
    read = connect()["notes_environment"]

    def pids():
        with ThreadPoolExecutor(6) as pool:
            return {each["structuredContent"]["pid"] for each in pool.map(read.query, [{}] * 12)}

    [first] = pids()
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: not is_running(first))
    [second] = pids()
    assert second != first


@through_the_ledger
def test_nothing_is_sent_under_the_old_version_of_a_changed_tool(connect, run, tmp_path, lines):
    version = connect()["notes_append"].version
    (tmp_path / "schema.json").write_text(json.dumps(notebook.TEXT | {"maxProperties": 1}))
    assert run("notes_append", text="hello").status == "not_applied"
    assert (Operation.objects.get().reason, lines("notes")) == ("tool_changed", [])
    assert connect()["notes_append"].version != version
    assert run("notes_append", "two", text="hello").status == "applied"


@through_the_ledger
def test_a_server_gets_only_the_variables_that_the_file_names(connect, gateway, caplog):
    connect(ANOTHER_SECRET="not for the server")
    seen = readings.query(gateway.agent, "notes_environment", {})["structuredContent"]["env"]
    assert seen.keys() - {"HOME", "PATH", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"} == {"NOTES_KEY"}
    assert seen["NOTES_KEY"] == "[secret]"
    wait_until(lambda: "Upstream notes says: Using [secret]" in caplog.text)
    assert "chatter" not in caplog.text


@pytest.mark.extended
def test_a_server_that_ignores_the_end_of_its_input_still_ends_with_its_parent(tmp_path, lines):
    parent = f"""
import os, pathlib, sys
from approvals.connectors import sessions, transports
command = [sys.executable, {notebook.__file__!r}, "--stay"]
session = sessions.Session(transports.command("notes", command, {{}}, pathlib.Path()), 120)
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", parent], cwd=tmp_path, check=True)
    [pid] = lines("starts")
    wait_until(lambda: not is_running(pid), seconds=60)


def test_an_upstream_that_cannot_start_keeps_its_tools_and_sends_nothing(connect, define, tmp_path):
    connect()
    define(NOTES.replace(sys.executable, str(tmp_path / "missing")))
    [trouble] = catalogue.prepare()
    assert trouble.startswith("upstreams.notes: The upstream cannot be reached: FileNotFoundError")
    with pytest.raises(NotSent):
        actions.named("notes_append").query({"text": "hello"})


@pytest.mark.parametrize(
    "fault",
    [
        {"$ref": "other.json"},
        {"$schema": "http://json-schema.org/draft-03/schema#"},
        {"properties": {"a": {"pattern": "("}}},
    ],
)
def test_a_tool_with_an_unusable_schema_is_left_out_and_the_rest_stay(define, tmp_path, fault):
    (tmp_path / "schema.json").write_text(json.dumps({"type": "object", **fault}))
    define(NOTES.replace('["environment"]', '["environment", "list"]'), NOTES_KEY=KEY)
    misspelt, unusable = catalogue.prepare()
    assert misspelt == "upstreams.notes.reads: the server lists no tool named list."
    assert unusable.endswith("so the tool is left out.")
    assert [name for name in actions.current() if "notes" in name] == ["notes_environment"]


def test_a_damaged_snapshot_is_no_snapshot(define, tmp_path):
    (tmp_path / "upstream-notes.json").write_text('{"append": 1}')
    assert "notes_append" not in define(NOTES, NOTES_KEY=KEY)
    assert "not known yet" in catalogue.loaded.warnings[0]


def test_without_the_extra_the_error_says_what_to_install(define, monkeypatch):
    monkeypatch.setattr(upstreams, "find_spec", lambda name: None)
    define(NOTES, NOTES_KEY=KEY)
    with pytest.raises(catalogue.DefinitionError, match=r"Install counterfoil\[mcp\]"):
        catalogue.prepare()


@through_the_ledger
@pytest.mark.parametrize("text", ["lost", "redirect", "flood"])
def test_over_http_a_call_without_a_usable_reply_is_not_repeated(
    connect, remote, run, gateway, fake_clock, lines, text
):
    connect(REMOTE, NOTES_URL=remote.url)
    remote.inject("after-commit-before-ack", when=lambda request: b"lost" in request.body)
    plan = run("notes_append", text=text)
    fake_clock.advance(60)
    assert run("notes_append", "two", text="next").status == "applied"
    assert (gateway.status(plan), lines("notes")) == ("quarantined", [text, "next"])
    assert {request.headers["Authorization"] for request in remote.requests} == {f"Bearer {KEY}"}


def test_a_url_that_refuses_connections_sends_nothing(connect, define, remote):
    version = connect(REMOTE, NOTES_URL=remote.url)["notes_append"].version
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        moved = define(REMOTE, NOTES_URL=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert moved["notes_append"].version != version
        with pytest.raises(NotSent):
            moved["notes_append"].query({"text": "hello"})
