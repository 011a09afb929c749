"""One worker draining a backlog on PostgreSQL, beside a DBOS queue on the same server.

    DATABASE_URL=postgres://... uv run --group peers python -m tests.benchmarks.drain

"operations" is like for like: the ledger alone. "plans" is the whole gateway, which also judges
each plan afresh and writes its permit.
"""

import argparse
import statistics
import sys
from contextlib import ExitStack

from tests import servers
from tests.benchmarks import rig

MODULES = {"DBOS": "dbos_queue", "operations": "stage", "plans": "stage"}


def measure(operations, plans, rounds):
    """The operations a second of each subject, in each round."""
    counts = {"DBOS": operations, "operations": operations, "plans": plans}

    def queue(subject):
        sites[subject].ask(f"{MODULES[subject]}.queue", subject, counts[subject])

    with ExitStack() as stack:
        sites = {subject: rig.Site(stack, "postgresql") for subject in MODULES}
        rig.at_once(rig.Site.set_up, sites.values())
        rates = {subject: [] for subject in sites}
        for _ in rig.rounds(rounds):
            rig.at_once(queue, sites)
            for subject, count in counts.items():
                rates[subject].append(count / sites[subject].drain_seconds(count, MODULES[subject]))
        return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--operations", type=int, default=2000)
    parser.add_argument("--plans", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not servers.ON_POSTGRESQL:
        sys.exit("Set DATABASE_URL to a PostgreSQL server on which it may make databases.")
    rates = measure(options.operations, options.plans, options.rounds)
    print(f"{'subject':12}{'a second':>9}{'x DBOS':>8}")
    for subject, each in rates.items():
        print(f"{subject:12}{statistics.median(each):9,.0f}{rig.ratio(each, rates['DBOS']):8.2f}")


if __name__ == "__main__":
    main()
