"""What the gateway's benchmarks share: throwaway installations, and a process inside each."""

import argparse
import importlib
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import django
from tqdm import trange

from tests import servers
from tests.benchmarks.payments import provider, terms

APP = "tests.benchmarks.payments"
ROOT = Path(__file__).parents[2]


def parser(description):
    found = argparse.ArgumentParser(
        description=description.partition("\n")[0],
        epilog="DATABASE_URL names a PostgreSQL server, on which it makes and drops databases.",
    )
    found.add_argument("--only", action="append", choices=["sqlite", "postgresql"])
    return found


def databases(options):
    available = ["sqlite", "postgresql"] if servers.ON_POSTGRESQL else ["sqlite"]
    if set(options.only or ()) - set(available):
        sys.exit("postgresql: set DATABASE_URL.")
    return [name for name in available if name in (options.only or available)]


class Site:
    """An installation with the payments app, and a process in it that does as it is asked."""

    def __init__(self, stack, database, **variables):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if database == "postgresql":
            variables["DATABASE_URL"] = stack.enter_context(servers.postgresql_database())
        self.installation = servers.Installation(
            servers.PRODUCTION, self.folder, COUNTERFOIL_APPS=APP, PYTHONPATH=str(ROOT), **variables
        )
        stack.callback(self.installation.kill)
        self.stack = stack
        self.start_process()

    def start_process(self):
        self.process = self.stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", __spec__.name],
                cwd=self.folder,
                env=self.installation.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        self.stack.callback(self.process.kill)

    def replace_process(self):
        self.process.communicate()
        self.start_process()

    def ask(self, function, *arguments):
        """Call `MODULE.FUNCTION` of the app, in the site's process."""
        pickle.dump((function, arguments), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def set_up(self):
        self.tokens, self.session = self.ask("stage.cast")
        return self

    def take_calls(self, expected):
        return provider.take_calls(self.folder, expected)

    def drain_seconds(self, count, module="stage"):
        """From the provider's first call until the last outcome is recorded."""
        ended = self.ask(f"{module}.drain")
        return ended - min(self.take_calls(count))[0]


class Caller:
    """One kept-alive connection to a site's server. Each request gives (status, body, seconds)."""

    def __init__(self, site, agent=None):
        self.connection = HTTPConnection("127.0.0.1", site.installation.port, timeout=90)
        self.headers = {"Cookie": f"sessionid={site.session}"}
        if agent:
            token = site.tokens[agent]
            self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def request(self, method, path, body=None):
        started = time.monotonic()
        self.connection.request(method, path, body, self.headers)
        response = self.connection.getresponse()
        return response.status, response.read(), time.monotonic() - started

    def propose(self, invoice, *, large=False):
        proposal = {"action": "pay", "arguments": terms.arguments(invoice, large=large)}
        return self.request("PUT", f"/api/v1/operations/{invoice}", json.dumps(proposal).encode())

    def wait_for(self, invoice, seconds):
        return self.request("GET", f"/api/v1/operations/{invoice}?wait={seconds}")

    def close(self):
        self.connection.close()


def at_once(function, items):
    """For setting up, which is not timed."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def rounds(count):
    return trange(count, unit="round", leave=False, disable=None)


def ratio(these, those):
    """The median of the rounds' ratios."""
    return statistics.median(this / that for this, that in zip(these, those, strict=True))


def percentile(values, percent):
    return sorted(values)[(len(values) - 1) * percent // 100] if values else float("nan")


def answer():
    os.environ["DJANGO_SETTINGS_MODULE"] = "approvals.site.settings"
    django.setup()
    importlib.import_module("approvals.site.preparation").for_writing()
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek():
        name, arguments = pickle.load(sys.stdin.buffer)
        module, _, function = name.partition(".")
        result = getattr(importlib.import_module(f"{APP}.{module}"), function)(*arguments)
        pickle.dump(result, replies)
        replies.flush()


if __name__ == "__main__":
    answer()
