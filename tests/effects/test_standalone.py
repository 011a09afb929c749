"""Plain scripts, as real processes. The provider is a file with a line for each call."""

import sqlite3
import stat
from contextlib import closing

import pytest

import effects
from tests.effects.rig import finish, python, start_python

PRELUDE = """
import asyncio, os, pathlib, sys, threading, effects

def pay(arguments, idempotency_key):
    with open("calls.txt", "a") as calls:
        print(arguments["id"], file=calls)
    return "paid"

def execute(name="one", handler=pay, **terms):
    contract = effects.EffectContract("pay", lambda a: a["id"], **terms)
    return effects.EffectExecutor().execute(
        contract=contract, arguments={"id": name}, handler=handler
    )

def refusal(action):
    try:
        action()
    except effects.UsageError as error:
        print(error)
"""


@pytest.fixture
def script(tmp_path, new_ledger):
    def start(code):
        arguments = ("-c", PRELUDE + code, new_ledger)
        started.append(start_python(*arguments, cwd=tmp_path, COUNTERFOIL_HOME=str(tmp_path)))
        return started[-1]

    started = []
    yield start
    for process in started:
        with process:
            process.kill()


def calls(folder):
    return (folder / "calls.txt").read_text().split()


def test_importing_needs_no_settings_and_loads_nothing_heavy(tmp_path):
    code = """
import sys, effects
from django.conf import settings
assert not settings.configured
effects.setup("ledger.sqlite3")
print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = set(python("-c", code, cwd=tmp_path).split())
    assert "effects" in loaded
    assert not loaded & {"approvals", "babel", "httpx", "jsonschema", "psycopg", "pydantic"}
    assert stat.S_IMODE((tmp_path / "ledger.sqlite3").stat().st_mode) == 0o600


def test_processes_may_start_on_a_new_ledger_at_once(script, tmp_path):
    code = "print(flush=True); input(); effects.setup(sys.argv[1]); execute()"
    processes = [script(code) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        finish(process)
    assert calls(tmp_path) == ["one"]


def test_setup_may_be_repeated_from_threads_and_async_code(script, tmp_path):
    code = """
def work(name):
    effects.setup(sys.argv[1])
    return execute(name).status

async def main():
    print(*await asyncio.gather(*(asyncio.to_thread(work, name) for name in "abc")), work("d"))

asyncio.run(main())
refusal(lambda: effects.setup("another.sqlite3"))
"""
    first, second = finish(script(code)).splitlines()
    assert (first.split(), sorted(calls(tmp_path))) == (["confirmed"] * 4, list("abcd"))
    assert "already uses the ledger" in second


def test_16_processes_make_one_call_while_the_provider_blocks(script, tmp_path):
    code = """
import multiprocessing
effects.setup(sys.argv[1])
execute("before")  # So that there is a connection to inherit.
fork = multiprocessing.get_context("fork")
start, release, answers = fork.Barrier(16), fork.Event(), fork.SimpleQueue()

def blocking(arguments, idempotency_key):
    pay(arguments, idempotency_key)
    release.wait(100)

def child():
    start.wait(100)
    answers.put(execute(handler=blocking).in_progress)

children = [fork.Process(target=child, daemon=True) for _ in range(16)]
for each in children:
    each.start()
print(sum(answers.get() for _ in range(15)))
release.set()
print(answers.get(), execute().status, execute("after").status)
"""
    assert finish(script(code)) == "15\nFalse confirmed confirmed\n"
    assert calls(tmp_path) == ["before", "one", "after"]


def test_only_a_killed_sender_is_proved_to_have_stopped(script, tmp_path):
    sender = script("""
effects.setup(sys.argv[1])
execute(handler=lambda a, idempotency_key: (print(flush=True), input()))
""")
    sender.stdout.readline()
    recoverer = script("""
from effects import seam
from effects.testing.clock import FakeClock
effects.setup(sys.argv[1])
absent = lambda a, idempotency_key: effects.OutcomeProbeResult("not_committed")
clock = FakeClock()
clock.advance(600)  # Long after the sender's lease.
with seam.replaced(clock):
    print(execute(outcome_probe=absent).status, flush=True)
    input()
    print(execute(outcome_probe=absent).status)
""")
    assert recoverer.stdout.readline() == "outcome_unknown\n"
    assert not (tmp_path / "calls.txt").exists()
    sender.kill()
    sender.wait()
    print(file=recoverer.stdin, flush=True)
    assert (finish(recoverer), calls(tmp_path)) == ("confirmed\n", ["one"])


def test_a_forked_child_that_is_killed_is_proved_dead_while_its_parent_lives(script, tmp_path):
    code = """
effects.setup(sys.argv[1])
execute("before")
if os.fork() == 0:
    execute(handler=lambda a, idempotency_key: os.kill(os.getpid(), 9))
os.wait()
absent = lambda a, idempotency_key: effects.OutcomeProbeResult("not_committed")
result = execute(outcome_probe=absent)
print(result.status, result.attempts)
"""
    assert (finish(script(code)), calls(tmp_path)) == ("confirmed 2\n", ["before", "one"])


def test_a_place_that_will_not_do_gets_one_line_and_another_can_be_tried(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with closing(sqlite3.connect(tmp_path / "peer.sqlite3")) as peer:
        peer.execute("CREATE TABLE effect_operations (operation_id)")
    untouched = (tmp_path / "peer.sqlite3").read_bytes()
    places = {
        ":memory:": "must outlive its process",
        ".": "is a folder",
        "notes.txt": "not a database",
        "notes.txt/ledger.sqlite3": "Cannot keep a ledger in notes.txt/ledger.sqlite3",
        "peer.sqlite3": "ledger import",
        "mysql://ledger:hunter22@localhost/ledger": "must start with postgres://",
        f"postgres://ledger:hunter22@/ledger?host={tmp_path}": "connection",
        None: "takes the path of a file",
    }
    code = f"""
for place in {list(places)!r}:
    refusal(lambda: effects.setup(place))
refusal(execute)
effects.setup(pathlib.Path("new/folder/ledger.sqlite3"))
print(execute().status)
"""
    output = python("-c", PRELUDE + code, cwd=tmp_path)
    expected = [*places.values(), "There is no ledger yet", "confirmed"]
    for line, words in zip(output.splitlines(), expected, strict=True):
        assert words in line
    assert "hunter22" not in output
    assert (tmp_path / "peer.sqlite3").read_bytes() == untouched


def test_a_django_project_is_told_to_install_the_app(tmp_path):
    with pytest.raises(effects.UsageError, match="INSTALLED_APPS"):
        effects.setup(tmp_path / "ledger.sqlite3")
    assert list(tmp_path.iterdir()) == []
