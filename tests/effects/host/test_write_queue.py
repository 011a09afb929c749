import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from django.db import OperationalError, connection

from effects.host import liveness, write_queue
from tests.servers import DEADLINE_SECONDS, ON_POSTGRESQL, wait_until

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(ON_POSTGRESQL, reason="Only SQLite has one write lock."),
]

OTHER_PROCESS = f"""
import os, sys
from effects.host import write_queue
write_queue.STALE_SECONDS = {DEADLINE_SECONDS}
write_queue._processes.wait(os.open(sys.argv[1], os.O_RDWR))
print("first", flush=True)
sys.stdin.read()
"""


def write(done, name, timeout_seconds=DEADLINE_SECONDS):
    try:
        with write_queue.commit(timeout_seconds):
            done.append(name)
    finally:
        connection.close()


@pytest.fixture
def other_process():
    """A process that is first in the queue, and stays there."""
    write([], "makes the file")
    command = [sys.executable, "-c", OTHER_PROCESS, liveness.shared_folder() / "writers"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"first\n"
        yield process


def test_threads_write_in_the_order_in_which_they_came_though_one_gives_up():
    done = []
    with ThreadPoolExecutor(6) as pool:
        with write_queue.commit(DEADLINE_SECONDS):
            for number in range(5):
                pool.submit(write, done, number)
                wait_until(lambda: len(write_queue._threads.places) == number + 2)  # noqa: B023
            with pytest.raises(OperationalError, match="database is locked"):
                pool.submit(write, done, "impatient", 0.01).result()
        write(done, "again")

    assert done == [0, 1, 2, 3, 4, "again"]


def test_a_writer_waits_for_an_earlier_process_until_that_dies(other_process, monkeypatch):
    done, refused, try_lock = [], threading.Event(), write_queue._try_lock
    monkeypatch.setattr(write_queue, "STALE_SECONDS", DEADLINE_SECONDS)
    monkeypatch.setattr(write_queue, "_try_lock", lambda *args: try_lock(*args) or refused.set())
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(other_process.kill)
        writing = pool.submit(write, done, "later")
        assert refused.wait(DEADLINE_SECONDS) and done == []
        other_process.kill()
        writing.result(DEADLINE_SECONDS / 2)

    assert done == ["later"]


def test_a_process_that_stays_in_the_queue_is_passed_over(other_process):
    write(done := [], "later")

    assert (done, other_process.poll()) == (["later"], None)


def test_writing_needs_no_queue_file(monkeypatch):
    monkeypatch.setattr(write_queue, "_processes", write_queue._Processes())
    monkeypatch.setattr(liveness, "shared_folder", lambda: Path(os.devnull, "folder"))

    write(done := [], "alone")

    assert done == ["alone"]
