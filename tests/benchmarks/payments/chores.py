"""The everyday work whose cost must not grow with history, and the open work that it finds."""

import resource
import sys
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path

from django.contrib.auth.models import User
from django.db import connection
from django.urls import reverse

from approvals.authority import caps, policies
from approvals.models import Plan
from effects import seam
from effects.models import Rest
from tests.benchmarks.payments import lists, stage
from tests.effects import rig

WAITING, IN_DOUBT = 100, 20
browser = cache(stage.browser)


def open_work():
    User.objects.filter(username="approver").update(is_staff=True)  # For the admin's lists.
    for number in range(IN_DOUBT):
        stage.propose(f"lost-{number}")
    while Plan.objects.filter(status__in=["approved", "unknown"]).exists():  # Until quarantined.
        stage.drain()
        Rest.objects.all().delete()  # So many failures in a row rest the destination.
    for number in range(WAITING):
        stage.propose(f"waiting-{number}", large=True)


@cache
def waiting_plan():
    return Plan.objects.filter(status="awaiting_approval").earliest("expires_at")


def page(path):
    if (status := browser().get(path).status_code) != 200:
        raise RuntimeError(f"{path} was answered with {status}.")


def listing(name):
    page(lists.address(name))


def check_cap():
    [_] = caps.uses(policies.policy_of(policies.active()), waiting_plan(), seam.now())


def worker_pass():
    """Look for work, and admit, send and record the one plan that `propose` has left."""
    rig.work_in_this_thread()


CHORES = {
    "propose": stage.propose,
    "worker pass": worker_pass,
    "cap check": check_cap,
    "plan page": lambda: page(waiting_plan().get_absolute_url()),
    "desk": lambda: page(reverse("effects:desk")),
    **{name: partial(listing, name) for name in lists.LISTS},
}


def names():
    return list(CHORES)


def seconds(name, cpu=False):
    clock = cpu_seconds if cpu else time.perf_counter
    started = clock()
    CHORES[name]()
    return clock() - started


def cpu_seconds():
    """Of this process and, on PostgreSQL, of its session. That needs Linux and a local server."""
    if connection.vendor == "sqlite":
        return time.process_time()
    connection.ensure_connection()
    counters = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat").read_text()
    return time.process_time() + int(counters.split()[0]) / 1e9


def reads(name):
    """The steps that SQLite takes for it."""
    CHORES[name]()
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(10), 10)
    CHORES[name]()
    connection.connection.set_progress_handler(None, 0)
    return sum(steps)


def peak_bytes(name):
    """The most that Python holds at once for it."""
    tracemalloc.start()
    try:
        CHORES[name]()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def resident_bytes():
    """The most that the whole process has held, which includes SQLite."""
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
