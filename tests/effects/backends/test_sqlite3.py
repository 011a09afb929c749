import fcntl
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from django.db.utils import ConnectionHandler

from effects import databases
from effects.backends.sqlite3 import base
from effects.backends.sqlite3.base import LOG_BYTES
from effects.host import liveness

ROW_BYTES = 100_000
ROWS_IN_A_LOG = LOG_BYTES // ROW_BYTES
INSERT = f"INSERT INTO rows VALUES (randomblob({ROW_BYTES}))"


@pytest.fixture
def path(tmp_path):
    """A file as the first release left it on a SQLite without the fix."""
    with closing(sqlite3.connect(tmp_path / "ledger")) as database:
        database.executescript("PRAGMA journal_mode=PERSIST; CREATE TABLE rows (body)")
    return tmp_path / "ledger"


@pytest.fixture
def connect(path, django_db_blocker):
    def connect(location=path):
        database = ConnectionHandler({"default": databases.configuration(location)})["default"]
        database.inc_thread_sharing()
        database.ensure_connection()
        return stack.enter_context(closing(database))

    with django_db_blocker.unblock(), ExitStack() as stack:
        yield connect


@contextmanager
def atomic(database):
    """What Django's does, for a connection that has no alias."""
    database.set_autocommit(False, force_begin_transaction_with_broken_autocommit=True)
    yield database.cursor()
    database.commit()
    database.set_autocommit(True)


def commit_row(database):
    with atomic(database) as cursor:
        cursor.execute(INSERT)


def value(database, sql):
    return database.cursor().execute(sql).fetchall()[0][0]


def log_bytes(path):
    return path.with_name("ledger-wal").stat().st_size


@pytest.fixture
def process_lock(path):
    def hold(suffix):
        (folder := path.with_name("ledger-processes")).mkdir()
        file = stack.enter_context((folder / f"1-abcdef{suffix}").open("w"))
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    with ExitStack() as stack:
        yield hold


@pytest.mark.parametrize(("suffix", "mode"), [(liveness.SUFFIX, "wal"), (".lock", "delete")])
def test_racing_writers_commit_durably_in_either_mode(connect, process_lock, suffix, mode):
    process_lock(suffix)

    def write(database):
        for _ in range(ROWS_IN_A_LOG):
            commit_row(database)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, [connect() for _ in range(4)]))

    commit_row(database := connect())
    pragmas = ["journal_mode", "synchronous", "recursive_triggers", "busy_timeout", "quick_check"]
    assert [value(database, f"PRAGMA {name}") for name in pragmas] == [mode, 2, 1, 60_000, "ok"]
    assert value(database, "SELECT COUNT(*) FROM rows") == 4 * ROWS_IN_A_LOG + 1
    assert database.transaction_mode == "IMMEDIATE"


def test_wal_begins_once_the_first_release_has_stopped(connect, process_lock):
    old = process_lock(".lock")
    commit_row(earlier := connect())
    assert value(earlier, "PRAGMA journal_mode") == "delete"

    old.close()
    commit_row(connect())

    commit_row(earlier)
    assert value(earlier, "PRAGMA journal_mode") == "wal"
    assert value(earlier, "PRAGMA wal_autocheckpoint") == 0


def test_reading_leaves_the_file_as_it_is(connect, path):
    before = path.read_bytes()

    with closing(connect()) as database:
        assert value(database, "SELECT COUNT(*) FROM rows") == 0

    assert path.read_bytes() == before


