import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connections

from effects.errors import CounterfoilError


def race(*calls):
    """Release the calls together, each on its own connection. Refusals come back as values."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait(60)
        try:
            return call()
        except CounterfoilError as refusal:
            return refusal
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def refusals(results):
    return [result for result in results if isinstance(result, CounterfoilError)]
