"""The executor beside its peers, with a handler that does nothing.

    uv run --group peers python -m tests.benchmarks.library

Each subject lives in a process of its own, and the rounds are interleaved, so that whatever else
the machine is doing falls on all of them alike. A ratio is the median of the rounds' ratios.
"""

import argparse
import itertools
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing

from tqdm import trange

SINGLES, BATCH = 100, 500
IDENTITY = {
    "name": "capture",
    "operation_id": lambda arguments: f"invoice:{arguments['invoice_id']}:capture",
    "provider_idempotency_key": lambda arguments: f"capture:{arguments['invoice_id']}",
    "provider_idempotency_guaranteed": True,
}
calls = []


def handler(arguments, *, idempotency_key=None):
    calls.append(arguments["invoice_id"])
    return {"captured": True}


def counterfoil():
    import effects

    effects.setup("ledger.sqlite3")
    executor, contract = effects.EffectExecutor(), effects.EffectContract(**IDENTITY)
    return (
        lambda item: executor.execute(contract=contract, arguments=item, handler=handler),
        lambda items: executor.execute_many(contract=contract, arguments=items, handler=handler),
    )


def pas():
    import production_agent_systems as pas

    executor = pas.EffectExecutor(ledger=pas.SQLiteEffectLedger("ledger.sqlite3"))
    contract = pas.EffectContract(**IDENTITY)
    return lambda item: executor.execute(contract=contract, arguments=item, handler=handler), None


def dbos_on_wal():
    """DBOS sets no journal mode, but the file remembers this one."""
    with closing(sqlite3.connect("ledger.sqlite3")) as database:
        database.execute("PRAGMA journal_mode=WAL")
    return dbos()


def dbos():
    from dbos import DBOS, SetWorkflowID

    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": "sqlite:///ledger.sqlite3",
            "log_level": "ERROR",
        }
    )
    step = DBOS.step()(handler)

    @DBOS.workflow()
    def capture(item):
        return step(item)

    def execute(item):
        with SetWorkflowID(IDENTITY["operation_id"](item)):
            return capture(item)

    DBOS.launch()
    return execute, None


def serve(subject):
    """Answer each line of standard input with the operations a second of that kind of work."""
    subjects = {each.__name__: each for each in (counterfoil, pas, dbos, dbos_on_wal)}
    execute, execute_many = subjects[subject]()
    numbers, items = itertools.count(), []
    print("ready", flush=True)
    for work in map(str.strip, sys.stdin):
        if work != "replay":
            count = BATCH if work == "batch" else SINGLES
            items = [{"invoice_id": f"INV-{next(numbers)}", "amount": 100} for _ in range(count)]
        calls.clear()
        started = time.perf_counter()
        if work == "batch":
            execute_many(items)
        else:
            for item in items:
                execute(item)
        seconds = time.perf_counter() - started
        if len(calls) != (0 if work == "replay" else len(items)):
            raise SystemExit(f"{subject} made {len(calls)} calls for {work}.")
        print(len(items) / seconds, flush=True)
    os._exit(0)  # DBOS would wait for its threads.


class Subject:
    def __init__(self, stack, subject):
        environment = os.environ | {"PYTHONPATH": os.getcwd()}  # noqa: PTH109
        self.process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", __spec__.name, "--serve", subject],
                cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        self.process.stdout.readline()
        self.works = (
            ["fresh", "replay", "batch"] if subject == "counterfoil" else ["fresh", "replay"]
        )
        self.rates = {work: [] for work in self.works}

    def run_round(self):
        for work in self.works:
            print(work, file=self.process.stdin, flush=True)
            self.rates[work].append(float(self.process.stdout.readline()))


def measure(rounds):
    """Yield (subject, work, operations a second, {peer: ratio})."""
    with ExitStack() as stack:
        peers = {
            "PAS": Subject(stack, "pas"),
            "DBOS": Subject(stack, "dbos"),
            "DBOS, WAL": Subject(stack, "dbos_on_wal"),
        }
        subjects = {**peers, "Counterfoil": Subject(stack, "counterfoil")}
        for _ in trange(rounds + 1, unit="round", leave=False, disable=None):
            for subject in subjects.values():
                subject.run_round()
    for name, subject in subjects.items():
        for work, (_warm_up, *rates) in subject.rates.items():
            theirs = "replay" if work == "replay" else "fresh"
            ratios = {
                peer: statistics.median(map(float.__truediv__, rates, each.rates[theirs][1:]))
                for peer, each in peers.items()
            }
            yield name, work, statistics.median(rates), ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
    print(f"SQLite {sqlite3.sqlite_version}")
    print(f"{'subject':18}{'work':8}{'a second':>9}")
    for name, work, rate, ratios in measure(options.rounds):
        against = "".join(f"{ratio:7.2f}x {peer}" for peer, ratio in ratios.items())
        print(f"{name:18}{work:8}{rate:9,.0f}{against}")


if __name__ == "__main__":
    main()