def test_nobody_can_commit_while_a_checkpoint_runs(connect, path):
    database, rivals = connect(), []

    def try_to_write(statement):
        if "checkpoint" in statement:
            with closing(sqlite3.connect(path, timeout=0)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                    rivals.append("got the lock")
                except sqlite3.OperationalError as error:
                    rivals.append(str(error))

    database.connection.set_trace_callback(try_to_write)
    for _ in range(3 * ROWS_IN_A_LOG):
        commit_row(database)

    assert set(rivals) == {"database is locked"}
    assert value(database, "PRAGMA wal_autocheckpoint") == 0


@pytest.mark.extended
def test_the_steps_of_the_wal_reset_bug_lose_no_commit(connect, path, monkeypatch):
    """Without the write lock around the checkpoint, SQLite 3.40 is corrupt within a few rounds."""
    monkeypatch.setattr(base, "LOG_BYTES", 0)
    with atomic(ours := connect()) as cursor:
        cursor.execute("CREATE TEMP TABLE own (n)")
        cursor.execute("CREATE TABLE pages (body)")
        cursor.executemany("INSERT INTO pages VALUES (zeroblob(3900))", [()] * 10_000)
    # A checkpoint unmaps the file just after it reads the log's header, which widens the race.
    ours.cursor().execute("PRAGMA mmap_size=100000000")
    other = connect().connection
    other.execute("PRAGMA synchronous=OFF")

    def commit(times):
        for _ in range(times):
            other.execute("INSERT INTO rows VALUES (randomblob(2000))")

    with ThreadPoolExecutor(1) as thread:
        for number in range(1, 41):
            value(ours, "SELECT SUM(length(body || '')) FROM pages")
            ours.cursor().execute("INSERT INTO own VALUES (1)")  # Its next cursor checkpoints.
            commit(20)
            other.execute("PRAGMA wal_checkpoint").fetchall()
            checkpoint = thread.submit(ours.cursor)
            commit(1)
            checkpoint.result()
            commit(30)
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

            assert value(ours, "SELECT COUNT(*) FROM rows") == 51 * number
    assert value(ours, "PRAGMA quick_check") == "ok"


def test_a_checkpoint_neither_runs_nor_waits_while_another_writer_has_the_lock(connect, path):
    commit_row(rival := connect())
    (database := connect()).cursor().execute(f"INSERT INTO rows VALUES (randomblob({LOG_BYTES}))")

    with atomic(rival):
        assert value(database, "SELECT COUNT(*) FROM rows") == 2
        assert path.stat().st_size < ROW_BYTES


@pytest.mark.parametrize("way", ["transactions", "autocommit", "short connections", "a link"])
def test_the_log_stays_short(connect, path, way):
    path.with_name("link").symlink_to(path)
    commit_row(database := connect(path.with_name("link") if way == "a link" else path))

    for _ in range(3 * ROWS_IN_A_LOG):
        if way == "autocommit":
            database.cursor().execute(INSERT)
        elif way == "short connections":
            with closing(connect()) as short:
                short.cursor().execute(INSERT)
        else:
            commit_row(database)
        assert log_bytes(path) < LOG_BYTES + 2 * ROW_BYTES


def test_a_log_that_grew_behind_a_reader_shrinks_afterwards(connect, path):
    commit_row(database := connect())
    with closing(sqlite3.connect(path)) as reader:
        reader.executescript("BEGIN; SELECT COUNT(*) FROM rows")
        for _ in range(2 * ROWS_IN_A_LOG):
            commit_row(database)
        assert log_bytes(path) > 2 * LOG_BYTES

    commit_row(database)
    commit_row(database)

    assert log_bytes(path) == LOG_BYTES


def test_the_host_program_can_read_the_ledger_with_sqlite3(connect, path):
    commit_row(database := connect())
    with closing(sqlite3.connect(path)) as own:
        assert own.execute("SELECT COUNT(*) FROM rows").fetchall() == [(1,)]

    commit_row(database)

    count = "import sqlite3; print(len([*sqlite3.connect('ledger').execute('SELECT 1 FROM rows')]))"
    assert subprocess.check_output([sys.executable, "-c", count], cwd=path.parent) == b"2\n"


PAYER = """
import atexit, os, shutil, subprocess, sys, threading, warnings, effects
from django.db import connection

warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking with threads.

def send(arguments, idempotency_key):
    print("paid", arguments["invoice"], flush=True)
    return {}

def pay(invoice):
    contract = effects.EffectContract("pay", lambda arguments: arguments["invoice"])
    executor = effects.EffectExecutor()
    executor.execute(contract=contract, arguments={"invoice": invoice}, handler=send)

def elsewhere(steps):
    subprocess.run([sys.executable, __file__, steps], check=True)

def copy():
    shutil.copytree("home", "copy", ignore=shutil.ignore_patterns("*-processes"))

def fork():
    if not os.fork():
        atexit._run_exitfuncs()
        os._exit(0)
    os.wait()

def in_a_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()

effects.setup("home/ledger.sqlite3")
exec(sys.argv[1])
connection.close()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's descriptor locks.")


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    (tmp_path / "home").mkdir()
    (tmp_path / "script.py").write_text(PAYER)
    return lambda steps: subprocess.run(
        [sys.executable, "script.py", steps], cwd=tmp_path, capture_output=True, text=True
    )


@pytest.mark.extended
@on_linux
@pytest.mark.parametrize("first", ["", "connection.close(); pay('1');", "in_a_thread(fork);"])
@pytest.mark.parametrize("then", ["pay('2')", """elsewhere("pay('2'); os._exit(0)")"""])
def test_a_script_that_copies_its_own_ledger_repeats_nothing(script, tmp_path, first, then):
    ran = script(f"""pay('1'); {first} copy(); elsewhere("pay('1')"); {then}""")
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "paid 1\npaid 2\n", "")
    assert not (tmp_path / "home" / "ledger.sqlite3-wal").exists()
    assert script("pay('1'); pay('2'); pay('3')").stdout == "paid 3\n"


def test_no_thread_of_a_command_changes_the_journal_of_a_scripts_ledger(script, tmp_path):
    script("pay('1')")
    with closing(sqlite3.connect(tmp_path / "home" / "ledger.sqlite3")) as database:
        database.execute("PRAGMA journal_mode=DELETE")
    ran = script(
        "from effects.management.script_ledger import leave_as_found;"
        "leave_as_found(); in_a_thread(pay, '2')"
    )
    assert ran.stdout == "paid 2\n"
    assert (tmp_path / "home" / "ledger.sqlite3").read_bytes()[18:20] == b"\1\1"


def test_nothing_is_sent_by_a_process_whose_log_was_deleted(script):
    ran = script("pay('1'); os.remove('home/ledger.sqlite3-wal'); pay('2')")
    assert ran.stdout == "paid 1\n"
    assert "write-ahead log was deleted" in ran.stderr


@on_linux
def test_short_connections_leave_no_descriptors_behind(connect, path):
    for _ in range(20):
        with closing(connect()) as database:
            commit_row(database)
    opened = [str(each.resolve()) for each in Path("/proc/self/fd").iterdir()]
    assert sum(name.startswith(str(path)) for name in opened) <= 2
