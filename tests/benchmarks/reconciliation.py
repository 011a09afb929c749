"""Reconcile a month of operations, and a month of ten times as many, while proposals go on.

    uv run python -m tests.benchmarks.reconciliation

One operation in 200 has each kind of difference. The benchmark fails unless the run finds exactly
those. The provider's list is a file, so no time goes to a network. Each run has a new process.
Meanwhile one agent proposes through the server, ten times a second at most.
"""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from tests.benchmarks import rig
from tests.benchmarks.payments import terms

PAUSE_SECONDS = 0.1


def measure(stack, database, operations):
    site = rig.Site(stack, database).set_up()
    count, planted = site.ask("month.load", operations)
    site.replace_process()
    site.installation.start("--no-worker")
    site.ask("month.findings")  # So that the process has started.
    invoices, puts = (f"NEW-{number}" for number in itertools.count()), []
    with closing(rig.Caller(site, terms.AGENTS[0])) as agent, ThreadPoolExecutor() as pool:
        agent.propose(next(invoices))
        running = pool.submit(site.ask, "month.reconcile")
        while not running.done():
            status, body, seconds = agent.propose(next(invoices))
            if status != 201:
                raise RuntimeError(f"A proposal got {status}: {body}")
            puts.append(seconds)
            time.sleep(PAUSE_SECONDS)
    result, found = running.result(), site.ask("month.findings")
    kinds = Counter(kind for kind, *_ in planted)
    unmatched = kinds["only_in_ledger"] + kinds["different"] + kinds["applied_after_all"]
    if result["problem"] or found != Counter(planted) or result["matched"] != count - unmatched:
        missed, extra = Counter(planted) - found, found - Counter(planted)
        raise RuntimeError(f"Missed {[*missed][:5]}, and also found {[*extra][:5]}: {result}")
    return result | {"operations": count, "findings": kinds, "puts": puts}


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("--short", type=int, default=10_000)
    parser.add_argument("--long", type=int, default=100_000)
    options = parser.parse_args()
    for database in rig.databases(options):
        columns = []
        for size in (options.short, options.long):
            with ExitStack() as stack:
                columns.append(_figures(measure(stack, database, size)))
        print(f"{database:30}{'short':>12}{'long':>12}{'ratio':>8}")
        for name, few in columns[0].items():
            many = columns[1][name]
            print(f"  {name:28}{few:12,.2f}{many:12,.2f}{many / few:8.2f}", flush=True)


def _figures(result):
    return {
        "operations": result["operations"],
        "findings": result["findings"].total(),
        "seconds": result["seconds"],
        "seconds of CPU": result["cpu_seconds"],
        "peak memory, MB": result["peak_bytes"] / 1e6,
        "longest commit, seconds": result["longest_commit"],
        "proposals meanwhile": len(result["puts"]),
        "PUT p50, seconds": rig.percentile(result["puts"], 50),
        "slowest PUT, seconds": max(result["puts"]),
    }


if __name__ == "__main__":
    main()
