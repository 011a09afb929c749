"""A script that forks while another of its threads has the SQLite ledger open."""

from tests.effects.rig import python

PRELUDE = """
import os, sqlite3, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import effects
from django.db import OperationalError, connections

warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking with threads.

def execute(name):
    contract = effects.EffectContract("pay", lambda a: a["id"])
    return effects.EffectExecutor().execute(
        contract=contract, arguments={"id": name}, handler=lambda a, idempotency_key: "paid"
    )

def close_in_the_thread():
    thread.submit(connections.close_all).result()

(from_parent, to_child), (from_child, to_parent) = os.pipe(), os.pipe()
"""
OPEN = """
effects.setup("ledger.sqlite3")
thread = ThreadPoolExecutor(1)
thread.submit(execute, "parent").result()
"""


def test_the_childs_commits_outlast_the_parents_connection(tmp_path):
    code = """
if os.fork() == 0:
    execute("before")
    os.write(to_parent, b".")
    os.read(from_parent, 1)
    execute("after")
    os._exit(0)
os.read(from_child, 1)
close_in_the_thread()
os.write(to_child, b".")
os.wait()
print(sqlite3.connect("ledger.sqlite3").execute("SELECT COUNT(*) FROM effects_attempt").fetchone())
"""
    assert python("-c", PRELUDE + OPEN + code, cwd=tmp_path) == "(3,)\n"


def test_a_child_whose_log_was_deleted_during_the_fork_sends_nothing(tmp_path):
    delay = "os.register_at_fork(after_in_child=lambda: os.read(from_parent, 1))"
    code = """
if os.fork() == 0:
    try:
        execute("child")
    except OperationalError as error:
        print(error, flush=True)
    os._exit(0)
close_in_the_thread()
os.write(to_child, b".")
os.wait()
"""
    assert "was forked while" in python("-c", PRELUDE + delay + OPEN + code, cwd=tmp_path)
