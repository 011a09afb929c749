"""Calls that start at the same moment, each in its own thread and on its own connection."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.db import connections

from effects.errors import CounterfoilError
from tests.servers import DEADLINE_SECONDS


def together(*calls):
    """Return the results in the order of the calls. Whatever a call raises is raised here."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait(DEADLINE_SECONDS)
        return closing_connections(call)

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def race(*calls):
    """Like `together`, but refusals come back as values."""
    return together(*(partial(_result_or_refusal, call) for call in calls))


def refusals(results):
    return [result for result in results if isinstance(result, CounterfoilError)]


def closing_connections(call):
    try:
        return call()
    finally:
        connections.close_all()


def _result_or_refusal(call):
    try:
        return call()
    except CounterfoilError as refusal:
        return refusal
