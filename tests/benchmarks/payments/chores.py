"""The everyday work whose cost must not grow with history, and the open work that it finds."""

import resource
import sys
import time
import tracemalloc
from functools import cache, partial

from django.urls import reverse

from approvals.authority import caps, policies
from approvals.models import Plan
from effects import seam
from tests.benchmarks.payments import stage
from tests.effects import rig

WAITING, IN_DOUBT = 100, 20
browser = cache(stage.browser)


def open_work():
    for number in range(IN_DOUBT):
        stage.propose(f"lost-{number}")
    while Plan.objects.filter(status__in=["approved", "unknown"]).exists():  # Until quarantined.
        stage.drain()
    for number in range(WAITING):
        stage.propose(f"waiting-{number}", large=True)


@cache
def waiting_plan():
    return Plan.objects.filter(status="awaiting_approval").earliest("expires_at")


def page(path):
    if (status := browser().get(path).status_code) != 200:
        raise RuntimeError(f"{path} was answered with {status}.")


def check_cap():
    [_] = caps.uses(policies.policy_of(policies.active()), waiting_plan(), seam.now())


def worker_pass():
    """Look for work, and admit, send and record the one plan that `propose` has left."""
    rig.work_in_this_thread()


CHORES = {
    "propose": stage.propose,
    "worker pass": worker_pass,
    "cap check": check_cap,
    "inbox": partial(page, "/"),
    "plan page": lambda: page(waiting_plan().get_absolute_url()),
    "desk": lambda: page(reverse("effects:desk")),
    "inbox, all": partial(page, "/?tab=all"),
    "inbox, decided": partial(page, "/?tab=decided"),
    "overview": lambda: page(reverse("approvals:overview")),
    "audit": lambda: page(reverse("approvals:audit")),
}


def names():
    return list(CHORES)


def seconds(name):
    started = time.perf_counter()
    CHORES[name]()
    return time.perf_counter() - started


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
