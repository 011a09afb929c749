"""Clients proposing without a pause, while agents wait and a person reads pages.

    uv run python -m tests.benchmarks.crowd

A real `serve` answers, with its default settings but for the rate limit. Policy allows the clients'
plans, so the worker sends meanwhile. The waiting agents' plans are withdrawn at the end.
"""

import itertools
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.client import HTTPException

from tqdm import trange

from tests.benchmarks import rig
from tests.benchmarks.payments import terms

PAGES = ["/", "/overview/", "/desk/", f"/plans/{terms.AGENTS[0]}/WAIT-0/"]
PAGE_PAUSE_SECONDS = 0.5


@dataclass
class Result:
    puts: list = field(default_factory=list)  # Seconds.
    pages: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    woken: list = field(default_factory=list)
    seconds: float = 0
    sent_meanwhile: int = 0
    plans: int = 0
    effects: int = 0
    locked: int = 0


class Crowd:
    def __init__(self, site):
        self.site = site
        self.result = Result()
        self.over = threading.Event()

    def call(self, caller, expected, request, *arguments):
        """The body and the seconds, if the answer was the expected one."""
        try:
            status, body, seconds = request(*arguments)
        except (OSError, HTTPException) as error:
            status = type(error).__name__
            caller.close()
        if status == expected:
            return body, seconds
        self.result.failures.append(status)
        time.sleep(0.1)
        return None

    def propose(self, number):
        with closing(rig.Caller(self.site, agent_of(number))) as caller:
            for turn in itertools.takewhile(lambda _: not self.over.is_set(), itertools.count()):
                if answer := self.call(caller, 201, caller.propose, f"INV-{number}-{turn}"):
                    self.result.puts.append(answer[1])

    def wait(self, number):
        with closing(rig.Caller(self.site, agent_of(number))) as caller:
            while answer := self.call(caller, 200, caller.wait_for, f"WAIT-{number}", 25):
                if json.loads(answer[0])["status"] == "withdrawn":
                    self.result.woken.append(number)
                    return

    def read_pages(self):
        with closing(rig.Caller(self.site)) as caller:
            for path in itertools.cycle(PAGES):
                if answer := self.call(caller, 200, caller.request, "GET", path):
                    self.result.pages.append(answer[1])
                if self.over.wait(PAGE_PAUSE_SECONDS):
                    return

    def run(self, clients, waiters, seconds):
        site, result = self.site, self.result
        for number in range(waiters):
            with closing(rig.Caller(site, agent_of(number))) as caller:
                caller.propose(f"WAIT-{number}", large=True)
        with ThreadPoolExecutor(clients + waiters + 1) as pool, ExitStack() as stack:
            stack.callback(site.installation.kill)  # Or nothing would end the waits of a bad run.
            stack.callback(self.over.set)
            waiting = pool.map(self.wait, range(waiters))
            started = time.monotonic()
            proposing, reading = (
                pool.map(self.propose, range(clients)),
                pool.submit(self.read_pages),
            )
            for _ in trange(seconds, unit="s", leave=False, disable=None):
                time.sleep(1)
            self.over.set()
            list(proposing), reading.result()
            result.seconds = time.monotonic() - started
            result.sent_meanwhile = site.ask("stage.confirmed")
            # The worker may be far behind. Paused, it records its last sends and takes no more.
            site.ask("stage.pause")
            for number in range(waiters):
                site.ask("stage.withdraw", agent_of(number), f"WAIT-{number}")
            list(waiting)
            site.installation.stop()
        result.effects = len(site.take_calls(site.ask("stage.confirmed")))
        result.plans = site.ask("stage.plans")
        result.locked = site.installation.output.count("database is locked")
        return result


def agent_of(number):
    return terms.AGENTS[number % len(terms.AGENTS)]


def measure(database, clients, waiters, seconds):
    with ExitStack() as stack:
        site = rig.Site(stack, database, COUNTERFOIL_RATE_PER_MINUTE="1000000")
        site.set_up().installation.start()
        return Crowd(site).run(clients, waiters, seconds)


def milliseconds(times):
    return " / ".join(f"{1000 * rig.percentile(times, each):,.0f}" for each in (50, 99, 100))


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--waiters", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    for name in rig.databases(options):
        result = measure(name, options.clients, options.waiters, options.seconds)
        print(
            f"{name}: {len(result.puts) / result.seconds:,.0f} proposals and "
            f"{result.sent_meanwhile / result.seconds:,.0f} sends a second\n"
            f"  p50 / p99 / worst, in ms: PUT {milliseconds(result.puts)}; "
            f"pages {milliseconds(result.pages)}\n"
            f"  failed requests: {dict(Counter(result.failures)) or 0}; "
            f'"database is locked": {result.locked}; agents woken: {len(result.woken)}\n'
            f"  plans recorded: {result.plans:,} of {len(result.puts) + options.waiters:,}; "
            f"effects, each once: {result.effects:,}",
            flush=True,
        )


if __name__ == "__main__":
    main()
